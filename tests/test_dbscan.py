"""The kernel and the merge, on arrays."""

import subprocess
import sys

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks

from clusterlib import DBSCAN
from clusterlib.algorithms.dbscan.in_memory import dbscan_in_boxes
from clusterlib.algorithms.dbscan.merge import Neighbourhood
from clusterlib.tiling.boxes import Box, compact_order, cut_to_size
from tests import cases
from tests.support import blobs, reference


def by_definition(points, eps, min_samples, manhattan):
    """Every distance, with squares summed in dimension order, and clusters grown from the lowest core row up."""
    steps = [axis[:, None] - axis for axis in points.T]
    near = sum(map(np.abs, steps)) <= eps if manhattan else sum(map(np.square, steps)) <= eps * eps
    core = near.sum(axis=1) >= min_samples
    labels = np.full(len(points), -1)
    for row in np.flatnonzero(core):
        number, front = labels.max() + 1, np.array([row] if labels[row] < 0 else [], int)
        while len(front):
            labels[front] = number
            front = np.flatnonzero(near[front[core[front]]].any(axis=0) & (labels < 0))
    return labels, core


def tiled(points, eps, min_samples, tile_points, manhattan=False):
    boxes = [box for box, _ in cut_to_size(Box.everything(points.shape[1]), points.T, tile_points)]
    return dbscan_in_boxes(points, Neighbourhood(eps, min_samples, manhattan), 2, boxes)


@st.composite
def clouds(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, dimensions = draw(st.sampled_from([1, 2, 40, 300, 900])), draw(st.sampled_from([3, 2, 1, 4, 6]))
    centres = random.uniform(0, draw(st.sampled_from([8, 3, 20])), (draw(st.integers(1, 20)), dimensions))
    spreads = random.choice([0.02, 0.15, 0.5, 1.5], (len(centres), 1))
    members = random.integers(len(centres), size=count)
    points = centres[members] + random.normal(size=(count, dimensions)) * spreads[members]
    if step := draw(st.sampled_from([0, 0.1, 0.25, 0.5])):  # Quantised scans are full of ties.
        points = np.round(points / step) * step
    if draw(st.booleans()):
        points[: count // 50] *= 10.0 ** random.integers(3, 14, (count // 50, dimensions))
    return points + draw(st.sampled_from([0, 5_400_000.01]))


@pytest.mark.parametrize("manhattan", [False, True])
@settings(max_examples=400)
@given(
    clouds(), st.sampled_from([0.5, 0.3, 1.0, 0.1]), st.sampled_from([5, 1, 2, 10, 30]), st.sampled_from([1, 2, 9, 60])
)
def test_any_cloud_in_any_tiling_follows_the_definition(manhattan, points, eps, min_samples, tiles):
    labels, core = tiled(points, eps, min_samples, -(-len(points) // tiles), manhattan)
    expected_labels, expected_core = by_definition(points, eps, min_samples, manhattan)
    np.testing.assert_array_equal(core, expected_core)
    np.testing.assert_array_equal(labels, expected_labels)


@settings(max_examples=100)
@given(clouds(), st.sampled_from([0.5037, 1.0037]), st.integers(1, 12), st.integers(3, 300))
def test_any_cloud_in_any_tiling_equals_scikit_learn(points, eps, min_samples, tile_points):
    np.testing.assert_array_equal(tiled(points, eps, min_samples, tile_points)[0], reference(points, eps, min_samples))


@pytest.mark.parametrize("make", cases.CASES)
def test_hard_cases(make):
    case = make()
    np.testing.assert_array_equal(DBSCAN(case.eps, min_samples=case.min_samples).fit_predict(case.points), case.labels)


@pytest.mark.parametrize("make", [cases.shared_border_point, cases.core_only_across_the_seam, cases.across_a_corner])
def test_seams_exactly_through_points(make):
    case = make()
    quadrants = [quadrant for half in Box.everything(3).split(0, 0.0) for quadrant in half.split(1, 0.0)]
    np.testing.assert_array_equal(
        dbscan_in_boxes(case.points, Neighbourhood(case.eps, case.min_samples), 1, quadrants)[0], case.labels
    )


@pytest.mark.parametrize("gap", [0.999, 0.9999, 1.0001, 1.02])
def test_crowded_sheets_near_eps_equal_scikit_learn(gap):
    points = cases.sheets(gap, count=1500) * 3
    np.testing.assert_array_equal(DBSCAN(3).fit_predict(points), reference(points, 3, 5))


@pytest.mark.parametrize("n_jobs", [None, 3, -1])
def test_the_estimator_has_scikit_learns_attributes(n_jobs):
    points = blobs(count=90_000, centres=400, side=150).astype(np.float32)
    ours = DBSCAN(0.3, min_samples=8, n_jobs=n_jobs).fit(np.asfortranarray(points))
    theirs = sklearn.cluster.DBSCAN(0.3, min_samples=8).fit(points)
    for attribute in ("labels_", "core_sample_indices_", "components_", "n_features_in_"):
        np.testing.assert_array_equal(getattr(ours, attribute), getattr(theirs, attribute))


@parametrize_with_checks([DBSCAN()])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("options", [{"eps": 0}, {"eps": np.inf}, {"eps": np.nan}, {"min_samples": 0}, {"n_jobs": 0}])
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DBSCAN(**options).fit(blobs())


def test_the_library_imports_neither_prefect_nor_dask():
    script = "import sys, clusterlib; clusterlib.DBSCAN, clusterlib.open_result; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "clusterlib.result" in modules
    assert not {"prefect", "dask", "distributed"} & set(modules)


@given(clouds(), st.integers(1, 200))
def test_cuts_give_each_point_one_owner_and_respect_the_limit(points, most):
    tiles = cut_to_size(Box.everything(points.shape[1]), points.T, most)
    owned = np.array([((box.low <= points) & (points < box.high)).all(axis=1) for box, _ in tiles])
    assert (owned.sum(axis=0) == 1).all()
    for members, (_, count) in zip(owned, tiles, strict=True):
        assert count == members.sum() > 0
        assert count <= most or len(np.unique(points[members], axis=0)) == 1


def test_tiles_are_balanced_and_follow_a_tall_cloud():
    points = np.random.default_rng(0).exponential([1, 1, 200], (10_000, 3))
    tiles = cut_to_size(Box.everything(3), points.T, 1500)
    assert [count for _, count in tiles] == pytest.approx([10_000 / 7] * 7, abs=2)
    assert all(np.isinf(box.low[:2]).all() for box, _ in tiles)


def test_compact_order_makes_small_blocks():
    points = np.random.default_rng(0).uniform(0, 1, (2, 6400))
    order = compact_order(points, 100)
    np.testing.assert_array_equal(np.sort(order), np.arange(6400))
    assert np.ptp(points[:, order].reshape(2, 64, 100), axis=2).prod(axis=0).sum() < 1
