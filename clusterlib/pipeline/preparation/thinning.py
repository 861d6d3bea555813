"""One leader for each voxel is clustered, and the other points get its label.

A thinned point is tiled where its leader is, along every clustered dimension, so the two always share a tile.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from clusterlib.io.source import Batch
from clusterlib.io.store import Record
from clusterlib.names import CLUSTER_ID, COORDINATES, NOISE, PROBABILITY, WITHHELD
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.labelled import LabelledTile, labelled_tiles
from clusterlib.pipeline.labels import Labels, write_local_labels
from clusterlib.pipeline.preparation.amend import Findings, amend_tiles
from clusterlib.pipeline.preparation.surroundings import Tile, plan_upright, usable
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.prepare.columns import (
    CLASS,
    LEADER,
    LEFT_OUT,
    ROW,
    TAKES_PART,
    THINNED,
    Columns,
    Selection,
    group_numbers,
)
from clusterlib.workers import Workers


def thin(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    columns, selection, groups = run.survey.columns, Selection.of(run.settings), run.settings.class_groups
    names = columns.names[columns.names.index(LEADER) : ROW]
    assert columns.recipe.voxels
    plan = partial(
        plan_upright, run, workers, cloud, columns.recipe.voxels.halo, _thin_tile, columns, selection, groups
    )
    facts = (columns.recipe.voxels, selection, groups)
    return amend_tiles(run, workers, cloud, "Thinning", facts, [WITHHELD, *names], plan)


def _thin_tile(tile: Tile, columns: Columns, selection: Selection, groups: list[list[int]]) -> Iterator[Findings]:
    from clusterlib.prepare.voxels import leaders

    voxels, needed = columns.recipe.voxels, (*columns.measured(COORDINATES), *columns.axes)
    assert voxels

    def takes_part(batch: Batch) -> np.ndarray:
        return selection.flags(batch) & usable(batch, needed)

    points = tile.load(tile.box.grown(voxels.halo), (*needed, CLASS), takes_part)
    owned = np.flatnonzero(tile.box.holds(points[:2]))
    chosen = leaders(points[:3], points[ROW], voxels, group_numbers(points[-2], groups))[owned]
    states = np.where(chosen == owned, TAKES_PART, THINNED)
    yield np.vstack([states, points[ROW, chosen], points[3:-2].take(chosen, axis=1)]), points[ROW, owned]

    # Excluded points stay in the tiles, for pictures of the whole cloud.
    others = tile.load(tile.box, columns.axes, lambda batch: ~takes_part(batch))
    yield np.vstack([np.full(others.shape[1], LEFT_OUT), others[ROW], others[:ROW]]), others[ROW]


def spread_labels(run: Run, workers: Workers, tiling: Tiling, thinned: Labels) -> Labels:
    """Labels for every point. The tiles keep their local labels, and so the lookup."""
    (column,) = run.survey.columns.positions([LEADER])
    group = run.group("labels", "spread", thinned.identity)
    jobs = {
        f"{group}/{tile.number}": tile.job(_spread_tile, f"{group}/{tile.number}", column, thinned.offsets[tile.number])
        for tile in labelled_tiles(run, tiling, thinned)
    }
    spread = dict(zip(thinned.by_tile, run.run_once(workers, "Spreading labels", jobs), strict=True))
    return thinned.spread(group, spread)


def _spread_tile(tile: LabelledTile, group: str, column: int, offset: int) -> Record:
    everyone = tile.points._replace(selection=tile.points.selection._replace(with_thinned=True))
    (leader_rows,), rows = everyone.load((column,))
    leading, local, added = tile.labels.with_local_labels()
    order = np.argsort(leading)
    places = order[np.searchsorted(leading[order], leader_rows.astype(np.int64))]
    labels, added = np.concatenate(local)[places] - offset - 1, added[places]
    probabilities = added[PROBABILITY] if tile.labels.has_probabilities else None
    record = write_local_labels(tile.labels.read.store, group, rows, labels, int(labels.max()) + 1, probabilities)
    return record | {"noise_points": int(np.count_nonzero(added[CLUSTER_ID] == NOISE))}
