"""Dendrograms, against SciPy and against the definitions."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

from clusterlib import InputError
from clusterlib.algorithms.hierarchy import cut, dendrogram
from clusterlib.algorithms.metrics import Space
from tests.support import blobs, gaussians, read_benchmark, read_xyz, reference, write_csv, write_las, written_labels


def variance(points):
    return points.var(axis=0).sum()


def least_variance_merges(points):
    clusters, merges = {row: [row] for row in range(len(points))}, []

    def rise(pair):
        parts = [points[clusters[name]] for name in pair]
        return variance(np.vstack(parts)) - np.average(list(map(variance, parts)), weights=list(map(len, parts)))

    for name in range(len(points), 2 * len(points) - 1):
        pair = min(itertools.combinations(clusters, 2), key=rise)
        merges.append([*pair, np.sqrt(rise(pair)), sum(len(clusters[each]) for each in pair)])
        clusters[name] = clusters.pop(pair[0]) + clusters.pop(pair[1])
    return np.array(merges)


def test_variance_linkage_equals_its_definition():
    points = blobs(count=45)
    np.testing.assert_allclose(
        dendrogram(points.T, np.ones(45, int), "variance", Space()), least_variance_merges(points)
    )


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "centroid", "ward", "variance", "divisive"])
def test_a_leaf_of_many_points_counts_as_that_many(linkage):
    points, sizes = blobs(count=60), np.random.default_rng(0).integers(1, 6, 60)
    repeated = np.repeat(points, sizes, axis=0)
    weighted = dendrogram(points.T, sizes, linkage, Space())
    plain = dendrogram(repeated.T, np.ones(len(repeated), int), linkage, Space())
    np.testing.assert_allclose(weighted[:, 2], plain[-59:, 2], rtol=1e-9)
    np.testing.assert_array_equal(np.repeat(cut(weighted, 7), sizes), cut(plain, 7))


def test_each_division_is_a_converged_two_means_of_the_widest_cluster():
    points = blobs(count=300)
    merges = dendrogram(points.T, np.ones(300, int), "divisive", Space())
    assert scipy_hierarchy.is_valid_linkage(merges)
    assert scipy_hierarchy.is_monotonic(merges)
    for count in range(1, 25):
        before, after = cut(merges, count), cut(merges, count + 1)
        squares = [variance(points[before == label]) * np.sum(before == label) for label in range(count)]
        members, sides = points[before == np.argmax(squares)], after[before == np.argmax(squares)]
        assert merges[-count, 2] == pytest.approx(np.sqrt(2 * max(squares)))
        one, other = (
            np.linalg.norm(members - members[sides == side].mean(axis=0), axis=1) for side in np.unique(sides)
        )
        np.testing.assert_array_equal(one < other, sides == sides.min())


@pytest.mark.parametrize(
    ("linkage", "metric", "scipy_metric"),
    [
        *((name, "euclidean", "euclidean") for name in ("single", "complete", "average", "centroid", "ward")),
        ("complete", "manhattan", "cityblock"),
        ("average", "pearson", "correlation"),
        ("ward", "mahalanobis", "mahalanobis"),
    ],
)
def test_runs_equal_scipy(linkage, metric, scipy_metric, label, tmp_path, out):
    points = blobs(count=700)
    path, options = write_csv(tmp_path / "a.csv", points), {"algorithm": "hierarchical", "tile_points": 200}
    expected = scipy_hierarchy.linkage(pdist(points, scipy_metric), linkage)
    distance = expected[-12:-10, 2].mean()
    result = label(path, linkage=linkage, metric=metric, eps=distance, **options)
    assert adjusted_rand_score(written_labels(result), scipy_hierarchy.fcluster(expected, distance, "distance")) == 1
    assert result.summary["model"]["exact"]
    saved = pd.read_csv(out / "dendrogram.csv")
    np.testing.assert_allclose(saved[["left", "right", "distance", "points"]], expected, rtol=1e-7, atol=1e-14)
    np.testing.assert_allclose(saved["similarity"], 1 / (1 + expected[:, 2]))

    labels = written_labels(label(path, linkage=linkage, metric=metric, k=5, **options))
    by_order = np.column_stack([expected[:, :2], np.arange(699), expected[:, 3]])
    assert adjusted_rand_score(labels, scipy_hierarchy.fcluster(by_order, 5, "maxclust")) == 1
    assert pd.unique(labels).tolist() == [0, 1, 2, 3, 4]


def test_a_large_cloud_runs_on_micro_clusters_whatever_the_tiling(label, tmp_path, out):
    points, truth = gaussians(0, 9, 3000, 70)
    path = write_las(tmp_path / "a.laz", points)
    result = label(path, algorithm="hierarchical", k=9)
    labels = written_labels(result)
    assert adjusted_rand_score(truth, labels) > 0.99
    assert (result.summary["model"]["exact"], result.summary["model"]["leaves"]) == (False, 2000)
    assert "micro-clusters" in result.summary["warnings"][0]
    assert pd.read_csv(out / "dendrogram.csv")["points"].iloc[-1] == len(points)
    np.testing.assert_array_equal(written_labels(label(path, algorithm="hierarchical", k=9, tile_points=4000)), labels)


def test_single_linkage_at_a_distance_is_exact_at_any_size(label, tmp_path):
    path = write_las(tmp_path / "a.laz", blobs(count=30_000, centres=90, side=80))
    result = label(path, algorithm="hierarchical", linkage="single", eps=0.4, tile_points=4000)
    np.testing.assert_array_equal(written_labels(result), reference(read_xyz(path), 0.4, 1))
    assert result.summary["model"]["exact"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("atom", {"algorithm": "hierarchical", "linkage": "single", "k": 2}),
        ("chainlink", {"algorithm": "hierarchical", "linkage": "single", "k": 2}),
        ("hepta", {"algorithm": "kmeans", "k": 7}),
        ("hepta", {"algorithm": "gmm"}),
        ("lsun", {"algorithm": "gmm", "k": 3}),
    ],
)
def test_public_benchmarks(name, options, label, data):
    labels = written_labels(label(data / "benchmarks" / f"{name}.csv", **options))
    assert adjusted_rand_score(read_benchmark(data, name)[1], labels) >= 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2, "linkage": "ward", "metric": "manhattan"}, "ward linkage rests on means"),
        ({"k": 2, "linkage": "divisive", "metric": "pearson"}, "divisive linkage rests on means"),
        ({}, "where to cut"),
        ({"k": 2, "eps": 1}, "where to cut"),
    ],
)
def test_what_means_nothing_is_refused(options, message, label, tmp_path):
    with pytest.raises(InputError, match=message):
        label(write_las(tmp_path / "a.laz", blobs()), algorithm="hierarchical", **options)
