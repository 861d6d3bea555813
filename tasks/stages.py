"""One Prefect task for each stage. Prefect sees stages, and Dask sees tiles."""

import functools
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE

from clusterlib.pipeline import deliver, publish, space, tiles
from clusterlib.pipeline.ingest import Cloud, ingest
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.methods import ClusteredTiles
from clusterlib.pipeline.run import Run
from clusterlib.settings import Settings
from clusterlib.tasks.progress import announce
from clusterlib.units import counted
from clusterlib.workers import Workers

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")
Stage = Callable[Concatenate[Run, Arguments], Outcome]

# The store's records do the caching: Prefect's would not notice that a file has changed.
_task = functools.partial(task, cache_policy=NO_CACHE, persist_result=False)


def _stage(name: str) -> Callable[[Stage[Arguments, Outcome]], Stage[Arguments, Outcome]]:
    """Make a task that times itself, and announces the warnings that it adds to the run."""

    def decorate(function: Stage[Arguments, Outcome]) -> Stage[Arguments, Outcome]:
        @functools.wraps(function)
        def timed(run: Run, *arguments: Arguments.args, **named: Arguments.kwargs) -> Outcome:
            started, known = time.perf_counter(), len(run.warnings)
            outcome = function(run, *arguments, **named)
            run.timings[name] = time.perf_counter() - started
            for warning in run.warnings[known:]:
                announce(warning, logging.WARNING)
            return outcome

        return _task(name=name, task_run_name=name)(timed)

    return decorate


@_task(name="inspect", task_run_name="inspect")
def inspect_inputs(inputs: Sequence[str], output: str, settings: Settings) -> Run:
    run = Run(inputs, output, settings)
    survey, unit = run.survey, run.survey.frame.unit.name
    about = "" if all(source.points is not None for source in survey.sources) else "about "
    crs = f"in {survey.frame.crs_name}" if survey.frame.crs_name else f"without a CRS, so the unit is taken as {unit}"
    announce(f"{counted(len(survey.sources), 'file')} with {about}{counted(survey.points, 'point')}, {crs}")
    announce(f"{run.method.description}, on {','.join(survey.columns.dims)}")
    for warning in run.warnings:
        announce(warning, logging.WARNING)
    run.timings["inspect"] = time.perf_counter() - run.started
    return run


@_stage("ingest")
def ingest_files(run: Run, workers: Workers) -> Cloud:
    return ingest(run, workers)


@_stage("tile")
def plan_tiles(run: Run, workers: Workers, cloud: Cloud) -> tiles.Tiling:
    tiling = tiles.plan_tiles(run, workers, space.measure(run, workers, cloud))
    announce(f"{counted(len(tiling.boxes), 'tile')} of up to {counted(max(tiling.counts), 'point')}")
    return tiling


@_stage("cluster")
def cluster_tiles(run: Run, workers: Workers, tiling: tiles.Tiling) -> ClusteredTiles:
    return run.method.cluster(workers, tiling)


@_stage("merge")
def merge_seams(run: Run, workers: Workers, tiling: tiles.Tiling, clustered: ClusteredTiles) -> Labels:
    return run.method.merge(workers, tiling, clustered)


@_stage("write")
def write_points(run: Run, workers: Workers, cloud: Cloud, labels: Labels) -> deliver.LabelledFiles:
    return deliver.write_points(run, workers, cloud, labels)


@_stage("table")
def write_table(run: Run, workers: Workers, tiling: tiles.Tiling, labels: Labels) -> list[str]:
    return deliver.write_cluster_table(run, workers, tiling, labels)


@_stage("publish")
def publish_results(
    run: Run, cloud: Cloud, tiling: tiles.Tiling, labels: Labels, files: deliver.LabelledFiles, tables: list[str]
) -> dict[str, Any]:
    summary = publish.publish(run, cloud, tiling, labels, files, tables)
    announce(
        f"{counted(summary['clusters'], 'cluster')}, {counted(summary['noise_points'], 'noise point')} "
        f"and {counted(summary['excluded_points'], 'excluded point')}"
    )
    return summary
