"""A mixture for each tile, merged across seams."""

import laspy
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from clusterlib.algorithms.mixture.merging import merge_views
from clusterlib.algorithms.mixture.models import Mixture
from clusterlib.tiling.boxes import Box, cut_to_size
from tests.support import gaussians, read_xyz, write_csv, write_las, written_labels

UTM = np.array([512_000.0, 5_400_000.0, 300.0])


@pytest.mark.parametrize(("seed", "points_each", "tiles"), [(0, 500, 49), (1, 150, 36)])
def test_two_hundred_gaussians_cut_by_seams(seed, points_each, tiles, label, tmp_path):
    points, truth = gaussians(seed, 200, points_each, 170)
    path = write_las(tmp_path / "a.laz", points + UTM, offset=UTM)
    tile_points = len(points) // tiles
    owners = [np.unique(truth[box.holds(points.T)]) for box, _ in cut_to_size(Box.everything(3), points.T, tile_points)]
    assert np.count_nonzero(np.bincount(np.concatenate(owners)) > 1) >= 200 / 3

    result = label(path, algorithm="gmm", tile_points=tile_points)
    assert result.summary["tiles"] >= tiles
    assert adjusted_rand_score(truth, written_labels(result)) >= 0.98
    assert abs(result.summary["clusters"] - 200) <= 6
    assert result.summary["parameters"]["halo"] > 0
    assert np.median(laspy.read(result.files[0]).ClusterProbability) > 0.99


def test_a_gaussian_wider_than_the_tiles_stays_one(label, tmp_path):
    points = np.random.default_rng(0).normal(size=(12_000, 3)) * [9, 4, 1]
    small = np.random.default_rng(1).normal(size=(900, 3)) * 0.5 + [0, 0, 12]
    labels = written_labels(
        label(write_csv(tmp_path / "a.csv", np.vstack([points, small])), algorithm="gmm", tile_points=1500)
    )
    assert adjusted_rand_score(np.repeat([0, 1], [12_000, 900]), labels) > 0.98


def test_no_straight_cut_is_left_on_a_surface_without_clusters(label, tmp_path):
    from scipy.spatial import KDTree

    points = np.random.default_rng(0).uniform(0, 100, (40_000, 3)) * [1, 1, 0.01]
    path = write_las(tmp_path / "a.laz", points)
    points = read_xyz(path)
    labels = written_labels(label(path, algorithm="gmm", tile_points=10_100, max_components=12))
    tiles = np.argmax([box.holds(points.T) for box, _ in cut_to_size(Box.everything(3), points.T, 10_100)], axis=0)
    first, second = KDTree(points[:, :2]).query_pairs(0.8, output_type="ndarray").T
    across = tiles[first] != tiles[second]
    assert across.sum() > 300
    assert np.mean(labels[first[across]] == labels[second[across]]) > 0.6


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_handful_of_points(count, label, tmp_path):
    path = write_csv(tmp_path / "a.csv", np.random.default_rng(0).normal(size=(count, 3)))
    labels = written_labels(label(path, algorithm="gmm", tile_points=4))
    assert np.unique(labels).tolist() == list(range(labels.max() + 1))


def test_a_row_of_similar_neighbours_does_not_chain():
    """Each is close enough to the next to be joined with it, and they share all of their seam points."""
    means = np.column_stack([np.arange(6) * 2.0, np.zeros(6)])
    views = Mixture(np.full(6, 100.0), means, np.array([np.eye(2)] * 6), "full", 1e-6)
    links = np.column_stack([np.arange(5), np.arange(1, 6), np.full(5, 50)])
    merged = merge_views(views, np.arange(6), np.full(6, 80), links)
    np.testing.assert_allclose(merged.means[:, 0], [1, 5, 9])
