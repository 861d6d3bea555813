"""Look-up of the closed boxes that reach into a box, without a pass over all of them."""

import numpy as np

from clusterlib.tiling.boxes import Box, compact_order

_GROUP = 256


class BoxIndex:
    """Boxes in compact groups, each with its own bounds. `lows` and `highs` have the shape (boxes, dimensions)."""

    def __init__(self, lows: np.ndarray, highs: np.ndarray) -> None:
        self._lows, self._highs, self._groups = lows, highs, []
        if len(lows) > 4 * _GROUP:
            starts = np.arange(0, len(lows), _GROUP)
            order = compact_order(np.nan_to_num(lows, posinf=1e300, neginf=-1e300).T, _GROUP)
            self._groups = [(members, lows[members], highs[members]) for members in np.split(order, starts[1:])]
            # Column by column in memory, which makes the test of all groups several times as fast.
            self._lows = np.asfortranarray(np.fmin.reduceat(lows[order], starts))
            self._highs = np.asfortranarray(np.fmax.reduceat(highs[order], starts))

    def meeting(self, box: Box) -> np.ndarray:
        """Their positions, ascending."""
        met = np.flatnonzero(box.meets(self._lows, self._highs))
        if not self._groups or not len(met):
            return met
        groups = (self._groups[group] for group in met.tolist())
        return np.sort(np.concatenate([members[box.meets(lows, highs)] for members, lows, highs in groups]))
