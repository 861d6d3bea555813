"""The part of space that the views show, and its grid of pixels."""

from typing import NamedTuple

import numpy as np

from clusterlib.prepare.frame import Frame

_FEWEST_PIXELS, _MOST_PIXELS = 160_000, 2_000_000
_POINTS_A_PIXEL = 2.5
_MOST_ASPECT = 8
_MARGIN = 0.015
# A point is a stray when it lies this many times the body's size beyond the body, which is all but the tails.
_TAIL, _REACH = 0.02, 1.5


class Window(NamedTuple):
    """Two or three axes, in the files' own values. The pixels cover the first two, from the top left."""

    names: tuple[str, ...]
    unit: str | None  # of lengths, where the axes are coordinates
    low: np.ndarray
    high: np.ndarray
    scales: np.ndarray  # the length of one step along each axis
    shape: tuple[int, int]
    wraps: bool  # longitudes run from 0 to 360, because the cloud lies across the antimeridian

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray((self.high - self.low) * self.scales)

    @property
    def has_relief(self) -> bool:
        return self.unit is not None and len(self.names) == 3

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Each point's position in the flattened grid, or the one after the last for a point outside."""
        rows, columns = self.shape
        across = (points[0] - self.low[0]) * (columns / (self.high[0] - self.low[0]))
        down = (self.high[1] - points[1]) * (rows / (self.high[1] - self.low[1]))
        inside = (across >= 0) & (across < columns) & (down >= 0) & (down < rows)
        with np.errstate(invalid="ignore"):
            pixels = down.astype(np.int64) * columns + across.astype(np.int64)
        pixels[~inside] = rows * columns
        return pixels


def choose_window(
    names: tuple[str, ...], frame: Frame | None, sample: np.ndarray, extremes: np.ndarray, count: int
) -> Window:
    """From a fair `sample` of `count` points, and further values that the window should hold unless they are strays.

    Without a `frame` the axes are attributes, and each is stretched to fill the picture.
    """
    sample = sample if sample.size else np.hstack([extremes, np.full((len(names), 1), np.nan)])
    sample = np.where(np.isfinite(sample).any(axis=1, keepdims=True), sample, 0)
    scales = coordinate_scales(frame, sample) if frame else None
    values = np.hstack([sample, extremes])
    in_degrees = scales is not None and scales[1] > 1000
    wraps = bool(in_degrees and np.nanmin(sample[0]) < -170 and np.nanmax(sample[0]) > 170)
    if wraps:
        values[0] %= 360
    low, high = _without_strays(values[:, : sample.shape[1]], values, scales)

    spans = high - low
    if scales is None:
        spans = np.where(spans > 0, spans, 1)
        scales = np.array([1.5, 1, 1])[: len(names)] / spans
    else:
        longest = (spans * scales)[:2].max() or 1
        spans = np.maximum(spans, longest / np.array([_MOST_ASPECT, _MOST_ASPECT, 1e3])[: len(names)] / scales)
    halves = np.maximum(spans * (0.5 + _MARGIN), 4 * np.spacing(np.abs(high)))
    low, high = (low + high) / 2 - halves, (low + high) / 2 + halves

    width, height = ((high - low) * scales)[:2]
    pixels = np.clip(
        count * _crowding(values[:2, : sample.shape[1]], low, high) / _POINTS_A_PIXEL, _FEWEST_PIXELS, _MOST_PIXELS
    )
    rows = round(float(np.sqrt(pixels * np.clip(height / width, 1 / _MOST_ASPECT, _MOST_ASPECT))))
    return Window(names, frame.unit.name if frame else None, low, high, scales, (rows, int(pixels / rows)), wraps)


def coordinate_scales(frame: Frame, points: np.ndarray) -> np.ndarray:
    """The length of one step of each of the files' coordinates near these points, in the frame's unit."""
    scales = np.array([1, 1, frame.z_factor])
    if frame.projection:
        x, y = np.nanquantile(points[:2], 0.5, axis=1, method="lower")
        step = 1e-4
        # Towards zero, so as to pass neither a pole nor the antimeridian.
        near = np.array([[x, x - np.copysign(step, x), x], [y, y, y - np.copysign(step, y)], [0, 0, 0]])
        measured = frame.measure(near)[:2]
        found = np.hypot(*(measured[:, 1:] - measured[:, :1])) / step
        scales[:2] = found if (found > 0).all() else 1
    return scales[: len(points)]


def _crowding(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """How much denser than the window's average most points lie, as they do near a terrestrial scanner."""
    sample = sample[:, :: sample.shape[1] // 20_000 + 1]
    sample = sample.compress(((sample > low[:2, None]) & (sample < high[:2, None])).all(axis=0), axis=1)
    side = int(np.clip(np.sqrt(sample.shape[1] / 20), 1, 32))
    cells = [1, side] @ ((sample - low[:2, None]) / (high - low)[:2, None] * side).astype(int)
    return float(np.clip(np.quantile(np.bincount(cells)[cells], 0.25) * side**2 / len(cells), 1, 12)) if side > 1 else 1


def _without_strays(sample: np.ndarray, values: np.ndarray, scales: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    ends = []
    for axis in sample:
        ordered = np.sort(axis[np.isfinite(axis)])
        tail = max(int(_TAIL * len(ordered)), len(ordered) >= 10)
        ends.append(ordered[[tail, -1 - tail]] if len(ordered) else np.zeros(2))
    low, high = np.transpose(ends)
    spans = high - low if scales is None else ((high - low) * scales).max() / scales
    reach = np.where(spans > 0, _REACH * spans, np.inf)
    near = (values >= (low - reach)[:, None]) & (values <= (high + reach)[:, None])
    return np.where(near, values, low[:, None]).min(axis=1), np.where(near, values, high[:, None]).max(axis=1)
