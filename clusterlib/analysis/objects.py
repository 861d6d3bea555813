"""The shapes of clusters.

Given its centroid, a cluster's shape follows from its scatter and from a few of its points: the vertices of its hull,
and the one nearest the centroid. Both merge, so a cluster may be larger than memory.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clusterlib.analysis.table import Summaries, order_by_cluster
from clusterlib.geometry import footprints
from clusterlib.geometry.groups import group_starts
from clusterlib.geometry.hulls import convex_hulls
from clusterlib.geometry.rings import convex_rings, smallest_rectangles
from clusterlib.geometry.spread import Axes, nearest_to, principal_axes

FOOTPRINT = "footprint"
_ROUNDING = 16 * np.finfo(float).eps


class Members(NamedTuple):
    """Points of clusters, each cluster's together."""

    ids: np.ndarray
    measured: np.ndarray  # (3, n), in true lengths
    own: np.ndarray  # (3, n), as the files hold them; the same array if that is the same
    rows: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray, measured: np.ndarray, own: np.ndarray, rows: np.ndarray) -> Members:
        """Those that are in a cluster and have a place."""
        placed = np.where(np.isfinite(measured).all(axis=0), ids, -1)
        return cls(ids, measured, own, rows).take(order_by_cluster(placed))

    @classmethod
    def joined(cls, parts: Sequence[Members]) -> Members:
        return cls.of(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    @property
    def starts(self) -> np.ndarray:
        return group_starts(self.ids)

    def take(self, places: np.ndarray) -> Members:
        measured = self.measured.take(places, axis=1)
        own = measured if self.own is self.measured else self.own.take(places, axis=1)
        return Members(self.ids[places], measured, own, self.rows[places])


class Drawing(NamedTuple):
    """How footprints are drawn."""

    concave: bool
    detail: float | None  # the size of a concave one's cells
    hair: float  # in the files' coordinates
    measure: Callable[[np.ndarray], np.ndarray]  # X and Y, of shape (2, n), from the files' to true lengths
    unmeasure: Callable[[np.ndarray], np.ndarray]


def rounding(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """For each cluster, the length below which a difference is only that of floating point."""
    return _ROUNDING * (np.maximum(-lows, highs) + 1000 * (highs - lows)).max(axis=0)


def essential(members: Members, whole: Summaries, drawing: Drawing) -> Members:
    """Of some points of each cluster in `whole`, those that `describe` may need."""
    points, starts, tolerances = members.measured, members.starts, rounding(whole.lows, whole.highs)
    kept = convex_hulls(points, starts).is_vertex
    kept[nearest_to(points, starts, whole.means, members.rows, tolerances)] = True
    if drawing.concave:
        kept[footprints.cell_corners(points, _cell_keys(members, whole, drawing), tolerances)] = True
    return members.take(np.flatnonzero(kept))


def describe(members: Members, whole: Summaries, scatter: np.ndarray, drawing: Drawing) -> dict[str, np.ndarray]:
    """Columns for the clusters in `whole`, with the `FOOTPRINT` as WKB."""
    import shapely

    starts, tolerances = members.starts, rounding(whole.lows, whole.highs)
    nearest = nearest_to(members.measured, starts, whole.means, members.rows, tolerances)
    hulls = convex_hulls(members.measured, starts)
    hull = members.take(np.flatnonzero(hulls.is_vertex))
    axes = principal_axes(hull.measured, hull.starts, scatter / whole.counts[:, None, None], tolerances)
    rings = convex_rings(hull.measured, hull.starts, tolerances)
    boxes = smallest_rectangles(hull.measured, rings)
    if drawing.concave:
        keys = _cell_keys(members, whole, drawing)
        shapes = footprints.concave_polygons(members.measured, members.own, keys, tolerances, drawing.hair)
        areas = shapely.area(shapely.transform(shapes, lambda places: drawing.measure(places.T).T))
        areas = np.minimum(areas, boxes.ring_areas)
    else:
        shapes, areas = footprints.polygons(hull.own, rings, drawing.hair), boxes.ring_areas
    return {
        "cluster_id": whole.clusters,
        **_vector("representative", members.own[:, nearest]),
        "representative_row": members.rows[nearest],
        "height": whole.highs[2] - whole.lows[2],
        "footprint_area": areas,
        "hull_volume": np.where(axes.extents[2] > 0, hulls.volumes, 0),
        **_vector("box", drawing.unmeasure(np.array([boxes.x, boxes.y]))),
        "box_length": boxes.lengths,
        "box_width": boxes.widths,
        "box_azimuth": boxes.azimuths,
        **_axis_columns(axes),
        FOOTPRINT: shapely.to_wkb(shapes),
    }


def _axis_columns(axes: Axes) -> dict[str, np.ndarray]:
    has_line, has_plane = axes.extents[:2] > 0
    first, (second, normal) = np.where(has_line, axes.directions[0], np.nan), axes.directions[1:]
    second, normal = np.where(has_plane, second, np.nan), np.where(has_plane, normal, np.nan)
    large, middle, small = axes.variances
    large, tilt = np.where(large > 0, large, np.nan), np.hypot(normal[0], normal[1])
    return {
        **_vector("axis1", first),
        **_vector("axis2", second),
        **_vector("normal", normal),
        **dict(zip(("extent_1", "extent_2", "extent_3"), axes.extents, strict=True)),
        **dict(zip(("sigma_1", "sigma_2", "plane_residual"), np.sqrt(axes.variances), strict=True)),
        "dip": np.degrees(np.arctan2(tilt, normal[2])),
        "dip_direction": np.where(tilt > 0, np.degrees(np.arctan2(normal[0], normal[1])) % 360, np.nan),
        "linearity": (large - middle) / large,
        "planarity": (middle - small) / large,
        "sphericity": small / large,
    }


def _vector(prefix: str, components: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{prefix}_{name}": component for name, component in zip("xyz", components, strict=False)}


def _cell_keys(members: Members, whole: Summaries, drawing: Drawing) -> np.ndarray:
    sizes = footprints.cell_sizes(whole.counts, whole.lows, whole.highs, drawing.detail)
    return footprints.cell_keys(members.measured, members.starts, whole.lows, sizes)
