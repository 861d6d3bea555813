"""Boxes, and cuts of space into boxes that hold equal numbers of points. Points have the shape (dimensions, n)."""

from typing import NamedTuple

import numpy as np

_SAMPLE_POINTS = 1024


class Box(NamedTuple):
    """Holds `low <= point < high`, so boxes that share a side share no point. Outer sides are infinite."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def everything(cls, dimensions: int) -> Box:
        return cls(np.full(dimensions, -np.inf), np.full(dimensions, np.inf))

    def as_text(self) -> list[list[str]]:
        """For JSON, which has no infinity."""
        return [list(map(repr, side.tolist())) for side in self]

    def grown(self, width: float) -> Box:
        """This box with every side moved out by at least `width`, or in when that is negative."""
        outwards = np.copysign(np.inf, width)
        low, high = np.nextafter(self.low - width, -outwards), np.nextafter(self.high + width, outwards)
        return Box(np.where(np.isinf(self.low), self.low, low), np.where(np.isinf(self.high), self.high, high))

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which of the finite `points` are inside."""
        inside = np.ones(points.shape[1], bool)
        for values, low, high in zip(points, self.low, self.high, strict=True):
            if low > -np.inf:
                inside &= values >= low
            if high < np.inf:
                inside &= values < high
        return inside

    def meets(self, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        """Which of some closed boxes, given as two arrays of shape (boxes, dimensions), reach into this one."""
        return np.asarray(((highs >= self.low) & (lows < self.high)).all(axis=1))

    def split(self, axis: int, cut: float) -> tuple[Box, Box]:
        lower_high, upper_low = self.high.copy(), self.low.copy()
        lower_high[axis] = upper_low[axis] = cut
        return Box(self.low, lower_high), Box(upper_low, self.high)


def cut_to_size(box: Box, points: np.ndarray, most: int) -> list[tuple[Box, int]]:
    """Cut `box` until no part holds over `most` of its `points`, other than identical ones, which no cut can part.

    Returns each part with its exact count, neighbours close together in the list.
    """
    done = []
    pending = [(box, points)]
    while pending:
        box, points = pending.pop()
        count = points.shape[1]
        wanted = -(-count // most)
        cut = _choose_cut(points, count * (wanted // 2) // wanted) if wanted > 1 else None
        if cut is None:
            done.append((box, count))
            continue
        lower, upper = box.split(*cut)
        below = points[cut[0]] < cut[1]
        if wanted == 2 and max(counts := (np.count_nonzero(below), np.count_nonzero(~below))) <= most:
            done += [(lower, int(counts[0])), (upper, int(counts[1]))]
        else:
            pending += [(upper, points.compress(~below, axis=1)), (lower, points.compress(below, axis=1))]
    return done


def _choose_cut(points: np.ndarray, rank: int) -> tuple[int, float] | None:
    """The (axis, value) that leaves nearest to `rank` points below it and some on each side."""
    for axis in widest_axes(points):
        values = points[axis]
        cut = np.partition(values, rank)[rank]
        below, up_to = np.count_nonzero(values < cut), np.count_nonzero(values <= cut)
        if up_to < len(values) and (below == 0 or up_to - rank < rank - below):
            return int(axis), float(values[values > cut].min())
        if below:
            return int(axis), float(cut)
    return None


def widest_axes(points: np.ndarray) -> np.ndarray:
    """The axes from widest to thinnest, by a measure that a few stray points cannot sway."""
    sample = np.sort(points[:, :: points.shape[1] // _SAMPLE_POINTS + 1], axis=1)
    tail = sample.shape[1] // 20
    return np.argsort(sample[:, tail] / 2 - sample[:, -1 - tail] / 2, kind="stable")


def compact_order(points: np.ndarray, block: int) -> np.ndarray:
    """An order of the finite `points` in which each stretch of `block` of them is compact in space."""
    order = np.arange(points.shape[1])
    pending = [order]
    while pending:
        members = pending.pop()
        blocks = -(-len(members) // block)
        if blocks > 1:
            axis = widest_axes(points[:, members[:: len(members) // _SAMPLE_POINTS + 1]])[0]
            middle = blocks // 2 * block
            members[:] = members[np.argpartition(points[axis].take(members), middle)]
            pending += [members[:middle], members[middle:]]
    return order
