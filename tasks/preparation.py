"""The stages that bring the points into the store, prepare them and plan their tiles."""

from clusterlib.pipeline import hints, space, tiles
from clusterlib.pipeline.ingest import Cloud, ingest
from clusterlib.pipeline.preparation.steps import STEPS, prepare
from clusterlib.pipeline.run import Run
from clusterlib.tasks.progress import announce
from clusterlib.tasks.stages import stage
from clusterlib.units import counted
from clusterlib.workers import Workers

_STAGES = {name: stage(name)(step) for name, step in STEPS.items()}


def load_cloud(run: Run, workers: Workers) -> Cloud:
    return prepare(run, workers, ingest_files(run, workers), _STAGES)


@stage("ingest")
def ingest_files(run: Run, workers: Workers) -> Cloud:
    cloud = ingest(run, workers)
    run.warnings += hints.about_overlap(run, workers, cloud)
    return cloud


@stage("tile")
def plan_tiles(run: Run, workers: Workers, cloud: Cloud) -> tiles.Tiling:
    measured = space.measure(run, workers, cloud)
    tiling = tiles.plan_tiles(run, workers, measured)
    if run.method.calibrate(workers, tiling):
        announce(f"Estimated: {run.method.description}. `pointquilt tune` compares several values")
        tiling = tiles.plan_tiles(run, workers, measured)
    announce(f"{counted(len(tiling.boxes), 'tile')} of up to {counted(max(tiling.counts), 'point')}")
    return tiling
