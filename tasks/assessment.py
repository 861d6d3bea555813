"""Evaluation and the stability resamples: Prefect tasks that run at the same time, and each fan out over Dask."""

import time

from prefect.futures import as_completed

from clusterlib.pipeline import evaluate, stability
from clusterlib.pipeline.evaluate import Scores
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.project import project
from clusterlib.pipeline.publish import Assessment
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.tasks.dask_workers import DaskWorkers
from clusterlib.tasks.progress import Meter, announce
from clusterlib.tasks.stages import plain_task, stage
from clusterlib.workers import Workers

# More at once would only hold more memory in this process.
MOST_CONCURRENT_TASKS = 6


@plain_task(name="evaluate", task_run_name="evaluate")
def evaluate_shapes(run: Run, workers: Workers, tiling: Tiling, labels: Labels) -> tuple[Scores, Scores, list[str]]:
    shapes = evaluate.score_shapes(run, workers, tiling, labels)
    return shapes, *project(run, workers, shapes.geometry)


@plain_task(name="compare", task_run_name="compare")
def compare_with_reference(run: Run, workers: Workers, tiling: Tiling, labels: Labels) -> Scores:
    return evaluate.score_against_reference(run, workers, tiling, labels)


@stage("plan resamples")
def plan_resamples(run: Run, workers: Workers, tiling: Tiling, labels: Labels) -> list[stability.Plan]:
    return stability.plan_resamples(run, workers, tiling, labels)


@plain_task(name="resample", task_run_name="resample {number}")
def resample(
    run: Run, workers: Workers, tiling: Tiling, labels: Labels, plan: stability.Plan, number: int
) -> stability.Outcome:
    return stability.recluster(run, workers, tiling, labels, plan)


def assess(run: Run, workers: DaskWorkers, tiling: Tiling, labels: Labels) -> Assessment:
    """Submit all of them, and wait."""
    shared = (run, workers.quiet(), tiling, labels)
    plans, started = plan_resamples(*shared), time.perf_counter()
    shapes = evaluate_shapes.submit(*shared)
    references = [compare_with_reference.submit(*shared)] if run.settings.reference else []
    resamples = [resample.submit(*shared, plan, number) for number, plan in enumerate(plans, 1)]
    futures: list = [shapes, *references, *resamples]
    meter = Meter("Assessing", [labels.catalog.count] * len(futures))
    for future in as_completed(futures):
        future.result()  # Only this makes a failed task fail the flow.
        meter.advance([labels.catalog.count])
    run.timings["assess"] = time.perf_counter() - started

    scores, projections, files = shapes.result()
    stable = stability.summarise_stability(run, labels, [future.result() for future in resamples])
    assessment = Assessment.of([scores, *(future.result() for future in references)], stable, projections, files)
    announce(assessment.headline())
    return assessment
