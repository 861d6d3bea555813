"""Points that two tiles have both labelled, which tie their local labels together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class SeamPoints(NamedTuple):
    """Labelled points near a tile's surface, inside or outside."""

    rows: np.ndarray
    labels: np.ndarray
    owned: np.ndarray


class SeamIndex:
    """The labels of the seam points that some tiles own, by row. Offsets put all tiles' labels in one sequence."""

    def __init__(self, seams: Sequence[SeamPoints], offsets: Sequence[int]) -> None:
        rows = np.concatenate([*(seam.rows[seam.owned] for seam in seams), [np.iinfo(np.int64).max]])
        labels = [seam.labels[seam.owned] + np.int64(offset) for seam, offset in zip(seams, offsets, strict=True)]
        order = np.argsort(rows)
        self._rows, self._labels = rows[order], np.concatenate([*labels, [-1]])[order]

    def links(self, seam: SeamPoints, offset: int) -> np.ndarray:
        """Rows of (owner's label, this tile's label, points) for the points in one tile's halo."""
        rows, labels = seam.rows[~seam.owned], seam.labels[~seam.owned]
        places = np.searchsorted(self._rows, rows)
        known = self._rows[places] == rows
        width = int(labels.max(initial=0)) + 1
        pairs, counts = np.unique(self._labels[places[known]] * width + labels[known], return_counts=True)
        return np.column_stack([pairs // width, pairs % width + offset, counts])
