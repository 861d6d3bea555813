"""The steps of preparation by name, and their order."""

from collections.abc import Callable, Mapping

from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.preparation import geometry, ground, selection, thinning
from clusterlib.pipeline.run import Run
from clusterlib.workers import Workers

Step = Callable[[Run, Workers, Cloud], Cloud]

STEPS: dict[str, Step] = {
    "filter": selection.apply_filters,
    "outliers": geometry.remove_outliers,
    "ground": ground.classify_ground,
    "mark ground": ground.mark_ground,
    "heights": geometry.derive_heights,
    "features": geometry.derive_features,
    "planes": geometry.derive_planes,
    "select": selection.apply_condition,
    "thin": thinning.thin,
}


def prepare(run: Run, workers: Workers, cloud: Cloud, steps: Mapping[str, Step] = STEPS) -> Cloud:
    """The cloud with every column of the run, and the axes that are clustered."""
    columns = run.survey.columns
    for step, is_needed in zip(steps.values(), vars(columns.recipe).values(), strict=True):
        if is_needed:
            cloud = step(run, workers, cloud)
    return cloud.along(columns.clustered_axes)
