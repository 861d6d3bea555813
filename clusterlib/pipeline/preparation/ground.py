"""Ground by PDAL's SMRF, in square blocks of its raster, so that no tiling shows.

SMRF makes a terrain from each cell's lowest point, and takes the points near it for ground. PDAL therefore gets only
those lowest points, and memory follows a block's area, however dense the scan is. The raster lies where one run on the
whole cloud puts it.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from clusterlib.io.pdal_filters import require_pdal, smrf_terrain
from clusterlib.io.pieces import BoxRead, Piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Record, Store
from clusterlib.names import CLASSIFICATION, COORDINATES, GROUND, GROUND_CLASS, NOISE_CLASSES, RETURNS
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.preparation.amend import amend_points
from clusterlib.pipeline.preparation.surroundings import compact_catalog, usable
from clusterlib.pipeline.run import Run
from clusterlib.prepare.columns import CLASS, ROW
from clusterlib.prepare.recipe import Smrf
from clusterlib.tiling.boxes import Box
from clusterlib.workers import Job, Workers

_UNCLASSIFIED = 1
# An opening reaches two windows, and the holes that it leaves are filled from up to one more.
_HALO_WINDOWS, _HALO_CELLS = 3, 8
# Large, because PDAL fills an empty cell from whichever of its equally near cells its search meets first.
BLOCK_CELLS = 1500
# Coordinates beyond this are marks for no data, and too coarse to tell cells apart.
_FURTHEST_CELL = 1e12


class _Layout(NamedTuple):
    smrf: Smrf
    xyz: tuple[int, ...]
    returns: tuple[int, ...]
    block_cells: int

    def candidates(self, batch: Batch) -> np.ndarray:
        """The positions of the last returns that are not noise."""
        number, count = batch.raw[list(self.returns)]
        chosen = usable(batch, self.xyz) & ~(number < count) & ~np.isin(batch.raw[CLASS], NOISE_CLASSES)
        for axis in self.xyz if batch.raw.dtype.kind == "f" else ():
            chosen &= np.abs(batch.values([axis])[0]) < _FURTHEST_CELL * self.smrf.cell
        return np.flatnonzero(chosen)

    def cells(self, places: np.ndarray, origin: np.ndarray) -> np.ndarray:
        return np.floor((places[:2] - origin[:, None]) / self.smrf.cell)


def classify_ground(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    """With `auto`, only the unclassified points of files without any ground can become ground."""
    columns, afresh = run.survey.columns, run.settings.ground == "smrf"
    assert columns.recipe.ground
    layout = _Layout(columns.recipe.ground, columns.measured(COORDINATES), columns.positions(RETURNS), BLOCK_CELLS)
    group = run.group("extents", cloud.identity, layout)
    jobs = {
        f"{group}/{number}": Job(f"piece {number}", piece.count, partial(_survey_piece, run.store, piece, layout))
        for number, piece in enumerate(cloud.catalog.pieces)
    }
    records = run.run_once(workers, "Looking for ground", jobs)
    extents, rows, remaining = [], [], iter(records)
    for file in cloud.files:
        own = [next(remaining) for _ in file.parts]
        if own and (afresh or not any(record["has_ground"] for record in own)):
            rows += [file.parts[0].first_row, file.parts[0].first_row + file.points]
            extents += [extent for record in own for extent in record["extents"]]
    if not extents:
        return cloud
    origin = np.min([low for record in records for low, _ in record["extents"]], axis=0)
    spans = [layout.cells(np.array(extent).T, origin) // layout.block_cells for extent in extents]
    blocks = sorted({block for span in spans for block in product(*span.tolist())})
    terrains = _make_terrains(run, workers, cloud, layout, origin, blocks, afresh)
    classify = partial(_classify, run.store, layout, origin, terrains, None if afresh else np.array(rows))
    return amend_points(run, workers, cloud, "Finding ground", (layout, afresh), [CLASSIFICATION], classify)


def mark_ground(run: Run, workers: Workers, cloud: Cloud) -> Cloud:
    return amend_points(run, workers, cloud, "Marking ground", None, [GROUND], _is_ground)


def has_ground(run: Run, workers: Workers, cloud: Cloud) -> bool:
    """Asks one piece after another, as the first nearly always tells."""
    pieces = [piece for piece in cloud.catalog.pieces if (piece.bounds[:, 1, CLASS] >= GROUND_CLASS).any()]
    jobs = (Job(piece.name, piece.count, partial(_holds_ground, run.store, piece)) for piece in pieces)
    return any(workers.run_pass("Looking for ground", [job])[0] for job in jobs)


def _holds_ground(store: Store, piece: Piece) -> bool:
    return bool((store.read(piece.name)[CLASS] == GROUND_CLASS).any())


def _is_ground(batch: Batch) -> np.ndarray:
    return np.asarray(batch.raw[CLASS] == GROUND_CLASS)


def _survey_piece(store: Store, piece: Piece, layout: _Layout) -> Record:
    """Its extents are boxes around all candidates, each too small to meet more than two blocks along a side."""
    batch = Batch(store.read(piece.name), piece.scales, piece.offsets)
    extents, pending = [], [batch.values(layout.xyz[:2], layout.candidates(batch))]
    while pending:
        if (places := pending.pop()).size:
            low, high = places.min(axis=1), places.max(axis=1)
            axis = np.argmax(high - low)
            if high[axis] - low[axis] < (layout.block_cells - 1) * layout.smrf.cell:
                extents.append((low.tolist(), high.tolist()))
            else:
                lower = places[axis] <= min((low[axis] + high[axis]) / 2, np.nextafter(high[axis], -np.inf))
                pending += [places.compress(lower, axis=1), places.compress(~lower, axis=1)]
    return {"has_ground": bool(_is_ground(batch).any()), "extents": extents}


def _make_terrains(
    run: Run, workers: Workers, cloud: Cloud, layout: _Layout, origin: np.ndarray, blocks: list[tuple], afresh: bool
) -> dict[tuple, Record]:
    group = run.group("terrains", cloud.identity, layout, afresh)
    names = [f"{group}/{number}" for number in range(len(blocks))]
    catalog = cloud.catalog
    if None in run.store.records(names):
        require_pdal("Finding the ground", "give files that have class 2")
        if len(blocks) > 1:
            catalog = compact_catalog(run, workers, cloud)
    halo, jobs = np.ceil(_HALO_WINDOWS * layout.smrf.window / layout.smrf.cell) + _HALO_CELLS, {}
    for name, block in zip(names, blocks, strict=True):
        cells = Box(np.array(block) * layout.block_cells - halo, (np.array(block) + 1) * layout.block_cells + halo)
        read = catalog.read(Box(*(origin + side * layout.smrf.cell for side in cells)).grown(layout.smrf.cell))
        call = partial(_make_terrain, name, read, cells, layout, origin)
        jobs[name] = Job(f"block {block[0]:.0f}, {block[1]:.0f}", read.decoded_points, call)
    return dict(zip(blocks, run.run_once(workers, "Terrain", jobs), strict=True))


def _make_terrain(group: str, read: BoxRead, cells: Box, layout: _Layout, origin: np.ndarray) -> Record:
    lowest = np.full((cells.high - cells.low).astype(int), np.inf)
    for batch in read.batches():
        points = batch.values(layout.xyz, layout.candidates(batch))
        own = layout.cells(points, origin)
        x, y = own - cells.low[:, None]
        inside = cells.holds(own)
        np.minimum.at(lowest.reshape(-1), (x * lowest.shape[1] + y)[inside].astype(np.int64), points[2, inside])
    occupied = np.array(np.nonzero(lowest < np.inf))
    if not occupied.size:
        return {}
    (west, south), (east, north) = occupied.min(axis=1), occupied.max(axis=1)
    first, lowest = cells.low + np.array([west, south]), lowest[west : east + 1, south : north + 1]
    # The terrain comes back in single precision.
    base = float(np.round(np.median(lowest[lowest < np.inf])))
    terrain = smrf_terrain(lowest - base, origin + first * layout.smrf.cell, layout.smrf._asdict())
    read.store.write(f"{group}/terrain", terrain.reshape(2, -1))
    return {"name": f"{group}/terrain", "first": first.tolist(), "rows": terrain.shape[2], "base": base}


def _classify(
    store: Store,
    layout: _Layout,
    origin: np.ndarray,
    terrains: dict[tuple, Record],
    unclassified_rows: np.ndarray | None,
    batch: Batch,
) -> np.ndarray:
    classes, chosen = batch.raw[CLASS].copy(), layout.candidates(batch)
    if unclassified_rows is None:
        classes[classes == GROUND_CLASS] = _UNCLASSIFIED
    else:
        within = np.searchsorted(unclassified_rows, batch.values([ROW], chosen)[0], "right") % 2 == 1
        chosen = chosen[within & ~(classes[chosen] > _UNCLASSIFIED)]
    points = batch.values(layout.xyz, chosen)
    cells = layout.cells(points, origin)
    blocks, waiting = np.floor(cells / layout.block_cells), np.ones(len(chosen), bool)
    while waiting.any():
        block = blocks[:, waiting.argmax()]
        members = np.flatnonzero((blocks[0] == block[0]) & (blocks[1] == block[1]))
        waiting[members], terrain = False, terrains[tuple(block.tolist())]
        x, y = cells.take(members, axis=1) - np.array(terrain["first"])[:, None]
        places = (x * terrain["rows"] + y).astype(np.int64)
        level, tolerance = store.read(terrain["name"], places.min(), places.max() + 1).take(places - places.min(), 1)
        classes[chosen[members[np.abs(points[2, members] - terrain["base"] - level) <= tolerance]]] = GROUND_CLASS
    return classes
