"""DBSCAN under each distance, against scikit-learn's own versions of them."""

import numpy as np
import pytest
import sklearn.cluster

from clusterlib import DBSCAN, InputError
from tests.support import blobs, reference, write_csv, write_las, written_labels

POINTS = np.column_stack([blobs(), np.random.default_rng(1).normal(0, 0.2, 3000)]) @ (np.eye(4) + np.eye(4, k=1) * 0.6)
CLASSES = np.arange(3000) % 7


def theirs(points, eps, metric):
    options = {
        "manhattan": {"metric": "manhattan"},
        "mahalanobis": {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.inv(np.cov(points.T))}},
        "pearson": {"metric": "correlation"},
    }
    labels = sklearn.cluster.DBSCAN(eps, algorithm="brute", **options[metric]).fit_predict(points)
    assert labels.max() >= 3
    return labels


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "a.csv", np.column_stack([POINTS, CLASSES]), "X,Y,Z,Echo,Classification")


@pytest.mark.parametrize(("metric", "eps"), [("manhattan", 0.9), ("mahalanobis", 0.25), ("pearson", 1e-4)])
def test_each_distance_in_tiles_and_in_memory(metric, eps, label, table):
    np.testing.assert_array_equal(DBSCAN(eps, metric=metric).fit_predict(POINTS), theirs(POINTS, eps, metric))
    labels = written_labels(
        label(table, eps=eps, metric=metric, dims="X,Y,Z,Echo", exclude_classes=[0], tile_points=200)
    )
    np.testing.assert_array_equal(labels[CLASSES != 0], theirs(POINTS[CLASSES != 0], eps, metric))


def test_weights_and_standardising(run, table):
    points = POINTS[:, :3]
    result = run(table, eps=0.4, weights="z=0.25,X=2", tile_points=300)
    np.testing.assert_array_equal(written_labels(result), reference(points * [2, 1, 0.25], 0.4, 5))
    np.testing.assert_array_equal(result.points.compute(), points)
    assert result.clusters["max_z"][0] == points[written_labels(result) == 0, 2].max()
    labels = written_labels(run(table, eps=0.06, weights={"Z": 0.5}, standardise=True, tile_points=300))
    np.testing.assert_array_equal(labels, reference(points / points.std(axis=0) * [1, 1, 0.5], 0.06, 5))


def test_a_row_without_a_correlation_is_excluded(label, tmp_path):
    path = write_csv(tmp_path / "a.csv", [[1, 2, 3], [0.1, 0.1, 0.1], [10, 20, 30], [3, 2, 1]])
    result = label(path, eps=0.01, min_samples=2, metric="pearson")
    assert written_labels(result).tolist() == [0, -2, 0, -1]
    assert "no pearson distance" in result.summary["warnings"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "mahalanobis", "dims": "X,Y,Intensity"}, "dimension 3 is constant"),
        ({"metric": "mahalanobis", "dims": "X,Y,GpsTime"}, "follows from the others"),
        ({"metric": "pearson", "dims": "X,Y"}, "three dimensions or more"),
        ({"metric": "pearson", "eps": "1m"}, "have no unit"),
        ({"weights": "Intensity=2"}, "Intensity, which is not clustered"),
    ],
)
def test_what_means_nothing_is_refused(options, message, label, tmp_path):
    points = np.round(blobs(), 3)
    path = write_las(tmp_path / "a.laz", points, gps_time=points[:, 0] - 2 * points[:, 1])
    with pytest.raises(InputError, match=message):
        label(path, **{"eps": 1} | options)
