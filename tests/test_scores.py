"""Scores and projections, against scikit-learn on centred coordinates and against their definitions."""

import json
from fractions import Fraction

import laspy
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.manifold import trustworthiness

from clusterlib.algorithms.metrics import Space
from clusterlib.analysis import contingency, shape
from clusterlib.analysis.contingency import Contingency
from clusterlib.analysis.projections import tsne
from tests.support import blobs, read_xyz, write_csv, write_las, written_labels

UTM = np.array([512_000.0, 5_400_000.0, 300.0])


@pytest.mark.parametrize("tile_points", [10_000, 300])
def test_every_score_at_map_coordinates(tile_points, run, tmp_path):
    points = blobs(count=5000)
    truth = (points[:, 0] // 5 + 4 * (points[:, 1] // 7)).astype(int) + 10
    truth[::17] = 255
    extras = [laspy.ExtraBytesParams("truth", "u1", no_data=[255])]
    fields = {"truth": truth, "classification": np.arange(5000) % 9}
    path = write_las(tmp_path / "a.laz", points + UTM, offset=UTM, extras=extras, **fields)
    result = run(path, eps=0.3, min_samples=3, exclude_classes=[0], reference="Truth", tile_points=tile_points)
    found, table, labels = result.summary["metrics"], result.clusters, written_labels(result)

    points, ids = (read_xyz(path) - UTM)[labels >= 0], labels[labels >= 0]
    centroids = pd.DataFrame(points).groupby(ids).mean().to_numpy()
    spreads = pd.Series(np.linalg.norm(points - centroids[ids], axis=1)).groupby(ids).mean()
    silhouettes = metrics.silhouette_samples(points, ids)
    known = (labels != -2) & (truth != 255)
    expected = {
        "homogeneity": spreads.mean(),
        "separation": pdist(centroids).mean(),
        "davies_bouldin": metrics.davies_bouldin_score(points, ids),
        "silhouette": silhouettes.mean(),
        "rand": metrics.rand_score(truth[known], labels[known]),
        "ari": metrics.adjusted_rand_score(truth[known], labels[known]),
        "nmi": metrics.normalized_mutual_info_score(truth[known], labels[known]),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-7)
    assert found["silhouette_interval"] == [found["silhouette"]] * 2
    np.testing.assert_allclose(table["spread"], spreads, atol=1e-7)
    np.testing.assert_allclose(table["silhouette"], pd.Series(silhouettes).groupby(ids).mean(), atol=1e-7)

    counts = pd.crosstab(labels[known], truth[known])
    shares, overall = counts.div(counts.sum(axis=1), axis=0).drop(-1), counts.sum() / known.sum()
    rows = table.set_index("cluster_id").loc[shares.index]
    np.testing.assert_array_equal(rows["reference"], shares.idxmax(axis=1))
    np.testing.assert_allclose(rows["purity"], shares.max(axis=1))
    np.testing.assert_allclose(rows["enrichment"], shares.max(axis=1) / overall[shares.idxmax(axis=1)].to_numpy())


@pytest.mark.parametrize(("metric", "name", "eps"), [("manhattan", "cityblock", 0.5), ("pearson", "correlation", 3e-5)])
def test_scores_use_the_runs_metric(metric, name, eps, run, tmp_path):
    points = blobs(count=1500)
    result = run(write_csv(tmp_path / "a.csv", points), eps=eps, metric=metric, tile_points=400)
    labels = written_labels(result)
    assert labels.max() > 5
    expected = metrics.silhouette_score(points[labels >= 0], labels[labels >= 0], metric=name)
    assert result.summary["metrics"]["silhouette"] == pytest.approx(expected, abs=1e-6)


@settings(max_examples=40)
@given(st.integers(0, 1000), st.sampled_from([2, 3, 17, 33, 400]), st.sampled_from([1, 3, 7]), st.booleans())
def test_the_tree_of_centroids_misses_nothing(seed, count, dimensions, manhattan):
    random = np.random.default_rng(seed)
    centroids, spreads = random.integers(0, 40, (count, dimensions)) * 1.0, random.lognormal(0, 2, count)
    queries, owners = random.uniform(-5, 45, (50, dimensions)), random.integers(count, size=50)
    space, metric = (Space("manhattan"), "cityblock") if manhattan else (Space(), "euclidean")
    found = shape.measure_shapes(space, centroids.T, spreads, queries.T, owners, 0)
    between = cdist(centroids, centroids, metric)
    np.testing.assert_allclose(
        found.ratios, ((spreads + spreads[:, None]) / np.where(between > 0, between, np.inf)).max(1)
    )
    assert found.separation == pytest.approx(pdist(centroids, metric).mean())
    reach = cdist(queries, centroids, metric)
    reach[np.arange(50), owners] = np.inf
    assert sorted(found.rivals.tolist()) == np.argwhere(reach <= (reach + spreads).min(axis=1, keepdims=True)).tolist()


def test_separation_says_when_it_is_sampled():
    centroids = np.random.default_rng(0).uniform(0, 1, (1, 60_000))
    found = shape.measure_shapes(Space(), centroids, np.zeros(60_000), centroids[:, :1], np.zeros(1, int), 0)
    assert found.separation_sampled
    assert found.separation == pytest.approx(1 / 3, rel=0.02)


def test_a_huge_and_a_tiny_cluster_both_get_a_silhouette(run, tmp_path):
    random = np.random.default_rng(0)
    points = np.vstack(
        [random.uniform(0, 1, (120_000, 3)) * [30, 30, 1], random.uniform(0, 0.2, (12, 3)) + [33, 15, 0]]
    )
    path = write_las(tmp_path / "a.laz", points)
    result, again = (run(path, tmp_path / str(size), eps=0.5, tile_points=size) for size in (200_000, 20_000))
    assert result.clusters["points"].tolist() == [120_000, 12]
    own, other = (cdist(points[:1500], part).mean(axis=1) for part in (points[:120_000:20], points[120_000:]))
    assert result.clusters["silhouette"][0] == pytest.approx(np.mean((other - own) / np.maximum(own, other)), abs=0.03)
    assert result.clusters["silhouette"][1] > 0.98
    assert again.summary["metrics"]["silhouette"] == pytest.approx(result.summary["metrics"]["silhouette"], rel=1e-9)


@pytest.mark.slow
def test_the_interval_holds_the_full_silhouette_of_a_real_scan(run, data):
    path, held = data / "scenes" / "city3d_buildings.laz", []
    labels = written_labels(run(path, eps=0.7))
    assert labels.max() > 200
    points = read_xyz(path)[labels >= 0]
    full = metrics.silhouette_score(points - points.mean(axis=0), labels[labels >= 0])
    for seed in range(20):
        low, high = run(path, eps=0.7, seed=seed).summary["metrics"]["silhouette_interval"]
        assert 0 < high - low < 0.02
        held.append(low <= full <= high)
    assert np.mean(held) >= 0.9


def test_billions_of_points_do_not_overflow():
    counts = np.array([9, 1, 2, 7]) * 10**10
    table = Contingency(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), counts)

    def pairs(*sizes):
        return sum(Fraction(size * 10**10 * (size * 10**10 - 1), 2) for size in sizes)

    both, ours, theirs = pairs(9, 1, 2, 7), pairs(10, 9), pairs(11, 8)
    chance = ours * theirs / pairs(19)
    assert contingency.rand_indices(table)[1] == pytest.approx(float((both - chance) / ((ours + theirs) / 2 - chance)))
    small = np.repeat(table[:2], [9, 1, 2, 7], axis=1)
    assert contingency.normalised_mutual_information(table) == pytest.approx(
        metrics.normalized_mutual_info_score(*small)
    )


def test_objects_found_split_and_fused():
    far = 2**40
    entries = [
        (0, 0, 90),
        (-1, 0, 10),
        (1, 1, 40),
        (2, 1, 35),
        (3, 1, 25),
        (4, 2, 30),
        (4, 3, 30),
        (4, far, 30),
        (5, -1, 9),
    ]
    ours, theirs = np.repeat(np.array(entries)[:, :2], np.array(entries)[:, 2], axis=0).T
    scores = contingency.instance_scores(Contingency.merged([Contingency.of(ours[n::2], theirs[n::2]) for n in (0, 1)]))
    assert scores == pytest.approx(
        {"instance_precision": 1 / 6, "instance_recall": 1 / 5, "instance_f1": 2 / 11}
        | {"reference_objects": 5, "matched_objects": 1, "split_objects": 1, "fused_objects": 3}
    )


@pytest.mark.parametrize(
    ("options", "undefined"),
    [
        ({"eps": 1e-6}, ["homogeneity", "separation", "davies_bouldin", "silhouette", "mean_ari", "lda"]),
        (
            {"eps": 100, "tsne": "clusters"},
            ["separation", "davies_bouldin", "silhouette_interval", "mean_ari", "lda", "tsne"],
        ),
        ({"eps": 0.5, "reference": "blank"}, ["rand", "ari", "nmi", "instance_f1"]),
        ({"eps": 0.5, "reference": "X"}, ["ari"]),
        ({"classes": [9], "reference": "blank"}, ["silhouette", "ari", "mean_ari"]),
    ],
)
def test_undefined_scores_are_null_with_a_reason(options, undefined, run, tmp_path, out):
    table = np.column_stack([blobs(count=600), np.full(600, np.nan), np.zeros(600)])
    run(write_csv(tmp_path / "a.csv", table, "X,Y,Z,blank,Classification"), stability=1, **options)
    summary = json.loads((out / "summary.json").read_text(), parse_constant=pytest.fail)
    figures = summary["metrics"] | summary["stability"] | summary["projections"]
    assert all(figures[name] is None and figures[f"{name}_reason"].endswith(".") for name in undefined)


def test_lda_spans_scikit_learns_subspace(run, tmp_path, out):
    random = np.random.default_rng(0)
    points = (random.normal(size=(3000, 5)) + random.normal(0, 8, (3, 5))[np.arange(3000) % 3]) @ random.normal(
        size=(5, 5)
    )
    path = write_csv(tmp_path / "a.csv", np.column_stack([points + 5e6, np.ones(3000)]), "a,b,c,d,e,f")
    result = run(path, algorithm="gmm", k=3, dims="a,b,c,d,e,f", tile_points=500)
    theirs, ours = (
        LinearDiscriminantAnalysis().fit(points, written_labels(result)),
        result.summary["projections"]["lda"],
    )
    assert subspace_angles(np.array(ours["axes"])[:, :5].T, theirs.scalings_).max() < 1e-6
    np.testing.assert_allclose(ours["explained"], theirs.explained_variance_ratio_, rtol=1e-6)
    saved = pd.read_parquet(out / "lda.parquet")
    np.testing.assert_array_equal(saved["cluster_id"], written_labels(result)[saved["row"]])
    np.testing.assert_allclose(abs(saved[["lda_1", "lda_2"]]), abs(theirs.transform(points[saved["row"]])), 1e-2, 1e-4)
    assert not (out / "tsne.parquet").exists()


def test_tsne_of_one_point_a_cluster(run, tmp_path, out):
    result = run(write_las(tmp_path / "a.laz", blobs()), eps=0.3, tsne="clusters")
    saved = pd.read_parquet(out / "tsne.parquet")
    assert saved["cluster_id"].tolist() == result.clusters["cluster_id"].tolist()
    np.testing.assert_array_equal(written_labels(result)[saved["row"]], saved["cluster_id"])
    assert trustworthiness(result.points.compute()[saved["row"]], saved[["tsne_1", "tsne_2"]]) > 0.9


@pytest.mark.slow
def test_tsne_of_the_digits_is_trustworthy():
    digits = load_digits().data
    assert trustworthiness(digits, tsne(digits.T, False, 0).T) >= 0.98
