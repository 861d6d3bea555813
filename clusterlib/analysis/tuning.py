"""Choices of eps and k, from the k-distance curve and from sweeps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Trial = dict[str, Any]

# A clustering beyond either of these tells the user nothing, however stable it is.
_MOST_NOISE = 0.5
_LARGEST_SHARE = 0.97
_GROUND_HINT = "If that is the ground, leave it out with --ground auto --exclude-classes 2."


def estimate_eps(distances: np.ndarray) -> float:
    """The knee of the sorted k-distances, where points in clusters give way to stray ones, with a margin."""
    curve = np.sort(distances[distances > 0])
    curve = curve[: max(int(0.99 * len(curve)), 1)]
    knee = curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]
    return rounded(1.1 * max(float(knee), float(np.median(curve))))


def eps_candidates(distances: np.ndarray, count: int) -> list[float]:
    """From where half the points are core, up to well past where nearly all are."""
    low, high = np.quantile(distances[distances > 0], [0.5, 0.98])
    return sorted({rounded(eps) for eps in np.geomspace(low, max(3 * high, 6 * low), count).tolist()})


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def recommend(name: str, trials: Sequence[Trial]) -> tuple[Trial | None, str]:
    """The best trial and why. Adds each one's `merit`, which is zero for a trivial clustering."""
    finest = max(trial["effective_clusters"] or 1 for trial in trials)
    for trial in trials:
        trivial = trial["clusters"] < 2 or trial["noise_share"] > _MOST_NOISE or trial["largest_share"] > _LARGEST_SHARE
        trial["merit"] = 0.0 if trivial else _merit(name, trial, finest)
    best = max(trials, key=lambda trial: trial["merit"])
    if best["merit"] <= 0:
        trivial_words = f"mostly noise, or one cluster with over {_LARGEST_SHARE:.0%} of the clustered points"
        return (
            None,
            f"Every {name} tried gives {trivial_words}, or nothing that survives resampling. Try other --values.",
        )
    reason = f"{name} {best[name]:g} gives {best['clusters']:,} clusters"
    if name == "k":
        reason += (
            f", with the best product of silhouette ({best['silhouette']:.2f}) and agreement with resamples "
            f"(ARI {best['mean_ari'] or 0:.2f})."
        )
    else:
        reason += (
            f" and {best['noise_share']:.1%} noise: the best balance of little noise, clusters that survive resampling "
            f"(stability {best['stability']:.2f}) and objects kept apart."
        )
        if best["largest_share"] > 0.5:
            reason += f" One cluster holds {best['largest_share']:.0%} of the clustered points. {_GROUND_HINT}"
    if len(trials) > 2 and best is trials[-1]:
        reason += " It is the largest value tried, so try larger ones with --values."
    return best, reason


def _merit(name: str, trial: Trial, finest: float) -> float:
    if name == "k":
        return float(max(trial["silhouette"], 1e-3) * max(trial["mean_ari"] or 0, 1e-3))
    # Fusing objects makes a clustering steadier, so losing clusters has a small price.
    return float(trial["stability"] * (1 - trial["noise_share"]) * (trial["effective_clusters"] / finest) ** 0.1)
