"""Scores of a finished clustering, from passes over its labelled tiles. They use the run's own metric."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clusterlib.algorithms.metrics import Space
from clusterlib.analysis import contingency, silhouette
from clusterlib.analysis.contingency import Contingency
from clusterlib.analysis.shape import measure_shapes
from clusterlib.analysis.silhouette import Queries, Sampling
from clusterlib.analysis.table import merge_summaries
from clusterlib.pipeline.labelled import LabelledTile, labelled_tiles
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.workers import Job, Workers

_OF_TWO_CLUSTERS = ("separation", "davies_bouldin", "silhouette", "silhouette_interval")


class Geometry(NamedTuple):
    """Of the clusters that have points, in the metric's space."""

    clusters: np.ndarray
    sizes: np.ndarray
    centroids: np.ndarray
    within: np.ndarray  # scatter about the centroids
    sampling: Sampling
    queries: Queries  # their clusters are positions in `clusters`
    largest: int  # the points of each tile's largest cluster, summed


class Scores:
    """Figures for the summary, and columns for the table with one value for each cluster ID."""

    def __init__(self) -> None:
        self.figures: dict[str, Any] = {}
        self.columns: dict[str, np.ndarray] = {}
        self.geometry: Geometry | None = None

    def undefined(self, reason: str, *names: str) -> None:
        for name in names:
            self.figures |= {name: None, f"{name}_reason": reason}


def score_shapes(
    run: Run, workers: Workers, tiling: Tiling, labels: Labels, sample: int = silhouette.SAMPLE_POINTS
) -> Scores:
    scores, space = Scores(), tiling.space
    scores.columns = {name: np.full(labels.id_count, np.nan) for name in ("spread", "silhouette", "davies_bouldin")}
    if labels.clusters == 0:
        scores.undefined("There are no clusters.", "homogeneity", *_OF_TWO_CLUSTERS)
        return scores
    tiles = labelled_tiles(run, tiling, labels)
    parts = workers.run("Centroids", [tile.job(LabelledTile.summary) for tile in tiles])
    whole = merge_summaries(parts, len(tiling.catalog.axes))
    sizes, sampling = whole.counts, Sampling.of(whole.counts, run.settings.seed, sample)
    places = [np.searchsorted(whole.clusters, part.clusters) for part in parts]
    own = [_Clusters(whole.clusters[place], place, sizes[place], whole.means[:, place]) for place in places]

    measured = workers.run(
        "Spreads", [tile.job(_measure, space, sampling, c) for tile, c in zip(tiles, own, strict=True)]
    )
    spreads = np.bincount(np.concatenate(places), np.concatenate([sums for sums, _, _ in measured])) / sizes
    queries = sampling.merge([queries for _, _, queries in measured])
    within = np.sum([scatter for _, scatter, _ in measured], axis=0)
    largest = sum(int(part.counts.max(initial=0)) for part in parts)
    scores.geometry = Geometry(whole.clusters, sizes, whole.means, within, sampling, queries, largest)
    scores.figures["homogeneity"], scores.columns["spread"][whole.clusters] = float(spreads.mean()), spreads
    if labels.clusters == 1:
        scores.undefined("There is only one cluster.", *_OF_TWO_CLUSTERS)
        return scores

    call = partial(measure_shapes, space, whole.means, spreads, queries.points, queries.clusters, run.settings.seed)
    (shapes,) = workers.run("Neighbours", [Job("the centroids", int(sizes.sum()), call)])
    scores.figures |= {"separation": shapes.separation, "separation_sampled": shapes.separation_sampled}
    scores.figures["davies_bouldin"] = float(shapes.ratios.mean())
    scores.columns["davies_bouldin"][whole.clusters] = shapes.ratios

    pairs = np.vstack([np.column_stack([np.arange(len(queries.rows)), queries.clusters]), shapes.rivals])
    sums = _sum_distances(workers, tiles, own, space, scores.geometry, pairs)
    found = silhouette.combine(sampling, queries, sizes, pairs, sums)
    interval = [max(found.mean - found.half_width, -1.0), min(found.mean + found.half_width, 1.0)]
    scores.figures |= {"silhouette": found.mean, "silhouette_interval": interval, "silhouette_points": found.points}
    scores.columns["silhouette"][whole.clusters] = found.by_cluster
    return scores


def score_against_reference(run: Run, workers: Workers, tiling: Tiling, labels: Labels) -> Scores:
    scores, columns = Scores(), run.survey.columns
    assert columns.reference
    jobs = [tile.job(_tabulate, columns.names.index(columns.reference)) for tile in labelled_tiles(run, tiling, labels)]
    parts = workers.run("Comparing", jobs)
    fractional = any(part is None for part in parts)
    table = Contingency.merged([] if fractional else [part for part in parts if part])
    scores.columns = contingency.dominant_classes(table, labels.id_count)
    scores.figures["reference_points"] = int(table.counts.sum())
    if len(table.counts) == 0:
        cause = "has values that are not whole numbers" if fractional else "has no value at any point that takes part"
        names = ("rand", "ari", "nmi", "instance_precision", "instance_recall", "instance_f1")
        scores.undefined(f"{columns.reference} {cause}.", *names)
        return scores
    scores.figures["rand"], scores.figures["ari"] = contingency.rand_indices(table)
    scores.figures["nmi"] = contingency.normalised_mutual_information(table)
    for name, value in contingency.instance_scores(table).items():
        scores.figures[name] = value
        if value is None:
            scores.undefined("There are no clusters, or no reference labels from 0 up.", name)
    return scores


class _Clusters(NamedTuple):
    """Those with points in one tile."""

    ids: np.ndarray
    places: np.ndarray  # in the cloud's list
    sizes: np.ndarray
    centroids: np.ndarray

    def members(self, tile: LabelledTile) -> tuple[Queries, np.ndarray]:
        """The tile's clustered points, and the position of each one's cluster here."""
        points, rows, ids = tile.load()
        clustered = np.flatnonzero(ids >= 0)
        positions = np.searchsorted(self.ids, ids[clustered])
        return Queries(points.take(clustered, axis=1), self.places[positions], rows[clustered]), positions


def _measure(
    tile: LabelledTile, space: Space, sampling: Sampling, own: _Clusters
) -> tuple[np.ndarray, np.ndarray, Queries]:
    members, positions = own.members(tile)
    steps = members.points - own.centroids.take(positions, axis=1)
    sums = np.bincount(positions, space.lengths(steps), len(own.ids))
    return sums, steps @ steps.T, sampling.choose(members, own.sizes[positions])


def _sum_distances(
    workers: Workers,
    tiles: list[LabelledTile],
    own: list[_Clusters],
    space: Space,
    geometry: Geometry,
    pairs: np.ndarray,
) -> np.ndarray:
    """Each tile gets the pairs whose cluster it holds a part of."""
    order = np.argsort(pairs[:, 1], kind="stable")
    edges = np.searchsorted(pairs[order, 1], np.arange(len(geometry.sizes) + 1))
    jobs, asked = [], []
    for tile, clusters in zip(tiles, own, strict=True):
        starts, counts = edges[clusters.places], edges[clusters.places + 1] - edges[clusters.places]
        asked.append(order[np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())])
        queries, targets = geometry.queries.points[:, pairs[asked[-1], 0]], pairs[asked[-1], 1]
        jobs.append(tile.job(_partial_sums, space, geometry.sampling, clusters, queries, targets))
    sums = np.zeros((3, len(pairs)))
    for chosen, part in zip(asked, workers.run("Silhouette", jobs), strict=True):
        sums[:, chosen] += part
    return sums


def _partial_sums(
    tile: LabelledTile, space: Space, sampling: Sampling, own: _Clusters, queries: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    members, positions = own.members(tile)
    stand_ins = members.take(np.flatnonzero(sampling.stands_in(members.rows, own.sizes[positions])))
    return silhouette.partial_sums(space, stand_ins, queries, targets)


def _tabulate(tile: LabelledTile, column: int) -> Contingency | None:
    (values,), _, ids = tile.load((column,))
    known = ~np.isnan(values)
    values = values[known]
    if (values != np.round(values)).any() or (np.abs(values) > 2**62).any():
        return None
    return Contingency.of(ids[known], values.astype(np.int64))
