"""The stages from tiles to labelled files."""

from clusterlib.pipeline import deliver, hints, tiles
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.methods import ClusteredTiles
from clusterlib.pipeline.preparation.thinning import spread_labels
from clusterlib.pipeline.run import Run
from clusterlib.tasks.stages import stage
from clusterlib.workers import Workers


@stage("cluster")
def cluster_tiles(run: Run, workers: Workers, tiling: tiles.Tiling) -> ClusteredTiles:
    return run.method.cluster(workers, tiling)


@stage("merge")
def merge_seams(run: Run, workers: Workers, tiling: tiles.Tiling, clustered: ClusteredTiles) -> Labels:
    labels = run.method.merge(workers, tiling, clustered)
    run.warnings += hints.about_clusters(run, workers, tiling, labels)
    return spread_labels(run, workers, tiling, labels) if run.survey.columns.recipe.voxels else labels


@stage("write")
def write_points(run: Run, workers: Workers, cloud: Cloud, labels: Labels) -> deliver.LabelledFiles:
    return deliver.write_points(run, workers, cloud, labels)
