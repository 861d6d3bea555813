"""Projections of a sample of the clustered points, saved as tables."""

from functools import partial

import numpy as np

from clusterlib.analysis.projections import discriminants, tsne
from clusterlib.analysis.silhouette import Queries
from clusterlib.io.tables import write_parquet
from clusterlib.pipeline.evaluate import Geometry, Scores
from clusterlib.pipeline.run import Run
from clusterlib.workers import Job, Workers

_MOST_POINTS = 3000
_SAVED_AXES = 3


def project(run: Run, workers: Workers, geometry: Geometry | None) -> tuple[Scores, list[str]]:
    """The summary's figures, each projection's values and cluster IDs for the report, and the staged files."""
    scores, files = Scores(), []
    if geometry is None or len(geometry.sizes) < 2:
        scores.undefined("There are fewer than two clusters.", "lda")
    else:
        centre, axes, shares = discriminants(geometry.centroids, geometry.sizes, geometry.within)
        scores.figures["lda"] = {"centre": centre.tolist(), "axes": axes.tolist(), "explained": shares.tolist()}
        sample = _uniform(geometry)
        values = axes[:_SAVED_AXES] @ (sample.points - centre[:, None])
        files.append(_save(run, scores, "lda", geometry, sample, values))
    if run.settings.tsne:
        chosen = geometry and (_uniform(geometry) if run.settings.tsne == "points" else _representatives(geometry))
        if geometry and chosen and len(chosen.rows) >= 3:
            call = partial(tsne, chosen.points, run.settings.metric == "manhattan", run.settings.seed)
            (values,) = workers.run("t-SNE", [Job("t-SNE", len(chosen.rows), call)])
            files.append(_save(run, scores, "tsne", geometry, chosen, values))
            scores.figures["tsne"] = {"of": run.settings.tsne, "points": len(chosen.rows)}
        else:
            scores.undefined(f"There are fewer than three {run.settings.tsne} to show.", "tsne")
    return scores, files


def _uniform(geometry: Geometry) -> Queries:
    queries = geometry.queries
    lowest = np.argsort(geometry.sampling.lots(queries.rows))[:_MOST_POINTS]
    return queries.take(lowest[np.argsort(queries.rows[lowest])])


def _representatives(geometry: Geometry) -> Queries:
    """Of each of the largest clusters, the sampled point nearest to its centroid."""
    queries = geometry.queries
    order = np.lexsort(
        (((queries.points - geometry.centroids[:, queries.clusters]) ** 2).sum(axis=0), queries.clusters)
    )
    nearest = order[np.unique(queries.clusters[order], return_index=True)[1]]
    return queries.take(nearest[np.sort(np.argsort(-geometry.sizes, kind="stable")[:_MOST_POINTS])])


def _save(run: Run, scores: Scores, name: str, geometry: Geometry, sample: Queries, values: np.ndarray) -> str:
    columns = {"row": sample.rows, "cluster_id": geometry.clusters[sample.clusters]}
    columns |= {f"{name}_{number}": axis for number, axis in enumerate(values, 1)}
    scores.columns |= {name: values, f"{name}_ids": columns["cluster_id"]}
    write_parquet(columns, run.staging / f"{name}.parquet")
    return f"{name}.parquet"
