"""Resamples: the whole cloud is changed a little and clustered again, seam merge included."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clusterlib.algorithms.resampling import Resample
from clusterlib.analysis.contingency import Contingency, best_overlaps, rand_indices
from clusterlib.errors import StoreError, TooFewPointsError
from clusterlib.pipeline.evaluate import Scores
from clusterlib.pipeline.labelled import LabelledTile, labelled_tiles
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.neighbours import point_spacing
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.workers import Workers

# In standard deviations of a cluster's size in a subset, so that chance does not take it past a limit.
_SIZE_SLACK = 3


class Plan(NamedTuple):
    kind: str
    resample: Resample


class Outcome(NamedTuple):
    kind: str
    ari: float | None
    overlaps: np.ndarray  # for each cluster ID
    reason: str | None = None


def plan_resamples(run: Run, workers: Workers, tiling: Tiling, labels: Labels) -> list[Plan]:
    settings = run.settings
    kinds = settings.resample_kinds or run.method.resample_kinds
    chosen = [kinds[number % len(kinds)] for number in range(settings.stability if labels.clusters else 0)]
    shift = 0.0
    if "noise" in chosen:
        distance = settings.resample_noise * (run.method.neighbour_distance or point_spacing(run, workers, tiling))
        dimensions = len(tiling.catalog.axes)
        shift = distance / (dimensions if tiling.space.is_manhattan else dimensions**0.5)
    changes: dict[str, Any] = {
        "subset": {"fraction": settings.resample_fraction},
        "noise": {"shift": shift},
        "start": {},
    }
    seeds = np.random.SeedSequence(settings.seed).generate_state(len(chosen)).tolist()
    return [Plan(kind, Resample(seed, **changes[kind])) for kind, seed in zip(chosen, seeds, strict=True)]


def recluster(run: Run, workers: Workers, tiling: Tiling, labels: Labels, plan: Plan) -> Outcome:
    resample, settings, labels = plan.resample, run.settings, labels.thinned or labels
    changes: dict[str, Any] = {"seed": resample.seed, "start": None} if plan.kind == "start" else {}
    # A subset must not look unstable merely because it is thinner.
    changes["min_samples"] = resample.thinned(settings.min_samples)
    for name, deviations in (("min_cluster_size", -_SIZE_SLACK), ("max_cluster_size", _SIZE_SLACK)):
        if count := getattr(settings, name):
            changes[name] = resample.thinned(count, deviations)
    variant = run.variant(changes | run.method.settings_for(resample))
    changed = tiling.resampled(resample)
    try:
        again = variant.method.merge(workers, changed, variant.method.cluster(workers, changed))
    except TooFewPointsError as error:
        return Outcome(plan.kind, None, np.full(labels.id_count, np.nan), str(error))
    base = {tile.number: tile for tile in labelled_tiles(run, tiling, labels)}
    jobs = [base[tile.number].job(_compare, tile, resample) for tile in labelled_tiles(variant, changed, again)]
    table = Contingency.merged(workers.run("Comparing", jobs))
    if len(table.counts) == 0:
        return Outcome(plan.kind, None, np.full(labels.id_count, np.nan), "The subset is empty.")
    overlaps = best_overlaps(table, labels.id_count)
    if labels.clusters == 1 and not labels.noise_points:
        return Outcome(plan.kind, None, overlaps, "All points are in one cluster; see its stability in the table.")
    return Outcome(plan.kind, rand_indices(table, noise_apart=True)[1], overlaps)


def summarise_stability(run: Run, labels: Labels, outcomes: Sequence[Outcome]) -> Scores:
    scores = Scores()
    overlaps = np.array([outcome.overlaps for outcome in outcomes]).reshape(len(outcomes), labels.id_count)
    with np.errstate(invalid="ignore"):
        scores.columns["stability"] = np.nansum(overlaps, axis=0) / np.isfinite(overlaps).sum(axis=0)
    if values := [outcome.ari for outcome in outcomes if outcome.ari is not None]:
        scores.figures |= {"mean_ari": float(np.mean(values)), "lowest_ari": min(values)}
    else:
        unasked = "There are no clusters." if run.settings.stability else "No resample was asked for."
        scores.undefined(outcomes[0].reason or unasked if outcomes else unasked, "mean_ari")
    scores.figures["resamples"] = [
        {"kind": outcome.kind, "ari": outcome.ari} | ({"ari_reason": outcome.reason} if outcome.reason else {})
        for outcome in outcomes
    ]
    return scores


def _compare(base: LabelledTile, again: LabelledTile, resample: Resample) -> Contingency:
    (rows, ids), (new_rows, new_ids) = base.ids(), again.ids()
    kept = resample.keeps(rows) if resample.fraction < 1 else slice(None)
    if not np.array_equal(rows[kept], new_rows):
        raise StoreError(
            f"The resample of tile {base.number} has other points than it. Delete the store and run again."
        )
    return Contingency.of(ids[kept], new_ids)
