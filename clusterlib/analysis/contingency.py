"""Agreement of two labellings, from the sparse table of how many points have each pair of labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A cluster holds a real part of an object from this share of it up.
_REAL_PART = 0.1


class Contingency(NamedTuple):
    """One entry for each pair that occurs. Negative labels are no cluster or object, but are labels."""

    ours: np.ndarray
    theirs: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, ours: np.ndarray, theirs: np.ndarray) -> Contingency:
        """From two integer labels for each point."""
        if len(ours) == 0:
            return cls(*np.empty((3, 0), np.int64))
        values = np.arange(0)
        if int(theirs.max()) - int(theirs.min()) >= 2**31:
            values, theirs = np.unique(theirs, return_inverse=True)
        lowest = int(theirs.min())
        pairs, counts = np.unique(ours.astype(np.int64) << 31 | theirs.astype(np.int64) - lowest, return_counts=True)
        theirs = (pairs & (2**31 - 1)) + lowest
        return cls(pairs >> 31, values[theirs] if len(values) else theirs, counts)

    @classmethod
    def merged(cls, parts: Sequence[Contingency]) -> Contingency:
        ours, theirs, counts = np.concatenate([np.empty((3, 0), np.int64), *parts], axis=1)
        order = np.lexsort((theirs, ours))
        ours, theirs = ours[order], theirs[order]
        starts = np.flatnonzero(np.diff(ours, prepend=ours[:1] - 1) | np.diff(theirs, prepend=0))
        return cls(ours[starts], theirs[starts], np.add.reduceat(counts[order], starts))

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each entry, all the points with our label, and all with theirs."""
        ours, theirs = (_sizes(labels, self.counts) for labels in (self.ours, self.theirs))
        return ours[0][ours[1]], theirs[0][theirs[1]]

    def overlaps(self) -> np.ndarray:
        """Each entry's intersection over union."""
        ours, theirs = self.totals()
        return np.asarray(self.counts / (ours + theirs - self.counts))


def rand_indices(table: Contingency, noise_apart: bool = False) -> tuple[float, float]:
    """The Rand index and the adjusted one, in Python's integers: pairs of billions of points overflow 64 bits.

    With `noise_apart`, each point with a negative label is on its own.
    """
    in_ours, in_theirs = ((labels >= 0) | (not noise_apart) for labels in table[:2])
    both, pairs = _pairs(table.counts[in_ours & in_theirs]), _pairs(table.counts.sum(keepdims=True))
    ours = _pairs(_sizes(table.ours[in_ours], table.counts[in_ours])[0])
    theirs = _pairs(_sizes(table.theirs[in_theirs], table.counts[in_theirs])[0])
    if ours == theirs == both:
        return 1.0, 1.0
    adjusted = 2 * (both * pairs - ours * theirs) / ((ours + theirs) * pairs - 2 * ours * theirs)
    return (pairs + 2 * both - ours - theirs) / pairs, adjusted


def normalised_mutual_information(table: Contingency) -> float:
    """Over the arithmetic mean of the two entropies."""
    shares = [
        sizes / table.counts.sum() for sizes in (*(_sizes(side, table.counts)[0] for side in table[:2]), table.counts)
    ]
    ours, theirs, joint = (float(-(share * np.log(share)).sum()) for share in shares)
    return 1.0 if ours + theirs == 0 else max(2 * (ours + theirs - joint) / (ours + theirs), 0.0)


def instance_scores(table: Contingency) -> dict[str, float | int | None]:
    """Clusters against reference objects, matched at an intersection over union of 0.5 or more."""
    real = (table.ours >= 0) & (table.theirs >= 0)
    clusters, objects = (len(np.unique(labels[labels >= 0])) for labels in table[:2])
    matches = real & (table.overlaps() >= 0.5)
    matched = min(len(np.unique(labels[matches])) for labels in table[:2])
    shares = table.counts / table.totals()[1]
    parts = np.unique(table.theirs[real & (shares >= _REAL_PART)], return_counts=True)[1]
    swallowed = np.unique(table.ours[real & (shares > 0.5)], return_counts=True)[1]
    return {
        "instance_precision": matched / clusters if clusters else None,
        "instance_recall": matched / objects if objects else None,
        "instance_f1": 2 * matched / (clusters + objects) if clusters + objects else None,
        "reference_objects": objects,
        "matched_objects": matched,
        "split_objects": int(np.count_nonzero(parts > 1)),
        "fused_objects": int(swallowed[swallowed > 1].sum()),
    }


def dominant_classes(table: Contingency, count: int) -> dict[str, np.ndarray]:
    """For each of `count` clusters its commonest reference label, that one's share, and its share over the cloud's."""
    ours, theirs = table.totals()
    order = np.lexsort((table.theirs, -table.counts, table.ours))
    best = order[np.unique(table.ours[order], return_index=True)[1]]
    best = best[table.ours[best] >= 0]
    columns = np.full((3, count), np.nan)
    purity = table.counts[best] / ours[best]
    columns[:, table.ours[best]] = table.theirs[best], purity, purity * table.counts.sum() / theirs[best]
    return dict(zip(("reference", "purity", "enrichment"), columns, strict=True))


def best_overlaps(table: Contingency, count: int) -> np.ndarray:
    """Each of our clusters' best Jaccard index with one of theirs, or NaN if it has no point in the table."""
    best, clustered = np.full(count, np.nan), table.ours >= 0
    np.fmax.at(best, table.ours[clustered], np.where(table.theirs >= 0, table.overlaps(), 0)[clustered])
    return best


def _sizes(labels: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, places = np.unique(labels, return_inverse=True)
    sizes = np.zeros(len(distinct), np.int64)
    np.add.at(sizes, places, counts)
    return sizes, places


def _pairs(sizes: np.ndarray) -> int:
    distinct, repeats = np.unique(sizes, return_counts=True)
    return sum(size * (size - 1) // 2 * times for size, times in zip(distinct.tolist(), repeats.tolist(), strict=True))
