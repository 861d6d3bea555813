"""The Prefect tasks of a sweep."""

from typing import Any

from clusterlib.analysis.tuning import Trial
from clusterlib.errors import InputError
from clusterlib.pipeline import space, tune
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.pipeline.tune import TUNE_FILES, Sweep
from clusterlib.settings import Settings
from clusterlib.tasks.progress import announce
from clusterlib.tasks.stages import stage
from clusterlib.units import counted
from clusterlib.workers import Workers

__all__ = ["TUNE_FILES", "for_sweep", "plan_sweep", "recommend", "run_trials"]

_RESAMPLES = 2


def for_sweep(settings: Settings) -> Settings:
    """Without the value that is swept, which a preset may well hold."""
    if settings.model or settings.start:
        raise InputError("A saved model has its number of clusters already, so there is nothing to tune. Leave it out.")
    if not settings.stability:
        raise InputError("tune judges by resamples, so stability cannot be 0. Leave it out.")
    resamples = settings.stability if "stability" in settings.model_fields_set else _RESAMPLES
    # k is swept on a sample, whose clusters are smaller than any limit was meant for.
    for_k = {} if settings.algorithm == "dbscan" else {"k": 2, "min_cluster_size": None, "max_cluster_size": None}
    return settings.model_copy(update={"eps": None, "stability": resamples, **for_k})


@stage("excerpt")
def plan_sweep(run: Run, workers: Workers, cloud: Cloud) -> tuple[Tiling, Sweep]:
    excerpt, words = tune.cut_excerpt(run, workers, space.measure(run, workers, cloud))
    sweep = tune.plan_sweep(run, workers, excerpt, words)
    values = f"{sweep.name} from {sweep.values[0]:g} to {sweep.values[-1]:g}"
    announce(f"Trying {values} on {words} ({counted(sum(excerpt.counts), 'point')})")
    return excerpt, sweep


@stage("sweep")
def run_trials(run: Run, workers: Workers, excerpt: Tiling, sweep: Sweep) -> list[Trial]:
    return tune.run_trials(run, workers, excerpt, sweep)


@stage("recommend")
def recommend(run: Run, excerpt: Tiling, sweep: Sweep, trials: list[Trial]) -> dict[str, Any]:
    return tune.conclude(run, excerpt, sweep, trials)
