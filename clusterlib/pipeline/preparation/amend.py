"""A cloud with further columns. Its pieces keep the points and rows of the ingested ones, whatever the tiles were."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from clusterlib.io.pieces import BoxRead, Catalog, Piece, write_piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Record, Store
from clusterlib.pipeline.ingest import Cloud, find_gaps
from clusterlib.pipeline.labels import BY_ROW
from clusterlib.pipeline.regroup import regroup
from clusterlib.pipeline.run import Run
from clusterlib.prepare.columns import ROW
from clusterlib.tiling.boxes import Box
from clusterlib.workers import Job, Workers

# Values of shape (columns, n), and the rows that they belong to.
Findings = tuple[np.ndarray, np.ndarray]
# A job's name, its points, and a call that gives its findings, in parts of bounded size.
Work = tuple[str, int, Callable[[], Any]]


def amend_points(
    run: Run,
    workers: Workers,
    cloud: Cloud,
    title: str,
    facts: Any,
    names: Sequence[str],
    compute: Callable[[Batch], np.ndarray],
) -> Cloud:
    """Set the columns `names` from each point's own values. `facts` are all else that the result depends on."""
    group = run.group("prepared", cloud.identity, title, facts, names)
    return _rewrite(run, workers, cloud, title, group, names, lambda _: partial(_computed, compute))


def amend_tiles(
    run: Run,
    workers: Workers,
    cloud: Cloud,
    title: str,
    facts: Any,
    names: Sequence[str],
    plan: Callable[[], Sequence[Work]],
) -> Cloud:
    """Set the columns `names` from the findings of jobs. Other points keep their values, or have none."""
    group = run.group("prepared", cloud.identity, title, facts, names)
    found = Catalog(run.store, [], BY_ROW)
    if None in run.store.records([f"{group}/{number}" for number in range(len(cloud.catalog.pieces))]):
        kept = set(run.groups)
        work = plan()
        scratch = run.group("findings", group, run.settings.tile_points)
        jobs = {
            f"{scratch}/{number}": Job(name, points, partial(_store_findings, run.store, f"{scratch}/{number}", call))
            for number, (name, points, call) in enumerate(work)
        }
        records = run.run_once(workers, title, jobs)
        found = Catalog(run.store, [Piece.from_record(each) for record in records for each in record["pieces"]], BY_ROW)
        if found.count:
            found = regroup(run, workers, "Ordering", scratch, found, found.count)
        # These serve only to resume this step, and go when the run is published.
        run.groups &= kept

    def change_for(piece: Piece) -> Callable[[Batch, list[int]], None]:
        first = piece.offsets[ROW]
        return partial(_looked_up, found.read(Box(np.array([first]), np.array([first + piece.count]))))

    return _rewrite(run, workers, cloud, "Storing", group, names, change_for)


def _rewrite(
    run: Run,
    workers: Workers,
    cloud: Cloud,
    title: str,
    group: str,
    names: Sequence[str],
    change_for: Callable[[Piece], Callable[[Batch, list[int]], None]],
) -> Cloud:
    positions = list(run.survey.columns.positions(names))
    jobs = {}
    for number, piece in enumerate(cloud.catalog.pieces):
        call = partial(_rewrite_piece, run.store, piece, positions, change_for(piece), f"{group}/{number}/0")
        jobs[f"{group}/{number}"] = Job(f"piece {number}", piece.count, call)
    records = run.run_once(workers, title, jobs)
    catalog = Catalog(run.store, [Piece.from_record(record["piece"]) for record in records], cloud.catalog.axes)
    return Cloud([group], cloud.files, catalog, [gap for record in records for gap in record["gaps"]])


def _store_findings(store: Store, group: str, call: Callable[[], Any]) -> Record:
    pieces = []
    for number, (values, rows) in enumerate(call()):
        if len(rows):
            batch = Batch.of(np.vstack([values, rows], dtype=np.float64).take(np.argsort(rows), axis=1))
            pieces.append(write_piece(store, f"{group}/{number}", batch))
    return {"pieces": pieces}


def _computed(compute: Callable[[Batch], np.ndarray], batch: Batch, positions: list[int]) -> None:
    batch.raw[positions] = compute(batch)


def _looked_up(read: BoxRead, batch: Batch, positions: list[int]) -> None:
    places = np.empty(batch.raw.shape[1], np.int64)
    places[batch.raw[ROW].astype(np.int64)] = np.arange(len(places))
    for found in read.batches():
        targets = places[(found.values([ROW])[0] - batch.offsets[ROW]).astype(np.int64)]
        for position, values in zip(positions, found.values(range(len(positions))), strict=True):
            batch.raw[position, targets] = values


def _rewrite_piece(
    store: Store, piece: Piece, positions: list[int], change: Callable[[Batch, list[int]], None], name: str
) -> Record:
    old, kept = store.read(piece.name), len(piece.scales) - 1
    batch = Batch.of(np.empty((max(kept, max(positions) + 1) + 1, piece.count)))
    for new, own in zip(batch, (old, piece.scales, piece.offsets), strict=True):
        new[:kept], new[ROW] = own[:kept], own[ROW]
    batch.raw[kept:ROW] = np.nan
    batch.raw[positions] = batch.values(positions)
    batch.scales[positions], batch.offsets[positions] = 1, 0
    change(batch, positions)
    if old.dtype.kind == "i" and _are_small_integers(batch.raw[positions]):
        batch = batch._replace(raw=batch.raw.astype(np.int32))
    return {"piece": write_piece(store, name, batch), "gaps": find_gaps(batch.raw)}


def _are_small_integers(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return all(np.array_equal(column.astype(np.int32), column) for column in values)
