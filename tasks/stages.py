"""One Prefect task for each stage. Prefect sees stages, and Dask sees tiles."""

import functools
import logging
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Concatenate

from prefect import task
from prefect.cache_policies import NO_CACHE

from clusterlib.errors import DamageError
from clusterlib.faults import explained
from clusterlib.pipeline import deliver, publish, repair, tidy, tiles
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.run import Run
from clusterlib.settings import Settings
from clusterlib.tasks.progress import announce
from clusterlib.units import counted
from clusterlib.workers import Workers

type Stage[**Arguments, Outcome] = Callable[Concatenate[Run, Arguments], Outcome]

# The store's records do the caching: Prefect's would not notice that a file has changed.
plain_task = functools.partial(task, cache_policy=NO_CACHE, persist_result=False)


def stage[**Arguments, Outcome](name: str) -> Callable[[Stage[Arguments, Outcome]], Stage[Arguments, Outcome]]:
    """Make a task that times itself, and announces the warnings that it adds to the run."""

    def decorate(function: Stage[Arguments, Outcome]) -> Stage[Arguments, Outcome]:
        @functools.wraps(function)
        def timed(run: Run, *arguments: Arguments.args, **named: Arguments.kwargs) -> Outcome:
            started, known = time.perf_counter(), len(run.warnings)
            with explained(f"The {name} stage in {run.output.path}"):
                outcome = function(run, *arguments, **named)
            run.timings[name] = time.perf_counter() - started
            for warning in run.warnings[known:]:
                announce(warning, logging.WARNING)
            return outcome

        return plain_task(name=name, task_run_name=name)(timed)

    return decorate


@plain_task(name="inspect", task_run_name="inspect")
def inspect_inputs(
    inputs: Iterable[str | Path] | str | Path, output: str | Path, settings: Settings, tuning: bool = False
) -> Run:
    run = Run([str(place) for place in ([inputs] if isinstance(inputs, str | Path) else inputs)], output, settings)
    survey, unit = run.survey, run.survey.frame.unit.name
    about = "" if all(source.points is not None for source in survey.sources) else "about "
    crs = f"in {survey.frame.crs_name}" if survey.frame.crs_name else f"without a CRS, so the unit is taken as {unit}"
    announce(f"{counted(len(survey.sources), 'file')} with {about}{counted(survey.points, 'point')}, {crs}")
    job = f"Tuning {settings.algorithm}" if tuning else run.method.description
    announce(f"{job}, on {','.join(survey.columns.dims)}")
    for warning in run.warnings:
        announce(warning, logging.WARNING)
    run.timings["inspect"] = time.perf_counter() - run.started
    return run


def mending_damage[Outcome](run: Run, work: Callable[[Run], Outcome]) -> Outcome:
    """Do the work, and once more if it meets damage. What is intact is not made again."""
    try:
        return work(run)
    except DamageError as damage:
        announce(f"{damage.finding}, so it is rebuilt.", logging.WARNING)
    return work(run.afresh())


@stage("verify")
def verify_store(run: Run, workers: Workers) -> None:
    if damaged := repair.withdraw_damaged(run, workers):
        announce(f"{counted(damaged, 'further part')} of the store must be rebuilt.", logging.WARNING)


@stage("publish")
def publish_results(
    run: Run,
    workers: Workers,
    cloud: Cloud,
    tiling: tiles.Tiling,
    labels: Labels,
    files: deliver.LabelledFiles,
    assessment: publish.Assessment,
) -> dict[str, Any]:
    summary = publish.publish(run, cloud, tiling, labels, files, assessment)
    tidy.tidy_store(run, workers)
    announce(
        f"{counted(summary['clusters'], 'cluster')}, {counted(summary['noise_points'], 'noise point')} "
        f"and {counted(summary['excluded_points'], 'excluded point')}"
    )
    return summary
