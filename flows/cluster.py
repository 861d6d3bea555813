"""The main flow."""

from pathlib import Path
from typing import Any

from distributed.system import MEMORY_LIMIT
from prefect import flow
from prefect.task_runners import ThreadPoolTaskRunner

from clusterlib.flows.connect import connect
from clusterlib.flows.watched import watched
from clusterlib.pipeline.memory import check_table_fits
from clusterlib.pipeline.publish import Assessment
from clusterlib.pipeline.run import Run
from clusterlib.settings import Settings
from clusterlib.tasks import clustering, deliverables, preparation, report, stages
from clusterlib.tasks.arrivals import inspect_when_whole
from clusterlib.tasks.assessment import MOST_CONCURRENT_TASKS, assess
from clusterlib.tasks.monitoring import show_results
from clusterlib.tasks.progress import announce

_THREADS: Any = ThreadPoolTaskRunner(MOST_CONCURRENT_TASKS)


@watched
@flow(name="pointquilt", persist_result=False, task_runner=_THREADS)
def cluster_cloud(inputs: list[str | Path] | str | Path, output: str | Path, settings: Settings) -> dict[str, Any]:
    """Cluster point files as one cloud, and return the summary.

    Args:
        inputs: Files, folders, globs or URLs.
        output: The folder for the results: new, empty, or that of an earlier run.
        settings: The options of `pointquilt run`, as `Settings` or a dictionary.
    """
    run = inspect_when_whole(inputs, output, settings)
    with run.output.claimed(run.key):
        if run.is_published():
            announce("Nothing has changed since the last run")
            return run.output.summary()
        summary = stages.mending_damage(run, _cluster)
        show_results(run, summary)
        return summary


def _cluster(run: Run) -> dict[str, Any]:
    with connect(run) as workers:
        if run.store.awaits_repair():
            stages.verify_store(run, workers)
        cloud = preparation.load_cloud(run, workers)
        tiling = preparation.plan_tiles(run, workers, cloud)
        clustered = clustering.cluster_tiles(run, workers, tiling)
        labels = clustering.merge_seams(run, workers, tiling, clustered)
        if not run.settings.labels_only:
            check_table_fits(labels.clusters, MEMORY_LIMIT)
        files = clustering.write_points(run, workers, cloud, labels)
        assessment = Assessment.none()
        if not run.settings.labels_only:
            assessment = assess(run, workers, tiling, labels)
            deliverables.write_table(run, workers, cloud, tiling, labels, files, assessment)
            report.draw_views(run, workers, cloud, tiling, labels, assessment)
        return stages.publish_results(run, workers, cloud, tiling, labels, files, assessment)
