"""The cluster table, written to the staging folder."""

from collections.abc import Mapping

import numpy as np

from clusterlib.analysis.table import cluster_table
from clusterlib.io.tables import TABLE_FILES, write_table
from clusterlib.names import COORDINATES
from clusterlib.pipeline.labelled import LabelledTile, labelled_tiles
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.run import Run, check_count
from clusterlib.pipeline.tiles import Tiling
from clusterlib.workers import Workers


def write_cluster_table(
    run: Run, workers: Workers, tiling: Tiling, labels: Labels, scores: Mapping[str, np.ndarray]
) -> list[str]:
    """`scores` are further columns, with a value for each cluster ID."""
    coordinates = run.survey.columns.coordinates
    jobs = [
        tile.job(LabelledTile.summary, tuple(map(COORDINATES.index, coordinates)))
        for tile in labelled_tiles(run, tiling, labels)
    ]
    table = cluster_table(workers.run("Measuring", jobs), coordinates)
    check_count("The table's clusters", int(table["points"].sum()), labels.catalog.count - labels.noise_points)
    write_table(table | {name: values[table["cluster_id"]] for name, values in scores.items()}, run.staging)
    return list(TABLE_FILES)
