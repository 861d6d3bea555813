"""The end of a run: its summary, and the swap of its results for the last ones."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import clusterlib
from clusterlib.io.pieces import Piece
from clusterlib.io.store import Record
from clusterlib.pipeline.deliver import LabelledFiles
from clusterlib.pipeline.evaluate import Scores
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.report import write_report
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.report.verdict import judge
from clusterlib.report.views import Views


class Assessment:
    """What the scores add to the summary and to the table, and the files that they have staged."""

    def __init__(self, summary: dict[str, Any], columns: dict[str, np.ndarray], files: list[str]) -> None:
        self.summary, self.columns, self.files = summary, columns, files
        self.projected: dict[str, np.ndarray] = {}  # the columns of the projections' samples
        self.table: dict[str, np.ndarray] = {}  # the cluster table, once it is made
        self.views: Views | None = None

    @classmethod
    def of(cls, metrics: Sequence[Scores], stability: Scores, projections: Scores, files: list[str]) -> Assessment:
        figures = {name: value for scores in metrics for name, value in scores.figures.items()}
        columns = {name: values for scores in (*metrics, stability) for name, values in scores.columns.items()}
        summary = {"metrics": figures, "stability": stability.figures, "projections": projections.figures}
        assessment = cls(summary, columns, files)
        assessment.projected = projections.columns
        return assessment

    @classmethod
    def none(cls) -> Assessment:
        return cls({}, {}, [])

    def headline(self) -> str:
        figures = self.summary["metrics"] | self.summary["stability"]
        names = {"silhouette": "silhouette", "davies_bouldin": "Davies-Bouldin", "mean_ari": "ARI with resamples"}
        names |= {"ari": "ARI with the reference", "instance_f1": "instance F1"}
        shown = [f"{words} {figures[name]:.3f}" for name, words in names.items() if figures.get(name) is not None]
        return f"Scores: {', '.join(shown) or 'none is defined'}"


def publish(
    run: Run, cloud: Cloud, tiling: Tiling, labels: Labels, files: LabelledFiles, assessment: Assessment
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
    summary = _summary(run, cloud, tiling, labels, files, assessment)
    if assessment.views:
        started = time.perf_counter()
        summary["verdict"] = judge(summary, assessment.table)
        assessment.files.append(write_report(run, summary, assessment.table, assessment.views, assessment.projected))
        run.timings["report"] = time.perf_counter() - started
        summary["timings"] = _timings(run)
    run.output.publish(run.key, [*files.names, *assessment.files, *labels.files], group, summary)
    return summary


def _without_sample(piece: Piece) -> Record:
    return replace(piece, sample=piece.sample[:, :0]).record()


def _timings(run: Run) -> dict[str, float]:
    timings = run.timings | {"total": time.perf_counter() - run.started}
    return {stage: round(seconds, 3) for stage, seconds in timings.items()}


def _summary(
    run: Run, cloud: Cloud, tiling: Tiling, labels: Labels, files: LabelledFiles, assessment: Assessment
) -> dict[str, Any]:
    if labels.catalog.count == 0:
        run.warnings.append(
            "Every point is excluded, so there was nothing to cluster. Check the classes and dimensions."
        )
    frame = run.survey.frame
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
        **assessment.summary,
        "warnings": run.warnings,
        "timings": _timings(run),
        "files": [
            {"input": str(file.source.path), "output": name, "points": file.points}
            for file, name in zip(cloud.files, files.names, strict=True)
        ],
    }
