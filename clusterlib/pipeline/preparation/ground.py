"""Ground by PDAL's SMRF, in square blocks that are fixed on the map, so that no tiling shows.

SMRF judges each point against a raster of the cells' lowest points. A block's halo therefore needs only those, and
memory follows the block's area, however dense the scan is. The raster lies where one run on the whole cloud puts it.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterlib.io.pdal_filters import find_ground, require_pdal
from clusterlib.io.pieces import BoxRead, Piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Record, Store
from clusterlib.names import CLASSIFICATION, COORDINATES, GROUND, GROUND_CLASS, NOISE_CLASSES, RETURNS
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.preparation.amend import Findings, Work, amend_points, amend_tiles
from clusterlib.pipeline.preparation.surroundings import compact_catalog, usable
from clusterlib.pipeline.run import Run
from clusterlib.prepare.columns import CLASS, ROW
from clusterlib.prepare.recipe import Smrf
from clusterlib.tiling.boxes import Box
from clusterlib.workers import Job, Workers

_UNCLASSIFIED = 1
# An opening reaches two windows, and the holes that it leaves are filled from up to one more.
_HALO_WINDOWS, _HALO_CELLS = 3, 8
_BLOCK_CELLS = 400
_POINTS_AT_ONCE = 1_000_000


class _Layout(NamedTuple):
    smrf: Smrf
    xyz: tuple[int, ...]
    returns: tuple[int, ...]

    @property
    def halo(self) -> float:
        return _HALO_WINDOWS * self.smrf.window + _HALO_CELLS * self.smrf.cell

    @property
    def side(self) -> float:
        return max(_BLOCK_CELLS * self.smrf.cell, 4 * self.halo)

    def candidates(self, batch: Batch) -> np.ndarray:
        """The last returns that are not noise."""
        number, count = batch.raw[list(self.returns)]
        return usable(batch, self.xyz) & ~(number < count) & ~np.isin(batch.raw[CLASS], NOISE_CLASSES)

    def blocks(self, places: np.ndarray) -> np.ndarray:
        return np.floor(places[:2] / self.side)


def classify_ground(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    """With `auto`, only the unclassified points of files without any ground can become ground."""
    columns, afresh = run.survey.columns, run.settings.ground == "smrf"
    assert columns.recipe.ground
    layout = _Layout(columns.recipe.ground, columns.measured(COORDINATES), columns.positions(RETURNS))
    group = run.group("extents", cloud.identity, layout)
    jobs = {
        f"{group}/{number}": Job(f"piece {number}", piece.count, partial(_survey_piece, run.store, piece, layout))
        for number, piece in enumerate(cloud.catalog.pieces)
    }
    records = run.run_once(workers, "Looking for ground", jobs)
    blocks: Counter[tuple[float, float]] = Counter()
    edges, remaining = [], iter(records)
    for file in cloud.files:
        own = [next(remaining) for _ in file.parts]
        if own and (afresh or not any(record["has_ground"] for record in own)):
            edges += [file.parts[0].first_row, file.parts[0].first_row + file.points]
            for record in own:
                blocks.update({(x, y): count for x, y, count in record["blocks"]})
    if not blocks:
        return cloud

    def plan() -> list[Work]:
        require_pdal("Finding the ground", "give files that have class 2")
        origin = np.min([record["corner"] for record in records if record["corner"]], axis=0)
        catalog, work = compact_catalog(run, workers, cloud), []
        for block, count in sorted(blocks.items()):
            box = Box(np.array(block) * layout.side, (np.array(block) + 1) * layout.side)
            reads = catalog.read(box.grown(layout.smrf.cell)), catalog.read(box.grown(layout.halo))
            call = partial(_classify_block, *reads, block, layout, origin, None if afresh else np.array(edges))
            work.append((f"the block at {box.low[0]:.0f}, {box.low[1]:.0f}", count, call))
        return work

    if afresh and any(record["has_ground"] for record in records):
        cloud = amend_points(run, workers, cloud, "Clearing ground", None, [CLASSIFICATION], _without_ground)
    return amend_tiles(run, workers, cloud, "Finding ground", (layout, afresh), [CLASSIFICATION], plan)


def mark_ground(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    return amend_points(run, workers, cloud, "Marking ground", None, [GROUND], _is_ground)


def has_ground(run: Run, workers: Workers, cloud: Cloud) -> bool:
    """Asks one piece after another, as the first nearly always tells."""
    return any(
        workers.run_pass(
            "Looking for ground", [Job(f"piece {n}", piece.count, partial(_holds_ground, run.store, piece))]
        )[0]
        for n, piece in enumerate(cloud.catalog.pieces)
        if (piece.bounds[:, 1, CLASS] >= GROUND_CLASS).any()
    )


def _holds_ground(store: Store, piece: Piece) -> bool:
    return bool((store.read(piece.name)[CLASS] == GROUND_CLASS).any())


def _is_ground(batch: Batch) -> np.ndarray:
    return np.asarray(batch.raw[CLASS] == GROUND_CLASS)


def _without_ground(batch: Batch) -> np.ndarray:
    return np.where(_is_ground(batch), _UNCLASSIFIED, batch.raw[CLASS])


def _survey_piece(store: Store, piece: Piece, layout: _Layout) -> Record:
    batch = Batch(store.read(piece.name), piece.scales, piece.offsets)
    places = batch.values(layout.xyz[:2], np.flatnonzero(layout.candidates(batch)))
    x, y = layout.blocks(places)
    # Neighbours in a piece mostly share their block, so there is little left to sort.
    starts = np.flatnonzero((np.diff(x, prepend=np.nan) != 0) | (np.diff(y, prepend=np.nan) != 0))
    blocks, members = np.unique(x[starts] + 1j * y[starts], return_inverse=True)
    counts = np.bincount(members, np.diff(starts, append=len(x))).astype(int).tolist()
    return {
        "has_ground": bool(_is_ground(batch).any()),
        "corner": places.min(axis=1).tolist() if len(x) else None,
        "blocks": list(zip(blocks.real.tolist(), blocks.imag.tolist(), counts, strict=True)),
    }


def _classify_block(
    inner: BoxRead,
    outer: BoxRead,
    block: tuple[float, float],
    layout: _Layout,
    origin: np.ndarray,
    unclassified_rows: np.ndarray | None,
) -> Iterator[Findings]:
    """PDAL works in units of one cell, on points at their cells' corners, so that rounding cannot shift its raster."""
    cell = layout.smrf.cell
    first, last = (np.floor((side - origin) / cell) for side in outer.box)

    def in_cells(places: np.ndarray) -> np.ndarray:
        cells = np.floor((places[:2] - origin[:, None]) / cell) - first[:, None]
        return np.vstack([cells, places[2] / cell])

    lowest = np.full((last - first + 1).astype(int), np.inf)
    for batch in outer.batches():
        x, y, z = in_cells(batch.values(layout.xyz, np.flatnonzero(layout.candidates(batch))))
        np.minimum.at(lowest.reshape(-1), (x * lowest.shape[1] + y).astype(np.int64), z)
    raster = np.vstack([*np.nonzero(lowest < np.inf), lowest[lowest < np.inf]])
    for axis in (0, 1):
        # A gradient needs two cells each way.
        if np.ptp(raster[axis]) == 0:
            raster = np.hstack([raster, raster + np.eye(3)[:, [axis]]])
    options = {name: value / cell for name, value in layout.smrf._asdict().items()} | {"slope": layout.smrf.slope}
    # Lengths that were converted must not round up to another cell.
    options["window"] = round(options["window"], 6)

    for points in _in_parts(_candidates_in(inner, block, layout, unclassified_rows)):
        is_ground = find_ground(np.hstack([in_cells(points), raster]), options)[: points.shape[1]]
        yield np.full((1, np.count_nonzero(is_ground)), GROUND_CLASS), points[ROW, is_ground]


def _candidates_in(
    read: BoxRead, block: tuple[float, float], layout: _Layout, unclassified_rows: np.ndarray | None
) -> Iterator[np.ndarray]:
    for batch in read.batches():
        chosen = layout.candidates(batch)
        if unclassified_rows is not None:
            within = np.searchsorted(unclassified_rows, batch.values([ROW])[0], "right") % 2 == 1
            chosen &= within & ~(batch.raw[CLASS] > _UNCLASSIFIED)
        points = batch.values([*layout.xyz, ROW], np.flatnonzero(chosen))
        yield points.compress((block == layout.blocks(points).T).all(axis=1), axis=1)


def _in_parts(batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    held, count = [], 0
    for batch in batches:
        held.append(batch)
        count += batch.shape[1]
        if count >= _POINTS_AT_ONCE:
            yield np.hstack(held)
            held, count = [], 0
    if count:
        yield np.hstack(held)
