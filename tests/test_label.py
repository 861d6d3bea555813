"""Classes for clusters, spread to their points."""

import laspy
import numpy as np
import pandas as pd
import pytest

from clusterlib import InputError, open_result
from clusterlib.flows.cli import main
from tests.support import kept_records, record_bytes, write_las


def street():
    """Posts of 1, 2, 3 and 4 m, of which the first two are 0.8 m apart, and a stray point."""
    posts = [
        np.column_stack([np.full(10 * n, x), np.zeros(10 * n), np.arange(10 * n) * 0.1])
        for n, x in enumerate((0, 0.8, 5, 9), 1)
    ]
    return np.vstack([*posts, [[50, 0, 0]]]) + [500_000.123, 5_400_000.456, 0]


IDS = np.repeat([0, 1, 2, 3, -1], [10, 20, 30, 40, 1])
SEEDS = np.zeros(101, int)
SEEDS[[0, 10, 11, 12, 30, 31, 100]] = 3, 4, 5, 5, 6, 7, 9


def write_street(path, points=None):
    options = {"point_format": 1, "offset": (500_000, 5_400_000, 0), "classification": np.ones(101, int)}
    return write_las(path, street() if points is None else points, **options, user_data=SEEDS, key_point=IDS % 2)


@pytest.fixture(scope="module")
def result(server, scheduler, tmp_path_factory):
    from clusterlib.flows import cluster_cloud

    folder = tmp_path_factory.mktemp("label")
    settings = {"eps": 0.25, "min_samples": 2, "stability": 0, "scheduler": scheduler}
    cluster_cloud(write_street(folder / "street.laz"), folder / "out", settings)
    return open_result(folder / "out")


def classes_of_posts(done):
    """And of the stray point."""
    classes = np.array(laspy.read(done.files[0]).classification)
    assert len(set(zip(IDS, classes, strict=True))) == 5
    return classes[[0, 10, 30, 60, 100]].tolist()


def saved(tmp_path, text):
    (path := tmp_path / "classes.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        "cluster_id,class\n0,6\n2,5\n",
        '\ufeff"Cluster ID";"Class";note\r\n0;6,0;"a;b"\r\n;;\r\n1;;\r\n2;High vegetation;\r\n\r\n',
        "sep=\t\nPosts, by eye\n\nclass\t ClusterID \nBUILDING\t0.0\n 5 \t2",
        b"cluster_id,class,note\r0,6,caf\xe9\r2,5\r2,5,again\r",
    ],
)
def test_a_list_as_spreadsheets_save_it_changes_nothing_but_the_classes(result, tmp_path, text):
    done = result.label(saved(tmp_path, text))
    assert classes_of_posts(done) == [6, 1, 5, 1, 1]
    assert (done.counts, done.unclassified.tolist(), len(done.conflicts)) == ({5: (1, 30), 6: (1, 10)}, [1, 3], 0)
    before, after = laspy.read(result.files[0]), laspy.read(done.files[0])
    before.classification = after.classification
    np.testing.assert_array_equal(record_bytes(after), record_bytes(before))
    assert kept_records(after) == kept_records(before) and (after.header.maxs == before.header.maxs).all()


def test_formatted_numbers_still_find_their_cluster(result, tmp_path):
    header = "cluster_id;class;points;representative_x;representative_y;representative_z;run_fingerprint"
    done = result.label(saved(tmp_path, f"{header}\n77;6;30,00;500.005,12;5 400 000,46;1,40;4,82E+10\n"))
    assert classes_of_posts(done) == [1, 1, 6, 1, 1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,6\n4,6", "row 3: this run has no cluster 4"),
        ("-1,6", "row 2: this run has no cluster -1"),
        ("0,6\n\n1,32", "row 4: class 32 does not fit street.laz"),
        ("0,256", "row 2: '256' is no class"),
        ("0,=1+1", "row 2: '=1\\+1' is no class"),
        ("0,6.5", "row 2: '6.5' is no class"),
        ('"1,000",6', "row 2: '1,000' is no cluster_id"),
        ("0,6,0", "row 2: it has 3 fields"),
        ('0,"6\n1,5', "row 2: unexpected end"),
        ("0,", "no row has a class"),
    ],
)
def test_a_wrong_row_is_named(result, tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        result.label(saved(tmp_path, f"cluster_id,class\n{rows}\n"))


def test_the_list_wins_over_the_majority_and_that_over_rules(result, tmp_path):
    done = result.label(majority="UserData")
    assert classes_of_posts(done) == [3, 5, 1, 1, 1] and done.conflicts.tolist() == [1, 2]
    assert classes_of_posts(result.label(majority="UserData", unlabelled=[0, 5, 7])) == [3, 4, 6, 1, 1]
    assert result.label(majority="Classification").counts == {}
    rules = ["transmission tower: height > 10ft", "14: linearity > 0.9 and height > 2"]
    done = result.label(rules=rules)
    assert classes_of_posts(done) == [1, 1, 14, 15, 1] and done.conflicts.tolist() == [3]
    done = result.label(saved(tmp_path, "cluster_id,class\n0,2\n1,2\n1,9\n"), rules=rules, majority="user_data")
    assert classes_of_posts(done) == [2, 5, 14, 15, 1] and "rows 3 and 4" in done.notes[-1]
    report = pd.read_csv(done.report)
    assert report["source"].tolist() == ["csv", "majority", "rule", "rule"] and report["conflict"].tolist() == [1] * 4


def test_a_part_of_the_same_size_with_another_middle_is_another_object(result, tmp_path):
    header = "cluster_id,class,points,representative_x,representative_y,representative_z"
    rows = "8,6,40,500009.123,5400000.456,0.5\n9,5,30,500005.123,5400000.456,1.3"
    assert classes_of_posts(result.label(saved(tmp_path, f"{header}\n{rows}\n"))) == [1, 1, 5, 1, 1]


def test_a_list_from_another_run_is_remapped_or_refused(run, tmp_path, out, capsys):
    first = run(write_street(tmp_path / "a.laz"), eps=0.25, min_samples=2)
    assert main(["label", str(out)]) == 0
    (template,) = out.glob("label-template-*.csv")
    table = pd.read_csv(template)
    table.assign(**{"class": table.cluster_id + 10}).to_csv(
        template, sep=";", decimal=",", index=False, float_format="%.2f"
    )
    assert main(["label", str(out)]) == main(["label", str(out), "--csv", str(template)]) == 0
    assert "Without a class: none" in capsys.readouterr().out
    bare = saved(tmp_path, "cluster_id,class\n0,6\n")
    assert classes_of_posts(first.label(bare)) == [6, 1, 1, 1, 1]

    # In reverse order, and with the first two posts joined.
    second = run(write_street(tmp_path / "a.laz", street()[::-1]), eps=0.9, min_samples=2)
    assert not (out / "exports").exists()
    for stale in (lambda: first.label(rules=["6: cluster_id == 0"]), lambda: first.export("laz", where="points > 1")):
        with pytest.raises(InputError, match="a later run has replaced"):
            stale()
    done = second.label(template)
    classes = np.array(laspy.read(done.files[0]).classification)[::-1]
    assert classes.tolist() == np.array([1, 1, 12, 13, 1])[IDS].tolist() and "rows 4, 5" in done.notes[1]
    with pytest.raises(InputError, match="saved before these clusters were made"):
        second.label(bare)
    with pytest.raises(InputError, match="used for earlier clusters"):
        second.label(saved(tmp_path, "cluster_id,class\n0,6\n1,\n"))
    assert second.label(bare, trust_ids=True).counts == second.label(bare).counts == {6: (1, 40)}
    with pytest.raises(InputError, match="row 2 is for another run"):
        second.label(saved(tmp_path, f"cluster_id,class,run_fingerprint\n0,6,{table.run_fingerprint[0]}\n"))
    with pytest.raises(InputError, match="row 3 is for another run"):
        second.label(saved(tmp_path, f"cluster_id,class,run_fingerprint\n0,,{table.run_fingerprint[0]}\n1,6\n"))
    template.write_text("cluster_id,class\n0,6\n")
    with pytest.raises(InputError, match="row 2 is for another run"):
        second.label(template)


def test_tables_without_coordinates_keep_their_text_and_types(run, tmp_path):
    table = pd.DataFrame({"mass": [1.5, 1.6, 9.0, 9.1], "name": ["=a", "b,c", "d", "e"]})
    table.to_csv(tmp_path / "a.csv", index=False)
    table.assign(Classification=np.int16([300, 1, 2, 3])).to_parquet(tmp_path / "b.parquet")
    result = run([tmp_path / "a.csv", tmp_path / "b.parquet"], eps=0.5, min_samples=2, dims="mass")
    text, typed = result.label(rules=["200: cluster_id == 1"]).files
    expected = table.assign(Classification=[0, 0, 200, 200], ClusterID=[0, 0, 1, 1])
    pd.testing.assert_frame_equal(pd.read_csv(text), expected)
    classes = pd.read_parquet(typed)["Classification"]
    assert classes.tolist() == [300, 1, 200, 200] and classes.dtype == np.int16
    with pytest.raises(InputError, match="no X and Y"):
        result.export("ply")


@pytest.mark.slow
def test_one_true_label_a_cluster_labels_a_survey(run, data, tmp_path):
    result = run(data / "scenes" / "ign_urban_tiles", eps=0.5, min_samples=10, exclude_classes=[2])
    truth = np.concatenate([laspy.read(path).classification for path in result.files])
    table, clustered = result.clusters, result.labels.compute() >= 0
    table.assign(**{"class": truth[table.representative_row]}).to_csv(tmp_path / "classes.csv")
    given = np.concatenate([laspy.read(path).classification for path in result.label(tmp_path / "classes.csv").files])
    assert 0.9 <= (given == truth)[clustered].mean() < 1
    assert len(table) <= clustered.sum() / 100 and clustered.sum() >= 0.8 * (truth != 2).sum()
