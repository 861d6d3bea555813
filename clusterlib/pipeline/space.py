"""The points as the metric sees them. Where it moves them, their images are stored, and the tiles follow those."""

from dataclasses import asdict, astuple
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.metrics import Space, make_space, needs_moments
from clusterlib.algorithms.moments import Moments
from clusterlib.errors import InputError
from clusterlib.io.pieces import BoxRead, Catalog, Piece, write_piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Record, Store
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.run import Run
from clusterlib.prepare.columns import ROW, Selection
from clusterlib.tiling.boxes import Box
from clusterlib.workers import Job, Workers


class Measured(NamedTuple):
    identity: object
    space: Space
    catalog: Catalog  # its axes are the dimensions of the images
    placed: int  # points with a finite image


def measure(run: Run, workers: Workers, cloud: Cloud) -> Measured:
    space = run.saved_model.space if run.saved_model else _choose_space(run, workers, cloud)
    placed = cloud.catalog.count - cloud.unplaced
    if not space.moves_points:
        return Measured(cloud.identity, space, cloud.catalog, placed)

    axes, kept = cloud.catalog.axes, len(run.survey.columns.names) - 1
    group = run.group("images", cloud.identity, axes, kept, astuple(space))
    jobs = {
        f"{group}/{n}": Job(
            f"piece {n}", piece.count, partial(_store_images, run.store, piece, kept, axes, space, f"{group}/{n}/0")
        )
        for n, piece in enumerate(cloud.catalog.pieces)
    }
    records = run.run_once(workers, "Scaling", jobs)
    finite = sum(record["finite"] for record in records)
    if finite < placed:
        run.warnings.append(
            f"{placed - finite:,} points have no {space.metric} distance to any other, and are excluded."
        )
    pieces = [Piece.from_record(record["piece"]) for record in records]
    return Measured(group, space, Catalog(run.store, pieces, tuple(range(kept, kept + len(axes)))), finite)


def _choose_space(run: Run, workers: Workers, cloud: Cloud) -> Space:
    settings, dims = run.settings, run.survey.columns.dims
    weights = run.survey.columns.weights(settings.weights)
    if not needs_moments(settings.metric, settings.standardise):
        return make_space(settings.metric, weights)
    selection, catalog = Selection.of(settings), cloud.catalog

    def fill() -> Record:
        reads = [Catalog(run.store, [piece], catalog.axes).read(Box.everything(len(dims))) for piece in catalog.pieces]
        jobs = [
            Job(f"piece {n}", read.decoded_points, partial(_moments, read, selection)) for n, read in enumerate(reads)
        ]
        moments = Moments.merged(workers.run("Spreads", jobs))
        try:
            space = make_space(settings.metric, weights, moments)
        except ValueError as error:
            raise InputError(
                f"There is no Mahalanobis distance over {','.join(dims)}: {error}. Leave that one out of --dims."
            ) from None
        return {
            "space": asdict(space),
            "constant": [dims[axis] for axis in np.flatnonzero(moments.variances == 0) if moments.points > 1],
        }

    group = run.group("spaces", cloud.identity, catalog.axes, selection, settings.metric, weights)
    record = run.record_once(group, fill)
    run.warnings += [f"{name} is constant, so standardising leaves it as it is." for name in record["constant"]]
    return Space(**record["space"])


def _moments(read: BoxRead, selection: Selection) -> Moments:
    return Moments.of(read.values(read.axes, selection.flags))


def _store_images(store: Store, piece: Piece, kept: int, axes: tuple[int, ...], space: Space, name: str) -> Record:
    batch = Batch(store.read(piece.name), piece.scales, piece.offsets)
    images = space.image(batch.values(axes))
    finite = np.isfinite(images).all(axis=0)
    images[:, ~finite] = np.nan
    fields = zip(batch, Batch.of(images), strict=True)
    moved = Batch(*(np.concatenate([own[:kept], new, own[ROW:]]) for own, new in fields))
    return {"piece": write_piece(store, name, moved, tuple(range(kept, kept + len(axes)))), "finite": int(finite.sum())}
