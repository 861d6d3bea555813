"""Hulls, rectangles and footprints against Qhull and GEOS."""

import numpy as np
import pytest
import shapely
from scipy.spatial import ConvexHull

from clusterlib.geometry import footprints
from clusterlib.geometry.hulls import convex_hulls
from clusterlib.geometry.rings import convex_rings, smallest_rectangles

ORIGIN = np.array([500_000, 5_400_000, 100])


def grouped(groups):
    return np.vstack(groups).T.astype(float), np.cumsum([0, *map(len, groups)])


def solids():
    random = np.random.default_rng(0)
    ball = random.normal(size=(3000, 3))
    groups = [ball / np.linalg.norm(ball, axis=1, keepdims=True), np.indices((12, 9, 7)).reshape(3, -1).T]
    for count in random.integers(4, 200, 150):
        turn = np.linalg.qr(random.normal(size=(3, 3)))[0]
        groups.append(random.normal(size=(count, 3)) * [5, 1, 0.001] @ turn)
        # Full of repeated, collinear and coplanar points, as quantised scans are.
        groups.append(np.vstack([np.eye(4, 3), random.integers(0, 4, (count, 3))]) * 0.01)
    return [group + ORIGIN for group in groups]


def test_hulls_are_qhulls():
    groups = solids()
    points, starts = grouped(groups)
    found = convex_hulls(points, starts)
    expected = [ConvexHull(group - ORIGIN).volume for group in groups]
    np.testing.assert_allclose(found.volumes, expected, rtol=1e-6)
    assert found.is_vertex[: starts[1]].all()
    edges = {
        (a, b) for triangle in found.triangles.tolist() for a, b in zip(triangle, np.roll(triangle, 1), strict=True)
    }
    assert len(edges) == 3 * len(found.triangles) and all((b, a) in edges for a, b in edges)


def test_flat_straight_and_single_groups_keep_their_extremes():
    square = np.indices((5, 5, 1)).reshape(3, -1).T
    groups = [square, square[:, [0, 2, 1]], np.arange(9)[:, None] * [1, 2, 3], np.ones((50, 3)), np.zeros((1, 3))]
    points, starts = grouped(groups)
    found = convex_hulls(points, starts)
    assert found.volumes.tolist() == [0] * 5 and len(found.triangles) == 0
    kept = [set(np.flatnonzero(flags).tolist()) for flags in np.split(found.is_vertex, starts[1:-1])]
    assert kept[0] >= {0, 4, 20, 24} <= kept[1] and 12 not in kept[0] | kept[1]
    assert kept[2] == {0, 8} and len(kept[3]) == len(kept[4]) == 1


def test_rings_and_rectangles_are_those_of_geos():
    groups = solids()
    points, starts = grouped(groups)
    rings = convex_rings(points, starts, np.full(len(groups), 2e-8))
    found = smallest_rectangles(points, rings)
    clouds = [shapely.multipoints((group - ORIGIN)[:, :2]) for group in groups]
    np.testing.assert_allclose(found.ring_areas, shapely.area(shapely.convex_hull(clouds)), rtol=1e-6)
    np.testing.assert_allclose(found.lengths * found.widths, shapely.area(shapely.oriented_envelope(clouds)), rtol=1e-5)
    assert np.diff(rings.starts)[1] == 4 and [column[1] for column in found[3:]] == [11, 8, 90]
    for group, (_, x, y, length, width, azimuth) in zip(groups, zip(*found, strict=True), strict=True):
        sine, cosine = np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))
        turned = (group[:, :2] - [x, y]) @ [[sine, cosine], [cosine, -sine]]
        np.testing.assert_allclose(np.abs(turned).max(axis=0), [length / 2, width / 2], atol=1e-6)


def test_a_concave_footprint_keeps_a_courtyard_open_and_covers_every_point():
    places = np.random.default_rng(1).uniform(0, 20, (8000, 2))
    groups = [places[np.abs(places - 10).max(axis=1) > 5], np.arange(30)[:, None] * [0.5, 0.25], np.ones((3, 2))]
    points, starts = grouped(groups)
    keys = footprints.cell_keys(points, starts, np.zeros((2, 3)), np.ones(3))
    shapes = footprints.concave_polygons(points, points, keys, np.full(3, 1e-12), 0.001)
    assert shapely.is_valid(shapes).all() and shapely.get_num_geometries(shapes).tolist() == [1, 1, 1]
    assert shapes[0].area == pytest.approx(300, rel=0.03) and len(shapes[0].geoms[0].interiors) == 1
    assert all(shape.covers(shapely.multipoints(group)) for shape, group in zip(shapes, groups, strict=True))
