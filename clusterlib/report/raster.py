"""The top view. A pixel holds one number that describes its foremost point, so that rasters merge by their maximum."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from clusterlib.names import EXCLUDED, NOISE
from clusterlib.report.window import Window

# From the highest bits down: the layer, the height, the class and the cluster ID. An empty pixel holds zero.
_LAYER, _HEIGHT, _CLASS = 60, 40, 32
_LEVELS = 2**20 - 1
_EXCLUDED_LAYER, _DOMINANT_LAYER, _NOISE_LAYER, _CLUSTER_LAYER = 1, 2, 3, 4
_SIDES, _CORNERS = [(0, 1), (2, 1), (1, 0), (1, 2)], [(0, 0), (0, 2), (2, 0), (2, 2)]


class Marks(NamedTuple):
    """What a point or a pixel can be coloured by."""

    ids: np.ndarray
    classes: np.ndarray
    heights: np.ndarray


def pixel_keys(window: Window, marks: Marks, lots: np.ndarray, dominant: int | None) -> np.ndarray:
    """The dominant cluster is drawn behind the others, which a ceiling or a canopy would otherwise hide.

    Without relief a random point is foremost, so that overlapping clusters show as a mixture.
    """
    shares = (marks.heights - window.low[2]) / (window.high[2] - window.low[2]) if window.has_relief else lots
    layers = np.full(len(lots), _CLUSTER_LAYER, np.int8)
    for label, layer in ((EXCLUDED, _EXCLUDED_LAYER), (NOISE, _NOISE_LAYER), (dominant, _DOMINANT_LAYER)):
        if label is not None:
            layers[marks.ids == label] = layer
    keys = (np.fmin(np.fmax(shares, 0), 1) * _LEVELS).astype(np.int64)
    for field, bits in ((marks.classes, _HEIGHT - _CLASS), (marks.ids.astype(np.int64) - EXCLUDED, _CLASS)):
        keys <<= bits
        keys |= field
    keys |= layers.astype(np.int64) << _LAYER
    return keys


@dataclass(frozen=True)
class Raster:
    window: Window
    keys: np.ndarray  # (rows, columns)

    def marks(self) -> Marks:
        """Those of empty pixels mean nothing."""
        low, high = self.window.low[-1], self.window.high[-1]
        ids = self.keys.astype(np.int32) + EXCLUDED
        return Marks(ids, (self.keys >> _CLASS).astype(np.uint8), low + self._levels() * ((high - low) / _LEVELS))

    @cached_property
    def filled(self) -> Raster:
        """Empty pixels take after a neighbour, which closes the gaps of a scan and makes lone points visible."""
        keys, occupied = self.keys, np.count_nonzero(self.keys)
        rows, columns = keys.shape
        # Few points grow into discs.
        for steps in (_SIDES, _SIDES + _CORNERS, _SIDES)[: 1 + (occupied < 5000) + (occupied < 500)]:
            padded = np.pad(keys, 1)
            around = (padded[down : down + rows, right : right + columns] for down, right in steps)
            keys = np.where(keys == 0, reduce(np.maximum, around), keys)
        return replace(self, keys=keys)

    def halved(self) -> Raster:
        keys = np.pad(self.keys, [(0, side % 2) for side in self.keys.shape])
        keys = np.maximum(keys[::2], keys[1::2])
        return replace(self, keys=np.maximum(keys[:, ::2], keys[:, 1::2]))

    @cached_property
    def light(self) -> np.ndarray:
        """From 0 to 1, and 0.75 on level ground: sun from the north-west, and shade beside whatever is higher."""
        if not self.window.has_relief:
            return np.full(self.keys.shape, 0.75, np.float32)
        width, _, depth = self.window.lengths
        heights = self._levels().astype(np.float32) * np.float32(depth / _LEVELS / width * self.keys.shape[1])
        # Lone noise would cast shadows larger than itself.
        heights[(self.keys == 0) | (self.keys >> _LAYER == _NOISE_LAYER)] = np.nan
        padded, (rows, columns) = np.pad(heights, 3, constant_values=np.nan), heights.shape

        def rise(down: int, right: int) -> np.ndarray:
            steps = padded[3 + down : 3 + down + rows, 3 + right : 3 + right + columns] - heights
            steps[np.isnan(steps)] = 0
            return np.asarray(steps)

        sun = rise(1, 0) + rise(0, 1) - rise(-1, 0) - rise(0, -1)
        above = sum(np.maximum(rise(*step), 0) for step in ((-3, -3), (-2, 0), (0, -2), (1, 1)))
        return np.asarray(0.75 + 0.25 * sun / (np.abs(sun) + 2.5) - 0.5 * above / (above + 25))

    def light_at(self, points: np.ndarray) -> np.ndarray:
        """That of each point's pixel, and less the deeper the point lies below it, as walls and stems do."""
        window = self.window
        pixels = window.pixels(points)
        inside = np.flatnonzero(pixels < self.keys.size)
        light = np.full(len(pixels), 0.75)
        if window.has_relief:
            tops = (self.keys.ravel()[pixels[inside]] >> _HEIGHT & _LEVELS) / _LEVELS
            shares = (points[2, inside] - window.low[2]) / (window.high[2] - window.low[2])
            depths = np.maximum(tops - shares, 0) * window.lengths[2] / window.lengths[0] * window.shape[1]
            light[inside] = self.light.ravel()[pixels[inside]] - 0.3 * depths / (depths + 12)
        return light

    def _levels(self) -> np.ndarray:
        return self.keys >> _HEIGHT & _LEVELS
