"""Merging of components: down to the best BIC within a tile, and across seams."""

from dataclasses import replace

import numpy as np

from clusterlib.algorithms.mixture.models import Covariance, Mixture, fit_points
from clusterlib.algorithms.mixture.starts import try_mixture

# Two tiles' views of one Gaussian are near 0. At 1, the means of equal round ones are 2.8 deviations apart.
_MOST_BHATTACHARYYA = 1.0
_LEAST_SHARED = 0.5
_NEIGHBOURS = 8
_WORSE_STEPS_TRIED = 2
# In nats for each point. Below it, two components are one Gaussian, however many points tell them apart.
_SAME_SHAPE = 0.03
_PROBES = 256


def fit_by_bic(points: np.ndarray, most: int, kind: Covariance, regularisation: float, seed: int) -> Mixture:
    """Start with `most` components and merge the cheapest pairs, refitting each time. Returns the lowest BIC seen.

    Going down finds what going up misses: splitting one of many blobs in two gains almost nothing.
    """
    dimensions, count = points.shape
    fewest_points = 2 * (dimensions + 1)
    mixture, score = try_mixture(points, max(min(most, count // (2 * fewest_points)), 1), [seed], kind, regularisation)
    best, lowest, worse_steps = mixture, np.inf, 0
    while worse_steps <= _WORSE_STEPS_TRIED:
        # A component of a few points can be made as likely as one pleases.
        too_small = (mixture.weights * count < fewest_points) & (len(mixture.means) > 1)
        if not too_small.any():
            bic = mixture.bic(score, count)
            best, lowest, worse_steps = (mixture, bic, 0) if bic < lowest else (best, lowest, worse_steps + 1)
        if len(mixture.means) == 1:
            break
        pairs = _neighbours(mixture)
        losses = count * _loss_if_apart(mixture, pairs)
        wanted = too_small[pairs].any(axis=1) | (losses < _price_of_a_component(mixture, count))
        order = np.argsort(losses, kind="stable")
        chosen = _disjoint(pairs[order[wanted[order]]] if wanted.any() else pairs[order[:1]])
        if not too_small.any():
            chosen = chosen[: max(len(mixture.means) // 6, 1)]
        mixture, progress = fit_points(_merge_pairs(mixture, chosen), points, 2e-4, 30)
        score = progress.score
    return best


def merge_views(views: Mixture, tiles: np.ndarray, owned: np.ndarray, links: np.ndarray) -> Mixture:
    """One mixture from the components of all tiles, whose weights count points, `owned` of them in their own `tiles`.

    `links` has rows of (component, component of another tile, points that both hold).
    """
    groups = _join_views(views, tiles, *_shares(links, tiles))
    seen, mass = np.zeros(groups.max() + 1), np.bincount(groups, owned)
    np.maximum.at(seen, groups, views.weights)
    # A component that lies mostly in a halo, and matches nothing, is the neighbour's to describe.
    kept = mass >= _LEAST_SHARED * seen
    by_tile = np.lexsort((owned, tiles))
    kept[groups[by_tile[np.diff(tiles[by_tile], append=-1) != 0]]] = True
    merged = merge_groups(replace(views, weights=owned + 1e-3), groups).take(np.flatnonzero(kept))
    return replace(merged, weights=merged.weights / merged.weights.sum()).constrained()


def _shares(links: np.ndarray, tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each linked pair, and the lesser part that its shared points are of either one's points in the other's tile."""
    both_ways = np.concatenate([links[:, :2], links[:, 1::-1]])
    pairs, places = np.unique(both_ways, axis=0, return_inverse=True)
    shared = np.bincount(places, np.tile(links[:, 2], 2))
    sides = np.unique(np.column_stack([pairs[:, 0], tiles[pairs[:, 1]]]), axis=0, return_inverse=True)[1]
    shares = shared / np.bincount(sides, shared)[sides]
    mutual = np.minimum(shares, shares[np.lexsort(pairs.T)])
    once = pairs[:, 0] < pairs[:, 1]
    return pairs[once], mutual[once]


def _join_views(views: Mixture, tiles: np.ndarray, pairs: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Group the components that are different tiles' views of one. Returns each one's group.

    Two are joined if each gives most of the points that both tiles see to the other, and their moments are close.
    Nothing chains: a group holds at most one component of a tile, and all of its members are close to each other.
    """
    pairs = pairs[shares > _LEAST_SHARED]
    groups = np.arange(len(tiles))
    members = {component: [component] for component in groups.tolist()}
    for first, second in pairs[np.argsort(bhattacharyya(views, pairs), kind="stable")].tolist():
        kept, joining = members[groups[first]], members[groups[second]]
        across = np.array([(one, other) for one in kept for other in joining])
        if (tiles[across[:, 0]] != tiles[across[:, 1]]).all() and bhattacharyya(
            views, across
        ).max() < _MOST_BHATTACHARYYA:
            kept += members.pop(groups[second])
            groups[joining] = groups[first]
    return np.unique(groups, return_inverse=True)[1]


def absorb_duplicates(mixture: Mixture, points: float) -> Mixture:
    """Merge neighbours that together are one Gaussian, as far as `points` can tell.

    A Gaussian that reaches beyond a halo is seen cut off, and BIC then spends several components on it.
    """
    from scipy.special import ndtri
    from scipy.stats import qmc

    dimensions = mixture.means.shape[1]
    probes = ndtri(qmc.Sobol(dimensions, seed=0).random(_PROBES // 2))
    probes = np.vstack([probes, -probes])
    probes = probes @ np.linalg.inv(np.linalg.cholesky(probes.T @ probes / _PROBES)).T
    while len(mixture.means) > 1:
        pairs = _neighbours(mixture)
        mass = mixture.weights[pairs].sum(axis=1)
        allowed = np.maximum(_price_of_a_component(mixture, points) / (points * mass), _SAME_SHAPE)
        # Overlap only adds to this bound, so most pairs need no probes.
        possible = _loss_if_apart(mixture, pairs) / mass < allowed
        pairs, allowed = pairs[possible], allowed[possible]
        excess = np.array([_divergence(mixture.take(pair), probes) for pair in pairs]) / allowed
        order = np.argsort(excess, kind="stable")
        if not (excess < 1).any():
            break
        mixture = _merge_pairs(mixture, _disjoint(pairs[order[excess[order] < 1]]))
    return mixture


def merge_groups(mixture: Mixture, groups: np.ndarray) -> Mixture:
    """One component for each group, with its members' joint weight, mean and covariance."""
    weights = np.bincount(groups, mixture.weights)
    shares = mixture.weights / weights[groups]
    means = mixture.means[np.unique(groups, return_index=True)[1]]
    np.add.at(means, groups, shares[:, None] * (mixture.means - means[groups]))
    steps = mixture.means - means[groups]
    covariances = np.zeros((len(weights), *mixture.covariances.shape[1:]))
    np.add.at(covariances, groups, shares[:, None, None] * (mixture.covariances + steps[:, :, None] * steps[:, None]))
    return replace(mixture, weights=weights, means=means, covariances=covariances)


def bhattacharyya(mixture: Mixture, pairs: np.ndarray) -> np.ndarray:
    middle = mixture.covariances[pairs].mean(axis=1)
    steps = mixture.means[pairs[:, 0]] - mixture.means[pairs[:, 1]]
    separation = (steps * np.linalg.solve(middle, steps[:, :, None])[:, :, 0]).sum(axis=1)
    return np.asarray(separation / 8 + (_log_volume(middle) - _log_volume(mixture.covariances[pairs]).mean(axis=1)))


def _log_volume(covariances: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.slogdet(covariances)[1] / 2)


def _price_of_a_component(mixture: Mixture, points: float) -> float:
    """In log-likelihood, by BIC."""
    return float((mixture.free_parameters + 1) / len(mixture.means) * np.log(max(points, 2)) / 2)


def _neighbours(mixture: Mixture) -> np.ndarray:
    from scipy.spatial import KDTree

    count = len(mixture.means)
    nearest = KDTree(mixture.means).query(mixture.means, min(_NEIGHBOURS + 1, count))[1]
    pairs = np.sort(np.column_stack([np.repeat(np.arange(count), nearest.shape[1]), nearest.ravel()]), axis=1)
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)


def _loss_if_apart(mixture: Mixture, pairs: np.ndarray) -> np.ndarray:
    """The mean log-likelihood that merging each pair would lose if its two components did not overlap."""
    merged = merge_groups(mixture.take(pairs.ravel()), np.repeat(np.arange(len(pairs)), 2))
    if mixture.kind != "tied":
        merged = merged.constrained()
    own = mixture.weights * (np.log(mixture.weights) - _log_volume(mixture.covariances))
    return np.asarray(
        own[pairs].sum(axis=1) - merged.weights * (np.log(merged.weights) - _log_volume(merged.covariances))
    )


def _divergence(pair: Mixture, probes: np.ndarray) -> float:
    """Kullback-Leibler, from two components to their merger, by standard normal `probes`."""
    points = np.hstack(pair.means[:, :, None] + np.linalg.cholesky(pair.covariances) @ probes.T)
    merged = merge_groups(pair, np.zeros(2, int)).constrained()
    gains = np.logaddexp(*pair.log_densities(points)) - merged.log_densities(points)[0]
    return float(np.average(gains.reshape(2, -1).mean(axis=1), weights=pair.weights))


def _disjoint(pairs: np.ndarray) -> np.ndarray:
    """In the order given, the pairs that share no component with one already taken."""
    taken = []
    used: set[int] = set()
    for pair in pairs.tolist():
        if used.isdisjoint(pair):
            taken.append(pair)
            used.update(pair)
    return np.array(taken)


def _merge_pairs(mixture: Mixture, pairs: np.ndarray) -> Mixture:
    groups = np.arange(len(mixture.means))
    groups[pairs[:, 1]] = pairs[:, 0]
    groups = np.unique(groups, return_inverse=True)[1]
    return merge_groups(mixture, groups).constrained()
