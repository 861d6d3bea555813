"""Footprints as Shapely polygons.

A concave one is the union of the convex hulls of all blocks of 2 x 2 cells of a grid. It covers every point, runs
through real ones, and needs only the corners of each cell's hull, so the parts of a cluster merge.
"""

from typing import Any

import numpy as np

from clusterlib.geometry.groups import group_starts
from clusterlib.geometry.rings import Rings, convex_rings

_MOST_CELLS_A_SIDE, _DEFAULT_CELLS_A_SIDE = 1024, 128
_SPACINGS_A_CELL = 3
_KEY_BITS = 11


def polygons(places: np.ndarray, rings: Rings, hair: float) -> np.ndarray:
    """Rings without an area are widened by `hair`, so that every cluster can be seen and picked."""
    import shapely

    counts, corners = np.diff(rings.starts), places[:2].take(rings.corners, axis=1).T
    shapes, owners = np.empty(len(counts), object), np.repeat(np.arange(len(counts)), counts)
    wide = counts > 2
    shapely.linearrings(corners[wide[owners]], indices=owners[wide[owners]], out=shapes)
    shapes[wide] = shapely.polygons(shapes[wide])
    first, last = corners[rings.starts[:-1][~wide]], corners[rings.starts[1:][~wide] - 1]
    lengths = np.hypot(*(last - first).T)[:, None]
    along = hair * np.where(lengths > 0, (last - first) / np.where(lengths > 0, lengths, 1), [1, 0])
    across = along[:, ::-1] * [-1, 1]
    first, last = first - along, last + along
    shapes[~wide] = shapely.polygons(np.stack([first - across, last - across, last + across, first + across], axis=1))
    return shapes


def cell_sizes(counts: np.ndarray, lows: np.ndarray, highs: np.ndarray, detail: float | None) -> np.ndarray:
    """By default a few times the spacing of each cluster's points."""
    sides = highs[:2] - lows[:2]
    if detail:
        return np.maximum(detail, sides.max(axis=0) / _MOST_CELLS_A_SIDE)
    spacing = np.sqrt(sides.prod(axis=0) / counts)
    return np.maximum(_SPACINGS_A_CELL * spacing, np.maximum(sides.max(axis=0) / _DEFAULT_CELLS_A_SIDE, 1e-200))


def cell_keys(points: np.ndarray, starts: np.ndarray, lows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each point's group and cell, as one number."""
    owners = np.repeat(np.arange(len(sizes)), np.diff(starts))
    column, row = ((points[:2] - lows[:2, owners]) / sizes[owners]).astype(np.int64)
    return (owners << _KEY_BITS | column) << _KEY_BITS | row


def cell_corners(points: np.ndarray, keys: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """The positions of the only points that concave footprints depend on."""
    return _rings_by_key(points, np.arange(len(keys)), keys, tolerances)[0].corners


def concave_polygons(
    points: np.ndarray, places: np.ndarray, keys: np.ndarray, tolerances: np.ndarray, hair: float
) -> np.ndarray:
    """A multipolygon for each group, through the `places` of its `points`."""
    import shapely

    corners = cell_corners(points, keys, tolerances)
    shifts = np.array([0, 1, 1 << _KEY_BITS, (1 << _KEY_BITS) + 1])
    rings, owners = _rings_by_key(points, np.repeat(corners, 4), (keys[corners, None] + shifts).ravel(), tolerances)
    blocks = polygons(places, rings, hair)
    # A hair of a block at the rim would stick out, so those count only where they cover something new.
    wide, edges = np.diff(rings.starts) > 2, np.searchsorted(owners, np.arange(len(tolerances) + 1)).tolist()
    thin = np.empty(len(wide), object)
    ends = rings.corners[np.column_stack([rings.starts[:-1], rings.starts[1:] - 1])[~wide]]
    thin[~wide] = shapely.multipoints(places[:2, ends].transpose(1, 2, 0))
    shapes = np.empty(len(tolerances), object)
    for group, own in enumerate(map(slice, edges, edges[1:], strict=False)):
        shapes[group] = _union(blocks[own], thin[own], wide[own])
    parts, owners = shapely.get_parts(shapes, return_index=True)
    return np.asarray(shapely.multipolygons(parts, indices=owners))


def _union(blocks: np.ndarray, thin: np.ndarray, wide: np.ndarray) -> Any:
    import shapely

    body = shapely.union_all(blocks[wide])
    shapely.prepare(body)
    strays = blocks[~wide][~shapely.covers(body, thin[~wide])]
    return shapely.union_all([body, *strays]) if len(strays) else body


def _rings_by_key(
    points: np.ndarray, positions: np.ndarray, keys: np.ndarray, tolerances: np.ndarray
) -> tuple[Rings, np.ndarray]:
    """The ring of the points with each key, and its group."""
    order = np.argsort(keys)
    positions, keys = positions[order], keys[order]
    starts = group_starts(keys)
    owners = keys[starts[:-1]] >> 2 * _KEY_BITS
    rings = convex_rings(points[:2].take(positions, axis=1), starts, tolerances[owners])
    return rings._replace(corners=positions[rings.corners]), owners
