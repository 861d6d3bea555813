"""The end of a run: its summary, and the swap of its results for the last ones."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import clusterlib
from clusterlib.io.pieces import Piece
from clusterlib.io.store import Record
from clusterlib.pipeline.deliver import LabelledFiles
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling


def publish(
    run: Run, cloud: Cloud, tiling: Tiling, labels: Labels, files: LabelledFiles, tables: Sequence[str]
) -> dict[str, Any]:
    group = run.group("results", run.key, labels.identity)
    run.record_once(
        group,
        lambda: {
            "coordinates": run.survey.columns.coordinates,
            "points": [_without_sample(piece) for piece in cloud.catalog.pieces],
            "labels": [_without_sample(piece) for piece in files.labels_by_row.pieces],
            "lookup": labels.lookup,
            "probabilities": labels.has_probabilities,
        },
    )
    summary = _summary(run, cloud, tiling, labels, files)
    run.output.publish(run.key, [*files.names, *tables, *labels.files], group, summary)
    run.store.keep_only(run.groups)
    return summary


def _without_sample(piece: Piece) -> Record:
    return replace(piece, sample=piece.sample[:, :0]).record()


def _summary(run: Run, cloud: Cloud, tiling: Tiling, labels: Labels, files: LabelledFiles) -> dict[str, Any]:
    if labels.catalog.count == 0:
        run.warnings.append("Every point is excluded, so there was nothing to cluster. Check the selected classes.")
    frame = run.survey.frame
    timings = run.timings | {"total": time.perf_counter() - run.started}
    return {
        "pointquilt": clusterlib.__version__,
        "points": cloud.catalog.count,
        "clusters": labels.clusters,
        "noise_points": labels.noise_points,
        "excluded_points": cloud.catalog.count - labels.catalog.count,
        "unit": frame.unit.name,
        "crs": frame.crs_name,
        "measured_in": frame.plane,
        "tiles": len(tiling.boxes),
        "largest_tile_points": max(tiling.counts),
        "parameters": run.parameters(),
        "model": run.model,
        "warnings": run.warnings,
        "timings": {stage: round(seconds, 3) for stage, seconds in timings.items()},
        "files": [
            {"input": str(file.source.path), "output": name, "points": file.points}
            for file, name in zip(cloud.files, files.names, strict=True)
        ],
    }
