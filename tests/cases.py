"""Clouds that break tiled or grid-based DBSCAN, each with the labels that it must get."""

from typing import NamedTuple

import numpy as np

from tests.support import blobs, reference


class Case(NamedTuple):
    points: np.ndarray
    eps: float
    min_samples: int
    labels: np.ndarray
    tile_points: int


def by_reference(points, eps, min_samples, tile_points, clusters=None):
    labels = reference(points, eps, min_samples)
    assert clusters in (None, labels.max() + 1)
    return Case(points, eps, min_samples, labels, tile_points)


def on_a_line(x):
    return np.column_stack([x, np.zeros((len(x), 2))])


def shared_border_point():
    tight = 1.5 + np.arange(4) * 0.01
    return by_reference(on_a_line([-0.9, 0, 0.9, *-tight, *tight]), 1, 5, 6, clusters=2)


def core_only_across_the_seam():
    tight = 1.3 + np.arange(4) * 0.01
    return by_reference(on_a_line([-0.4, 0.4, *-tight, *tight]), 1, 5, 5, clusters=1)


def across_a_corner():
    group = np.array([[0.3 + 0.02 * step, 0.3 + 0.02 * step, 0] for step in range(5)])
    edges = [[0, 5, 0], [0, -5, 0], [5, 0, 0], [-5, 0, 0]]
    strays = [[side * (8 + 2 * step), -side * (8 + 2 * step), 0] for side in (1, -1) for step in range(5)]
    return by_reference(np.vstack([group, -group, edges, strays]), 1, 5, 6, clusters=1)


def wire_through_fifty_tiles():
    x = np.random.default_rng(0).permutation(1000) * 0.1
    return by_reference(np.column_stack([x, x / 3, np.cosh((x - 50) / 40)]), 0.25, 3, 20, clusters=1)


def tiles_narrower_than_eps():
    return by_reference(np.random.default_rng(1).uniform(0, 1, (120, 3)) * [14, 1, 1], 0.8, 11, 4)


def crowded_cube():
    field = np.random.default_rng(2).uniform(0, 60, (3000, 3)) * [1, 1, 0.02] + [5, 0, 0]
    cube, beside = np.random.default_rng(3).uniform(0, 0.5, (300_000, 3)), reference(field, 1, 5)
    labels = np.concatenate([np.zeros(len(cube), int), np.where(beside < 0, -1, beside + 1)])
    return Case(np.vstack([cube, field]), 1, 5, labels, 100_000)


def identical_points():
    return Case(np.full((50_000, 3), 7.25), 0.1, 5, np.zeros(50_000, int), 1000)


def sheets(gap, count=150_000):
    """Tilted, so that no bounding box tells them apart."""
    flat = np.random.default_rng(4).uniform(0, 1, (2 * count, 3))
    flat[:, 2] = np.repeat([0, gap], count)
    return flat @ np.linalg.qr(np.random.default_rng(5).normal(size=(3, 3)))[0]


def sheets_just_apart():
    return Case(sheets(1.001), 1, 5, np.repeat([0, 1], 150_000), 100_000)


def sheets_joined_by_one_pair():
    points = sheets(1.001)
    normal = np.linalg.qr(np.random.default_rng(5).normal(size=(3, 3)))[0][2]
    points[-1] = points[77] + 0.9999 * normal
    return Case(points, 1, 5, np.zeros(len(points), int), 100_000)


def rows_at_a_large_northing():
    x = 500_000 + np.arange(200) * 0.02
    rows = [np.column_stack([x, np.full(200, y), np.zeros(200)]) for y in (5_400_000.0, 5_400_000.2)]
    return by_reference(np.vstack(rows), 0.05, 3, 60, clusters=2)


def lattice_with_eps_as_spacing():
    lattice = np.indices((14, 14, 6)).reshape(3, -1).T.astype(float)
    return by_reference(lattice[np.random.default_rng(6).random(len(lattice)) < 0.6], 1, 5, 50)


def stray_far_points():
    return by_reference(np.vstack([blobs(), [[1e6, 1e6, -1e6], [-1e15, 3, 3]]]), 0.4, 5, 400)


def heap_at_the_origin():
    points = blobs(count=5000)
    points[np.random.default_rng(7).random(len(points)) < 0.4] = 0
    return by_reference(points, 0.4, 5, 300)


def seventy_thousand_clusters():
    corners = np.indices((280, 250, 1)).reshape(3, -1).T * 2.0
    points = np.repeat(corners, 2, axis=0) + np.tile([[0, 0, 0], [0.1, 0, 0]], (70_000, 1))
    return Case(points, 0.5, 2, np.repeat(np.arange(70_000), 2), 30_000)


def all_noise():
    return by_reference(on_a_line(np.arange(50.0)), 0.5, 2, 10, clusters=0)


def one_point():
    return by_reference(np.ones((1, 3)), 0.5, 1, 10, clusters=1)


def huge_and_tiny_cluster():
    random = np.random.default_rng(8)
    points = np.vstack([random.uniform(0, 1, (120_000, 3)) * [30, 30, 1], random.uniform(50, 50.2, (12, 3))])
    return by_reference(points, 0.5, 5, 40_000, clusters=2)


CASES = [
    shared_border_point,
    core_only_across_the_seam,
    across_a_corner,
    wire_through_fifty_tiles,
    tiles_narrower_than_eps,
    crowded_cube,
    identical_points,
    sheets_just_apart,
    sheets_joined_by_one_pair,
    rows_at_a_large_northing,
    lattice_with_eps_as_spacing,
    stray_far_points,
    heap_at_the_origin,
    seventy_thousand_clusters,
    all_noise,
    one_point,
    huge_and_tiny_cluster,
]
