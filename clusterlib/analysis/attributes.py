"""Which attributes carry cluster structure, by the entropy of the distances between points.

Each attribute is first flattened, so that any one without structure is uniform, whatever its unit or skew. Distances
are then binned at the quantiles of uniform data's in as many dimensions. So a set without structure has entropy 1 at
any size, and sets of different sizes compare.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import entr

SAMPLE_POINTS = 10_000
FEWEST_POINTS = 100
_PAIRS = 200_000
_BINS = 32
_MOST_SLICES = 64
_SHUFFLES = 5


class Ranking(NamedTuple):
    order: list[int]  # best first, without the constant attributes
    entropies: list[float]  # of each attribute of `order` together with those before it
    kept: int  # how many of `order` are selected
    structured: bool  # whether the selection's entropy is lower than chance gives

    @property
    def selected(self) -> list[int]:
        return sorted(self.order[: self.kept])


def select_attributes(values: np.ndarray, seed: int = 0) -> Ranking:
    """For values of shape (attributes, n), where NaN is missing. Takes about 2 MB for each attribute."""
    random = np.random.default_rng(seed)
    sample = values[:, random.choice(values.shape[1], min(values.shape[1], SAMPLE_POINTS), replace=False)]
    points = sample.shape[1]
    varying = [attribute for attribute, column in enumerate(sample) if varies(column)]
    if points < FEWEST_POINTS or not varying:
        order = varying or [0]
        return Ranking(order, [1.0] * len(order), len(order), False)
    flat = np.array([_flatten(sample[attribute], random) for attribute in varying])
    quantiles, chance = _uniform_quantiles(len(flat)), _chance_fall(points, len(flat))
    order, entropies = _eliminate(np.array([_squared_differences(column) for column in flat]), quantiles)
    kept = int(np.argmin(entropies)) + 1
    structured = min(entropies) < 1 - chance
    # One attribute with clear gaps has less entropy alone than with a weaker one that follows the same clusters.
    if kept == 1 < len(order) and _shuffled_entropy(flat[order[:2]], quantiles[1], random) > entropies[1] + 2 * chance:
        kept = 2
    return Ranking([varying[position] for position in order], entropies, kept, structured)


def varies(column: np.ndarray) -> bool:
    known = column[np.isfinite(column)]
    return bool((known != known[:1]).any())


def _eliminate(squares: np.ndarray, quantiles: np.ndarray) -> tuple[list[int], list[float]]:
    """Drop the attribute whose loss leaves the lowest entropy, down to the last: a first rise may be chance."""
    left, dropped = list(range(len(squares))), []
    entropies = [_entropy(squares.sum(axis=0), quantiles[-1])]
    while len(left) > 1:
        total = squares[left].sum(axis=0)
        without = [_entropy(total - squares[attribute], quantiles[len(left) - 2]) for attribute in left]
        dropped.append(left.pop(int(np.argmin(without))))
        entropies.append(min(without))
    return left + dropped[::-1], entropies[::-1]


def _entropy(squared_distances: np.ndarray, edges: np.ndarray) -> float:
    below = np.searchsorted(np.sort(squared_distances), edges)
    shares = np.diff(below, prepend=0, append=len(squared_distances)) / len(squared_distances)
    return float(entr(shares).sum() / np.log(_BINS))


def _shuffled_entropy(pair: np.ndarray, edges: np.ndarray, random: np.random.Generator) -> float:
    """What two attributes would have if they were independent."""
    first = _squared_differences(pair[0])
    seconds = (_squared_differences(random.permutation(pair[1])) for _ in range(_SHUFFLES))
    return float(np.mean([_entropy(first + second, edges) for second in seconds]))


def _chance_fall(points: int, attributes: int) -> float:
    """How far below 1 the search can get on independent noise: a bound fitted to simulations."""
    return float(0.0003 + (0.6 + 0.4 * np.sqrt(attributes)) / points)


def _uniform_quantiles(most_dimensions: int) -> np.ndarray:
    """The bin edges of squared distances in the unit cube, a row for each number of dimensions from 1."""
    random = np.random.default_rng(0)
    differences = (1 - np.sqrt((np.arange(_PAIRS) + 0.5) / _PAIRS)).astype(np.float32)
    total, rows = np.zeros(_PAIRS, np.float32), []
    for _ in range(most_dimensions):
        total += random.permutation(differences) ** 2
        rows.append(np.sort(total)[np.arange(1, _BINS) * _PAIRS // _BINS])
    return np.array(rows)


def _squared_differences(column: np.ndarray) -> np.ndarray:
    """Over pairs in which every point appears equally often, which makes the histogram far steadier."""
    shifts = min((len(column) - 1) // 2, _PAIRS // len(column))
    partners = np.lib.stride_tricks.sliding_window_view(np.tile(column, 2), len(column))[1 : shifts + 1]
    return np.square(partners - column, dtype=np.float32).ravel()


def _flatten(column: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Onto [0, 1], through the best-fitting distribution with one peak. Ranks alone would close the gaps too."""
    known = np.isfinite(column)
    ordered = np.flatnonzero(known)[np.lexsort((random.random(known.sum()), column[known]))]
    levels = np.linspace(0, 1, min(int(len(ordered) ** 0.5), _MOST_SLICES) + 1)
    widths = np.maximum(np.diff(_quantiles(column[known], levels)), np.finfo(float).tiny)
    edges = np.cumsum([0, *widths / _one_peak(widths)])
    flat = np.empty(len(column))
    flat[ordered] = np.interp((np.arange(len(ordered)) + 0.5) / len(ordered), levels, edges / edges[-1])
    # Any fixed stand-in for missing values would be a cluster.
    flat[~known] = random.random(len(column) - len(ordered))
    return flat


def _quantiles(column: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """With each value spread halfway to its neighbours, so that the steps of a discrete attribute are not gaps."""
    values, counts = np.unique(column.astype(np.float64), return_counts=True)
    values = np.pad(values / np.abs(values).max(), 1, "reflect", reflect_type="odd")
    shares = np.cumsum(np.r_[0, counts]) / len(column)
    return np.asarray(np.interp(levels, shares, (values[:-1] + values[1:]) / 2))


def _one_peak(widths: np.ndarray) -> np.ndarray:
    """The likeliest widths of slices of equal count under a density that only rises and then only falls."""
    fits = [
        np.concatenate([isotonic_regression(widths[:peak], increasing=False).x, isotonic_regression(widths[peak:]).x])
        for peak in range(len(widths) + 1)
    ]
    return min(fits, key=lambda fit: float(np.log(fit).sum()))
