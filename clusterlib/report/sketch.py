"""What the views need of the points: the top view's pixels and a sample. Sketches of tiles merge, in any order."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.sampling import draws
from clusterlib.names import EXCLUDED
from clusterlib.report.raster import Marks, Raster, pixel_keys
from clusterlib.report.window import Window

OVERVIEW_POINTS = 100_000
_EXCLUDED_POINTS = 30_000
# Further points, shown when a cluster of the table is chosen: its own, and those around it.
_DETAIL_POINTS, _DETAIL_OF_ONE = 130_000, 20_000
_SURROUNDING_POINTS = 70_000
_STREAM = 701


class Plan(NamedTuple):
    window: Window
    seed: int
    dominant: int | None
    rate: float  # of the overview
    excluded_rate: float  # never higher, so that a point which is read twice is always found with its cluster
    listed: np.ndarray  # IDs
    listed_rates: np.ndarray
    zones: np.ndarray  # (n, 2, 2): low and high corners around listed clusters, the largest first

    @property
    def zone_points(self) -> int:
        return _SURROUNDING_POINTS // max(len(self.zones), 10)


def plan_sketch(
    window: Window,
    seed: int,
    dominant: int | None,
    counts: tuple[int, int],
    listed: np.ndarray,
    sizes: np.ndarray,
    boxes: np.ndarray,
) -> Plan:
    """`counts` are the points that took part and the excluded ones. `boxes` hold the listed clusters in plan."""
    taking_part, excluded = counts
    rate = (OVERVIEW_POINTS - min(excluded, _EXCLUDED_POINTS)) / max(taking_part, 1)
    caps = np.geomspace(100, _DETAIL_OF_ONE, 60)
    cap = caps[np.minimum(sizes[:, None], caps).sum(axis=0) <= _DETAIL_POINTS].max(initial=caps[0])
    boxes = boxes[np.isfinite(boxes).all(axis=(1, 2))]
    lengths = ((boxes[:, 1] - boxes[:, 0]) * window.scales[:2]).max(axis=1)
    margins = np.maximum(0.6 * lengths, 8 * window.lengths[0] / window.shape[1])[:, None] / window.scales[:2]
    zones = np.stack([boxes[:, 0] - margins, boxes[:, 1] + margins], axis=1)[np.argsort(-lengths, kind="stable")]
    return Plan(
        window, seed, dominant, rate, min(rate, _EXCLUDED_POINTS / max(excluded, 1)), listed, cap / sizes, zones
    )


class Points(NamedTuple):
    values: np.ndarray  # (axes, n)
    classes: np.ndarray
    rows: np.ndarray
    ids: np.ndarray


class Sample(NamedTuple):
    values: np.ndarray
    classes: np.ndarray
    rows: np.ndarray
    ids: np.ndarray
    lots: np.ndarray
    zones: np.ndarray  # from 1, and 0 for none
    in_overview: np.ndarray
    in_detail: np.ndarray

    def take(self, chosen: np.ndarray) -> Sample:
        return Sample(*(field[..., chosen] for field in self))

    def marks(self) -> Marks:
        return Marks(self.ids, self.classes, self.values[-1])


class Sketch(NamedTuple):
    pixels: np.ndarray  # the occupied ones
    keys: np.ndarray
    sample: Sample
    outlines: np.ndarray  # (tiles, 2, 2): the corners of each tile's points in plan
    drawn: int  # points inside the window

    def raster(self, window: Window) -> Raster:
        keys = np.zeros(window.shape, np.int64)
        keys.ravel()[self.pixels] = self.keys
        return Raster(window, keys)


def sketch(plan: Plan, reads: Iterable[tuple[Points, bool]]) -> Sketch:
    """Each read comes with whether it is all of a tile. A point may come twice: as excluded, and with its true ID."""
    window = plan.window
    outside = window.shape[0] * window.shape[1]
    keys, zone_of = np.zeros(outside + 1, np.int64), _zone_grid(plan)
    rate_of = np.zeros(plan.listed.max(initial=0) + 4, np.float32)  # The last three: other clusters, excluded, noise.
    rate_of[plan.listed] = plan.listed_rates
    samples, outlines, drawn = [], [], 0
    for (values, classes, rows, ids), is_whole in reads:
        if window.wraps:
            values[0] %= 360
        pixels, lots = window.pixels(values), draws(rows, plan.seed, _STREAM)
        np.maximum.at(keys, pixels, pixel_keys(window, Marks(ids, classes, values[-1]), lots, plan.dominant))
        inside = pixels != outside
        if is_whole and inside.any():
            drawn += int(np.count_nonzero(inside))
            placed = values[:2] if inside.all() else values[:2].compress(inside, axis=1)
            outlines.append([placed.min(axis=1), placed.max(axis=1)])

        zones = zone_of[pixels]
        # Twice a zone's share, of which the lowest lots are kept in the end.
        zone_rates = 2 * plan.zone_points / np.maximum(np.bincount(zones, minlength=1), 1)
        zone_rates[0] = 0
        in_overview = inside & (lots < plan.rate) & ((ids != EXCLUDED) | (lots < plan.excluded_rate))
        in_detail = lots < rate_of[np.minimum(ids, len(rate_of) - 3)]
        found = Sample(values, classes, rows, ids, lots, zones, in_overview, in_detail)
        samples.append(found.take(np.flatnonzero(in_overview | in_detail | (lots < zone_rates[zones]))))
    occupied = np.flatnonzero(keys[:outside]).astype(np.int32)
    return Sketch(occupied, keys[occupied], _merge_samples(plan, samples), np.reshape(outlines, (-1, 2, 2)), drawn)


def merge_sketches(plan: Plan, parts: Sequence[Sketch]) -> Sketch:
    keys = np.zeros(plan.window.shape[0] * plan.window.shape[1], np.int64)
    for part in parts:
        np.maximum.at(keys, part.pixels, part.keys)
    occupied, sample = np.flatnonzero(keys), _merge_samples(plan, [part.sample for part in parts])
    outlines = np.concatenate([part.outlines for part in parts])
    return Sketch(occupied, keys[occupied], sample, outlines, sum(part.drawn for part in parts))


def _merge_samples(plan: Plan, samples: Sequence[Sample]) -> Sample:
    sample = Sample(*(np.concatenate(field, axis=-1) for field in zip(*samples, strict=True)))
    order = np.argsort(sample.rows * 2 + (sample.ids == EXCLUDED))
    order = order[(np.diff(sample.rows[order], prepend=-1) != 0) & np.isfinite(sample.values).all(axis=0)[order]]
    order = order[np.argsort(sample.zones[order] + sample.lots[order])]
    zones = sample.zones[order]
    among_lowest = (zones > 0) & (np.arange(len(zones)) - np.searchsorted(zones, zones) < plan.zone_points)
    return sample.take(order[among_lowest | (sample.in_overview | sample.in_detail)[order]])


def _zone_grid(plan: Plan) -> np.ndarray:
    """The smallest zone over each pixel, flattened like `Window.pixels`."""
    window = plan.window
    grid = np.zeros(window.shape[0] * window.shape[1] + 1, np.uint16)
    upwards = grid[:-1].reshape(window.shape)[::-1]
    shares = np.clip((plan.zones - window.low[:2]) / (window.high - window.low)[:2], 0, 1)
    for number, ((left, bottom), (right, top)) in enumerate((shares * window.shape[::-1]).astype(int), 1):
        upwards[bottom:top, left:right] = number
    return grid
