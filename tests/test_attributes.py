import json

import numpy as np
import pytest

from clusterlib.analysis.attributes import select_attributes
from clusterlib.errors import InputError
from clusterlib.io import las, tabular, text
from clusterlib.pipeline.attributes import rank_attributes
from clusterlib.pipeline.survey import open_sources
from clusterlib.settings import Settings
from tests.support import write_csv, write_las

NOISES = {
    "uniform": lambda random, count: random.random(count),
    "gaussian": lambda random, count: random.normal(size=count),
    "exponential": lambda random, count: random.exponential(size=count),
    "log-normal": lambda random, count: random.lognormal(0, 1.5, count),
    "binary": lambda random, count: random.integers(2, size=count),
    "counts": lambda random, count: random.poisson(2, count),
}


def noise(random, attributes, count, kinds=tuple(NOISES)):
    return np.array([NOISES[kinds[row % len(kinds)]](random, count) for row in range(attributes)], float)


def planted(seed, count=1000, blobs=4, spread=0.05, kinds=("uniform",), centres=None, noisy=7):
    """Three informative attributes, and then the noise."""
    random = np.random.default_rng(seed)
    centres = np.array(centres or [random.permutation(blobs) / (blobs - 1) for _ in range(3)])
    informative = centres[:, random.integers(centres.shape[1], size=count)] + random.normal(0, spread, (3, count))
    return np.vstack([informative, noise(random, noisy, count, kinds)])


def assert_found(values, seed):
    ranking = select_attributes(values, seed)
    assert ranking.structured and ranking.selected in ([0, 1], [0, 2], [1, 2], [0, 1, 2]), seed


def rank(path, leave_out=(), **settings):
    sources, problems = open_sources([str(path)], Settings())
    assert not problems
    return json.loads(json.dumps(rank_attributes(sources, Settings(**settings), leave_out), allow_nan=False))


@pytest.mark.parametrize(
    "recipe",
    [
        {"blobs": 2, "spread": 0.25, "count": 300},
        {"blobs": 6, "spread": 0.12, "count": 300},
        {"blobs": 3, "count": 100_000},
        {"centres": [[0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]], "spread": 0.15, "count": 300},
        {"centres": [[0, 1], [0, 0.08], [0, 0.08]]},
        {"kinds": tuple(NOISES), "count": 300},
    ],
    ids=["two loose", "six loose", "many rows", "no attribute separates alone", "one dominates", "mixed noise"],
)
def test_noise_is_dropped_and_two_informative_attributes_stay(recipe):
    for seed in range(20):
        assert_found(planted(seed, **recipe), seed)


def test_skew_outliers_units_constants_and_gaps_do_not_mislead():
    for seed in range(20):
        random, values = np.random.default_rng(seed + 100), planted(seed, 500, kinds=tuple(NOISES))
        values[:3] = np.exp(4 * values[:3])
        values = np.where(random.random(values.shape) < 0.02, random.normal(0, 1000, values.shape), values)
        values *= 10 ** random.uniform(-9, 9, (10, 1))
        values[9] = 7
        values[random.random(values.shape) < 0.1] = np.nan
        assert_found(values, seed)


def test_three_attributes_are_found_among_32():
    assert_found(planted(0, noisy=29), 0)


def test_one_attribute_with_two_peaks_is_structure():
    assert select_attributes(planted(0, blobs=2)[2:]).selected == [0]


@pytest.mark.parametrize("count", [0, 5, 100, 300, 20_000])
def test_noise_alone_shows_no_structure(count):
    for seed in range(3):
        ranking = select_attributes(noise(np.random.default_rng(seed), 6, count), seed)
        assert not ranking.structured and ranking.selected


def test_an_attribute_that_is_nearly_all_missing_is_not_structure():
    values = noise(np.random.default_rng(0), 3, 5000)
    values[0, 2:] = values[1, 50:] = np.nan
    assert not select_attributes(values).structured


def test_constants_alone_still_give_an_attribute():
    assert select_attributes(np.array([[1.0] * 200, [np.nan] * 200])).selected == [0]


def test_csv_columns_are_ranked_or_skipped_with_a_reason(tmp_path):
    rows = [f"{row[3]},{row[0]},oak,{row[1]},1,{row[2]},{row[0]},{row[1]}" for row in planted(0, blobs=2).T]
    (tmp_path / "a.csv").write_text("\n".join(["n,c,species,b,flat,a,gps_time,truth", *rows]))
    result = rank(tmp_path, ["Truth"])
    assert result["selected"] == ["c", "b", "a"]
    assert result["ranking"][-1] == {"name": "n", "selected": False, "entropy": result["entropy"]["before"]}
    assert result["entropy"]["after"] < result["entropy"]["before"]
    assert (result["sample_points"], result["warnings"]) == (1000, [])
    reasons = {name: reason.split()[0] for name, reason in result["skipped"].items()}
    assert reasons == {"species": "not", "flat": "constant", "GpsTime": "bookkeeping", "truth": "left"}
    assert rank(tmp_path, dims="GpsTime,N,B")["selected"] == ["b", "GpsTime"]


def test_las_respects_classes_withheld_points_and_shared_dimensions(tmp_path):
    values, rows = planted(0, 3000, blobs=2), np.arange(3000)
    fields = {"classification": rows % 3, "withheld": rows % 2, "intensity": (values[2] * 100 + 500).astype(int)}
    write_las(tmp_path / "a.las", values[[0, 3, 1]].T, **fields)
    write_las(tmp_path / "b.laz", values[[0, 3, 1]].T, point_format=7, **fields)
    result = rank(tmp_path)
    assert (result["selected"], result["sample_points"]) == (["X", "Z", "Intensity"], 3000)
    assert result["skipped"]["Red"] == "not in every file"
    assert rank(tmp_path, classes=[1])["sample_points"] == 1000
    assert rank(tmp_path, exclude_classes=[1], dims="Intensity,Y")["sample_points"] == 2000
    with pytest.raises(InputError, match="no included points"):
        rank(tmp_path, classes=[9])


def test_a_large_survey_is_sampled_from_few_spans_by_the_seed(tmp_path, monkeypatch):
    for number in range(80):
        write_las(tmp_path / f"{number:02}.las", planted(number, 200)[:3].T)
    read, paths = las.LasSource.read, []
    monkeypatch.setattr(las.LasSource, "read", lambda self, *rest: paths.append(self.path.stem) or read(self, *rest))
    result = rank(tmp_path)
    assert (len(set(paths)), paths[0], paths[-1], result["sample_points"]) == (64, "00", "79", 10_000)
    assert result == rank(tmp_path) != rank(tmp_path, seed=1)


def test_long_text_is_sampled_throughout_and_counted_rows_from_the_top(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "PART_POINTS", 20)
    monkeypatch.setattr(tabular, "PART_POINTS", 20)
    lines = [f"{x:.3f} {y:.3f} {row // 900}\n" for row, (x, y) in enumerate(planted(0, 1000)[:2].T)]
    (tmp_path / "a.txt").write_text("".join(lines))
    (tmp_path / "a.pts").write_text("".join(["1000\n", *lines]))
    assert "Z" not in rank(tmp_path / "a.txt")["skipped"]
    assert "read from the top" in rank(tmp_path / "a.pts")["warnings"][0]


def test_no_structure_is_a_warning(tmp_path):
    result = rank(write_csv(tmp_path / "a.csv", np.random.default_rng(0).random((500, 3))))
    assert result["selected"] and "No subset" in result["warnings"][0]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (",".join(f"a{number}" for number in range(33)) + "\nunread", {}, "33 candidate dimensions"),
        ("X,Y\n1,2\n", {"dims": "X,W"}, "no dimension W"),
        ("X,Y\n1,2\n", {"classes": [2]}, "no dimension Classification"),
        ("X,Y\n1,2\n1,2\n", {}, "no dimension can be ranked"),
        ("X,Y\n1,2\n3\n", {}, "line 3 has 1 fields, not 2"),
        ("X,Y\n", {}, "no included points"),
    ],
)
def test_refusals(tmp_path, content, settings, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        rank(tmp_path, **settings)


def test_only_points_that_meet_the_condition_are_ranked(tmp_path):
    values = np.vstack([planted(0, noisy=1), np.arange(1000)]).T
    path = write_csv(tmp_path / "a.csv", values, "A,B,C,D,Number")
    assert rank(path, where="number < 300")["sample_points"] == 300
    derived = rank(path, where="Planarity > 0.5")
    assert derived["sample_points"] == 1000 and "without --where" in derived["warnings"][0]
