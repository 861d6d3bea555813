"""The stages that bring the points into the store and plan their tiles."""

from clusterlib.pipeline import space, tiles
from clusterlib.pipeline.ingest import Cloud, ingest
from clusterlib.pipeline.run import Run
from clusterlib.tasks.progress import announce
from clusterlib.tasks.stages import stage
from clusterlib.units import counted
from clusterlib.workers import Workers


def load_cloud(run: Run, workers: Workers) -> Cloud:
    return ingest_files(run, workers)


@stage("ingest")
def ingest_files(run: Run, workers: Workers) -> Cloud:
    return ingest(run, workers)


@stage("tile")
def plan_tiles(run: Run, workers: Workers, cloud: Cloud) -> tiles.Tiling:
    measured = space.measure(run, workers, cloud)
    tiling = tiles.plan_tiles(run, workers, measured)
    if run.method.calibrate(workers, tiling):
        announce(f"Estimated: {run.method.description}. `pointquilt tune` compares several values")
        tiling = tiles.plan_tiles(run, workers, measured)
    announce(f"{counted(len(tiling.boxes), 'tile')} of up to {counted(max(tiling.counts), 'point')}")
    return tiling
