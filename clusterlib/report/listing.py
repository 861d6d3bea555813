"""Which clusters the report singles out."""

from collections.abc import Mapping

import numpy as np

Table = Mapping[str, np.ndarray]

LISTED_OF_A_KIND = 100
# With fewer clusters, one that holds much of the cloud is an ordinary result.
_FEWEST_BESIDE_DOMINANT, _DOMINANT_SHARE = 10, 1 / 3


def dominant_cluster(table: Table) -> int | None:
    """The ID of one that dwarfs the rest, as the ground or a room's shell does."""
    sizes = table["points"]
    if len(sizes) < _FEWEST_BESIDE_DOMINANT or sizes.max() < _DOMINANT_SHARE * sizes.sum():
        return None
    return int(table["cluster_id"][sizes.argmax()])


def choose_rows(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the largest clusters and of the least stable ones, each in that order. A short table is listed whole."""
    by_size = np.argsort(-table["points"], kind="stable")
    most = LISTED_OF_A_KIND if len(by_size) > 2 * LISTED_OF_A_KIND else len(by_size)
    stability = table["stability"][by_size]
    by_stability = by_size[np.argsort(stability, kind="stable")[: np.count_nonzero(~np.isnan(stability))]]
    return by_size[:most], by_stability[:most]
