"""Whole runs against scikit-learn."""

import laspy
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterlib.pipeline import regroup
from tests import cases
from tests.support import assert_lossless, blobs, read_xyz, reference, write_csv, write_las, written_labels

# Round values of eps, so that the scans' quantised distances fall exactly on them.
SCENES = {
    "ign_urban_tiles": (0.5, 10),
    "st_barth_100m.laz": (0.5, 6),
    "ign_1km_decimated.laz": (2.5, 4),
    "tls_pine_plot.laz": (0.04, 10),
    "lone_star.laz": (0.1, 10),
    "city3d_buildings.laz": (1.0, 5),
    "pcl_room_scan1.laz": (0.05, 8),
    "autzen_full_10m.laz": (2.0, 4),
}
QUICK_SCENES = ("ign_urban_tiles", "city3d_buildings.laz")


@pytest.mark.parametrize(
    "scene", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK_SCENES)) for name in SCENES]
)
def test_public_scans_in_one_tile_and_in_dozens(scene, data, run):
    path, (eps, min_samples) = data / "scenes" / scene, SCENES[scene]
    files = sorted(path.glob("*.laz")) or [path]
    expected = reference(read_xyz(*files), eps, min_samples)
    options = {"eps": eps, "min_samples": min_samples, "labels_only": True}

    result = run(path, tile_points=len(expected), workers=1, **options)
    assert result.summary["tiles"] == 1
    np.testing.assert_array_equal(written_labels(result), expected)

    result = run(path, tile_points=len(expected) // 30, **options)
    assert result.summary["tiles"] >= 30
    assert result.summary["largest_tile_points"] <= len(expected) // 30
    np.testing.assert_array_equal(written_labels(result), expected)
    for source, output in zip(files, result.files, strict=True):
        assert_lossless(source, output)


@pytest.mark.parametrize("make", cases.CASES)
def test_hard_cases(make, run, tmp_path):
    case = make()
    path = write_csv(tmp_path / "case.csv", case.points)
    result = run(path, eps=case.eps, min_samples=case.min_samples, tile_points=case.tile_points)
    np.testing.assert_array_equal(written_labels(result), case.labels)
    assert result.summary["clusters"] == len(result.clusters) == case.labels.max() + 1
    assert result.summary["noise_points"] == np.count_nonzero(case.labels == -1)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 4), st.sampled_from([10, 40, 150]), st.sampled_from([0.5, 1.0]))
def test_random_files_and_tilings(run, tmp_path_factory, seed, files, tile_points, eps):
    folder = tmp_path_factory.mktemp("random")
    parts = np.array_split(blobs(seed, count=300, centres=6, side=8), files)
    paths = [write_las(folder / f"{number}.laz", part, scale=0.1) for number, part in enumerate(parts)]
    result = run(paths[::-1], folder / "out", eps=eps, tile_points=tile_points, labels_only=True)
    np.testing.assert_array_equal(written_labels(result), reference(read_xyz(*paths), eps, 5))


def test_other_dimensions_on_one_store(label, tmp_path):
    random = np.random.default_rng(0)
    tall = blobs(count=4000) * [1, 1, 60]
    extras = [laspy.ExtraBytesParams("Echo width", "i2", scales=[0.05], offsets=[3.0])]
    fields = {"intensity": random.integers(0, 3, 4000), "gps_time": random.normal(0, 3, 4000)}
    path = write_las(
        tmp_path / "tall.laz", tall, extras=extras, **fields, **{"Echo width": random.uniform(0, 90, 4000)}
    )
    las = laspy.read(path)
    columns = {"X": las.x, "Y": las.y, "Z": las.z, "Intensity": las.intensity, "gps_time": las.gps_time}
    columns |= {"echo_width": las["Echo width"]}
    for dims, eps in [("X,Y,Z", 3), ("X,Y", 0.2), ("Y,Intensity,X,Z", 3), ("gps_time,echo_width", 0.5), ("Z", 0.1)]:
        expected = reference(np.column_stack([np.array(columns[name], float) for name in dims.split(",")]), eps, 5)
        assert expected.max() > 3
        np.testing.assert_array_equal(written_labels(label(path, eps=eps, dims=dims, tile_points=400)), expected)


@pytest.mark.parametrize("point_format", [1, 6])
def test_classes_and_withheld_points(point_format, label, tmp_path):
    random = np.random.default_rng(0)
    classes, withheld = random.choice([0, 2, 5, 12], 3000), random.random(3000) < 0.1
    path = write_las(tmp_path / "a.las", blobs(), point_format=point_format, classification=classes, withheld=withheld)
    for options, chosen in [
        ({}, [0, 2, 5, 12]),
        ({"classes": "5,12"}, [5, 12]),
        ({"exclude_classes": [0, 2]}, [5, 12]),
        ({"classes": [0, 2], "exclude_classes": 2}, [0]),
    ]:
        included = np.isin(classes, chosen) & ~withheld
        result = label(path, eps=0.6, tile_points=700, **options)
        np.testing.assert_array_equal(written_labels(result), reference(read_xyz(path), 0.6, 5, included))
        assert result.summary["excluded_points"] == np.count_nonzero(~included)


def test_every_point_filtered_out(run, tmp_path):
    result = run(write_las(tmp_path / "a.laz", blobs()), eps=1, classes=[9], tile_points=1000)
    assert (written_labels(result) == -2).all()
    assert (result.labels.compute() == -2).all()
    assert (result.summary["clusters"], result.summary["excluded_points"], len(result.clusters)) == (0, 3000, 0)
    assert "Every point is excluded" in result.summary["warnings"][0]


def test_size_limits_count_whole_clusters_and_keep_ids_consecutive(run, tmp_path):
    path = write_las(tmp_path / "a.laz", blobs(count=6000))
    plain = reference(read_xyz(path), 0.25, 5)
    sizes = np.bincount(plain[plain >= 0])
    smallest, largest = np.unique(sizes)[[3, -3]].tolist()
    kept = np.flatnonzero((sizes >= smallest) & (sizes <= largest)).tolist()
    expected = [kept.index(label) if label in kept else -1 for label in plain]
    result = run(path, eps=0.25, min_cluster_size=smallest, max_cluster_size=largest, tile_points=200)
    np.testing.assert_array_equal(written_labels(result), expected)
    np.testing.assert_array_equal(result.clusters["points"], sizes[kept])


def test_table_and_lazy_arrays(run, tmp_path, out):
    origin = (512_000, 5_400_000, 100)
    paths = [write_las(tmp_path / f"{seed}.laz", blobs(seed) + origin, offset=origin) for seed in (1, 2)]
    result = run(paths, eps=0.4, tile_points=500)
    points = read_xyz(*paths)
    labels = reference(points, 0.4, 5)
    assert result.points.chunks == ((3000, 3000), (3,))
    np.testing.assert_array_equal(result.points.compute(), points)
    np.testing.assert_array_equal(result.labels.compute(), labels)

    groups = pd.DataFrame(points - origin, columns=list("xyz"))[labels >= 0].groupby(labels[labels >= 0])
    np.testing.assert_array_equal(result.clusters["cluster_id"], np.arange(labels.max() + 1))
    np.testing.assert_array_equal(result.clusters["points"], groups.size())
    for prefix, expected in (("centroid", groups.mean()), ("min", groups.min()), ("max", groups.max())):
        found = result.clusters[[f"{prefix}_{name}" for name in "xyz"]].to_numpy() - origin
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)
    as_text = np.genfromtxt(out / "clusters.csv", delimiter=",", names=True)
    assert as_text.dtype.names == tuple(result.clusters)
    np.testing.assert_array_equal(as_text.tolist(), result.clusters.to_numpy(float))


def test_scattered_input_is_regrouped_in_rounds(run, tmp_path, out, monkeypatch):
    """Every file covers the whole area. Pieces are made small, so that this is to them as billions of points are."""
    monkeypatch.setattr(regroup, "PIECE_POINTS", 8192)
    monkeypatch.setattr(regroup, "_MERGED_PIECES", 4)
    monkeypatch.setattr(regroup, "_OPENING_POINTS", 0)
    parts = np.array_split(blobs(count=200_000, centres=900, side=200), 25)
    paths = [write_las(tmp_path / f"{n:02}.laz", part, offset=(n % 3, 0, 0)) for n, part in enumerate(parts)]
    result = run(paths, eps=0.4, tile_points=8000)
    expected = reference(read_xyz(*paths), 0.4, 5)
    np.testing.assert_array_equal(written_labels(result), expected)
    np.testing.assert_array_equal(result.labels.compute(), expected)
    np.testing.assert_array_equal(result.clusters["points"], np.bincount(expected[expected >= 0]))
    rounds = [len(list(group.glob("*/0"))) for group in (out / "store.zarr" / "regrouped").glob("*/")]
    assert len(rounds) >= 3
    assert max(rounds) < 3 * len(paths)
