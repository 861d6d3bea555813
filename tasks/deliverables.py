"""The stage that describes each cluster."""

from clusterlib.pipeline import publish, tiles
from clusterlib.pipeline.deliver import LabelledFiles
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.run import Run
from clusterlib.tasks.stages import stage
from clusterlib.workers import Workers


@stage("table")
def write_table(
    run: Run,
    workers: Workers,
    cloud: Cloud,
    tiling: tiles.Tiling,
    labels: Labels,
    files: LabelledFiles,
    assessment: publish.Assessment,
) -> None:
    # Only runs that make a table pay for loading Numba here.
    from clusterlib.pipeline.table import write_cluster_table

    table = write_cluster_table(run, workers, cloud, tiling, labels, files, assessment.columns)
    assessment.table, assessment.summary["table"] = table.columns, table.summary
    assessment.files += table.files
