"""The stage that gathers what the report shows."""

from clusterlib.pipeline import publish, tiles, views
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.run import Run
from clusterlib.tasks.stages import stage
from clusterlib.workers import Workers


@stage("draw")
def draw_views(
    run: Run, workers: Workers, cloud: Cloud, tiling: tiles.Tiling, labels: Labels, assessment: publish.Assessment
) -> None:
    assessment.views = views.draw_views(run, workers, tiling, labels, assessment.table)
    assessment.files.append(views.write_preview(run, labels, assessment.views))
