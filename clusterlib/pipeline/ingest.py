"""From files to pieces in the store. Each span of a file is decoded once, and stays valid while the file does."""

from dataclasses import astuple
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clusterlib.errors import InputError, WorkerLostError
from clusterlib.io.pieces import Catalog, Piece, write_piece
from clusterlib.io.source import Source, Span
from clusterlib.io.store import Record, Store
from clusterlib.pipeline.run import Run, check_count
from clusterlib.prepare.columns import ROW, XYZ, Columns
from clusterlib.prepare.frame import LOCAL_REACH_METRES
from clusterlib.workers import Job, Workers


class StoredPart(NamedTuple):
    first_row: int  # in the whole cloud
    piece: Piece
    memo: dict[str, Any]


class StoredFile:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.spans: list[tuple[Span, list[StoredPart]]] = []

    @property
    def parts(self) -> list[StoredPart]:
        return [part for _, parts in self.spans for part in parts]

    @property
    def points(self) -> int:
        return sum(part.piece.count for part in self.parts)

    @property
    def bounds(self) -> np.ndarray:
        """The true (2, 3) bounds, or zeros for an empty file."""
        blocks = np.concatenate([part.piece.bounds[:, :, XYZ] for part in self.parts] or [np.zeros((1, 2, 3))])
        return np.array([np.fmin.reduce(blocks[:, 0]), np.fmax.reduce(blocks[:, 1])])


class Cloud(NamedTuple):
    identity: list[str]  # the groups, in order
    files: list[StoredFile]
    catalog: Catalog
    gaps: list[tuple[list[int], int]]  # from `find_gaps`

    @property
    def unplaced(self) -> int:
        """The points that are not finite along the catalog's axes, and so in no tile."""
        return sum(count for missing, count in self.gaps if set(missing) & set(self.catalog.axes))

    def along(self, axes: tuple[int, ...]) -> Cloud:
        return self._replace(catalog=Catalog(self.catalog.store, self.catalog.pieces, axes))


def ingest(run: Run, workers: Workers) -> Cloud:
    columns = run.survey.columns
    run.store.create()
    files = [StoredFile(source) for source in run.survey.sources]
    spans = [(file, span) for file in files for span in file.source.spans()]
    jobs = {}
    for file, span in spans:
        source = file.source
        read = (columns.read_from(source), columns.ingested)
        facts = (str(source.path), source.fingerprint, span.start, span.count, *read)
        group = run.group("points", facts, astuple(columns.frame) if columns.frame.changed else None)
        call = partial(_ingest_span, run.store, group, source, span, columns, run.survey.reader)
        jobs[group] = Job(str(source.path), span.count, call)
    try:
        records = run.run_once(workers, "Reading", jobs)
    except WorkerLostError as lost:
        _blame_damage(
            run, workers, [pair for group, pair in zip(jobs, spans, strict=True) if not run.store.record(group)], lost
        )
        raise

    row, gaps = 0, []
    for (file, span), record in zip(spans, records, strict=True):
        file.spans.append((span, []))
        for part in record["parts"]:
            piece = Piece.from_record(part["piece"]).shifted(ROW, row)
            file.spans[-1][1].append(StoredPart(row, piece, part["memo"]))
            row += piece.count
            gaps += part["gaps"]
    catalog = Catalog(run.store, [part.piece for file in files for part in file.parts], columns.first_axes)
    cloud = Cloud(list(jobs), files, catalog, gaps)
    _review(run, cloud)
    return cloud


def _ingest_span(store: Store, group: str, source: Source, span: Span, columns: Columns, reader: str) -> Record:
    source.check_unchanged()
    names = columns.read_from(source)
    parts = []
    for number, part in enumerate(source.read(span, [source.spelling(name) or name for name in names], reader)):
        batch = columns.complete(part.batch, names)
        piece = write_piece(store, f"{group}/{number}", batch, columns.first_axes)
        parts.append({"piece": piece, "memo": part.memo, "gaps": find_gaps(batch.raw)})
    source.check_unchanged()
    return {"columns": columns.ingested, "parts": parts}


def find_gaps(raw: np.ndarray) -> list[tuple[list[int], int]]:
    """Each combination of columns that points lack a value in, and how many do."""
    if raw.dtype.kind != "f":
        return []
    missing = np.isnan(raw)
    bits = np.ascontiguousarray(np.packbits(missing.compress(missing.any(axis=0), axis=1), axis=0).T)
    patterns, counts = np.unique(bits.view(f"V{bits.shape[1]}"), return_counts=True)
    return [
        (np.flatnonzero(np.unpackbits(np.frombuffer(pattern, np.uint8))).tolist(), count)
        for pattern, count in zip(patterns.tolist(), counts.tolist(), strict=True)
    ]


def _blame_damage(run: Run, workers: Workers, unread: list[tuple[StoredFile, Span]], lost: WorkerLostError) -> None:
    """Some damaged files crash PDAL. Raise for such a file, so that it is not taken for a fault of the machine."""
    unread.sort(key=lambda pair: str(pair[0].source.path) not in str(lost))
    workers.run(
        "Checking", [Job(str(file.source.path), span.count, partial(file.source.verify, span)) for file, span in unread]
    )


def _review(run: Run, cloud: Cloud) -> None:
    for file in cloud.files:
        if file.source.points is not None:
            check_count(f"The stored pieces of {file.source.path}", file.points, file.source.points)
    if cloud.catalog.count == 0:
        raise InputError(f"{cloud.files[0].source.path}: there are no points to cluster. Give a file that has some.")
    columns = run.survey.columns
    if unplaced := cloud.along(columns.axes).unplaced:
        run.warnings.append(f"{unplaced:,} points lack a finite value in a clustered dimension, and are excluded.")

    if columns.frame.is_local:
        plane = (columns.names.index("measured X"), columns.names.index("measured Y"))
        distances = np.hypot(*Catalog(run.store, cloud.catalog.pieces, plane).sample())
        if np.count_nonzero(distances > LOCAL_REACH_METRES) > 0.01 * len(distances) + 1:
            raise InputError(
                f"The cloud is in {columns.frame.crs_name} and reaches over {LOCAL_REACH_METRES // 1000} km from "
                "its first points, too far to measure in one plane. Reproject it, or cluster its regions apart."
            )
