"""The merge of local clusters across seams. It works on clusters, never on all the points.

scikit-learn numbers clusters by their lowest core row, and gives a border point to the lowest-numbered cluster among
its core neighbours. Neither rule mentions an order of visits, so both can be applied after the tiles are done.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NO_ROW = np.iinfo(np.int64).max


class Neighbourhood(NamedTuple):
    eps: float
    min_samples: int
    manhattan: bool = False


class LocalClusters(NamedTuple):
    """A tile's local labels: first its clusters, then its contests for border points."""

    first_rows: np.ndarray  # lowest owned core row of each cluster
    contests: np.ndarray  # (contests, 2) local labels, of which the one with the lower cluster number wins

    @property
    def labels(self) -> int:
        return len(self.first_rows) + len(self.contests)


def reach(eps: float) -> float:
    """The furthest that neighbours can be apart along one axis, whatever the rounding."""
    return eps * (1 + 1e-9)


def halo_width(eps: float) -> float:
    return 2 * reach(eps)


def label_offsets(tiles: Sequence[LocalClusters]) -> np.ndarray:
    """Where each tile's local labels start when all are numbered in one sequence, and then their total."""
    return np.cumsum([0, *(tile.labels for tile in tiles)])


def number_clusters(tiles: Sequence[LocalClusters], links: np.ndarray) -> np.ndarray:
    """The cluster number of every local label, in the sequence of `label_offsets`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    offsets = label_offsets(tiles)
    total = int(offsets[-1])
    first_rows = np.full(total, NO_ROW)
    contests, rivals = [], []
    for tile, start, stop in zip(tiles, offsets, offsets[1:], strict=False):
        first_rows[start : start + len(tile.first_rows)] = tile.first_rows
        contests.append(np.arange(stop - len(tile.contests), stop))
        rivals.append(tile.contests + start)

    graph = coo_array((np.ones(len(links), bool), (links[:, 0], links[:, 1])), shape=(total, total))
    count, components = connected_components(graph, directed=False)
    lowest = np.full(count, NO_ROW)
    np.minimum.at(lowest, components, first_rows)
    first_rows = lowest[components]

    # A contest can name an earlier contest, so each round settles one more rival.
    contested, (first, second) = np.concatenate(contests), np.concatenate(rivals).T
    while (first_rows[contested] != (winners := np.minimum(first_rows[first], first_rows[second]))).any():
        first_rows[contested] = winners

    # What is left without a row lies wholly in a halo's outer ring, and labels no owned point.
    numbers = np.searchsorted(np.sort(lowest), first_rows)
    return np.where(first_rows == NO_ROW, -1, numbers)
