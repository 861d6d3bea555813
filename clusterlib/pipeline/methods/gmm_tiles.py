"""A mixture for each tile with its halo, merged across seams and refitted as one."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterlib.algorithms.mixture import merging
from clusterlib.algorithms.mixture.models import Covariance, Mixture, Statistics, fit
from clusterlib.algorithms.mixture.starts import in_compact_blocks
from clusterlib.algorithms.sampling import draws
from clusterlib.algorithms.seams import SeamPoints
from clusterlib.io.store import Record, Store
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.methods import ClusteredTiles, Method
from clusterlib.pipeline.methods.global_fit import (
    EM_ITERATIONS,
    em_regularisation,
    em_tolerance,
    label_tile,
    tile_statistics,
)
from clusterlib.pipeline.resident import Passes, TilePoints, passes_over
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.seams import link_tiles, write_seam
from clusterlib.pipeline.tiles import TileRead, Tiling
from clusterlib.workers import Job, Workers

# A tile's own fit sees about this many of its points. The refit sees all.
_SAMPLE_POINTS = 30_000
# Of the typical tile's largest standard deviation, which makes about a sixth of its side.
_HALO_DEVIATIONS = 0.6
# A tile's points are scored against the components that come within this many standard deviations of it.
_REACH_DEVIATIONS = 10
_REFIT_ROUNDS = 8


class _Recipe(NamedTuple):
    most: int
    kind: Covariance
    regularisation: float
    seed: int
    halo: float
    rate: float


class TileMixtures(Method):
    follows_tiling = True
    resample_kinds = ("subset", "noise", "start")

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.most = self.settings.max_components or 128
        self.given_halo = run.length("halo", self.settings.halo)
        self.description = f"A Gaussian mixture of up to {self.most} components for each tile"

    def cluster(self, workers: Workers, tiling: Tiling) -> ClusteredTiles:
        self.tiling = tiling
        with passes_over(self.run, workers, tiling, compact=True) as passes:
            group = self.group("labels", tiling)
            if passes.moments.points == 0:
                return ClusteredTiles(group, [])
            recipe, fits = self._recipe(passes), self.group("tile-fits", tiling)
            records = self._fit_tiles(workers, fits, recipe)
            refit = self.group("fits", tiling)
            fitted = self.run.record_once(
                refit, partial(self._merge_and_refit, workers, passes, fits, records, recipe, refit)
            )
            mixture = _read_mixture(self.run.store, refit, recipe)
            labellers = [
                partial(label_tile, mixture.take(np.array(near, int)), self.settings.outlier_distance)
                for near in fitted["near"]
            ]
            self.run.resolved |= {"halo": recipe.halo, "max_components": self.most}
            if full := sum(record["components"] >= 0.9 * self.most for record in records):
                self.run.warnings.append(
                    f"{full} of {len(records)} tiles use nearly all of their {self.most} components, so clusters "
                    "may be coarser than BIC would have them. For finer ones lower --tile-points."
                )
            return ClusteredTiles(group, passes.label(group, labellers.__getitem__), fitted)

    def merge(self, workers: Workers, tiling: Tiling, tiles: ClusteredTiles) -> Labels:
        numbers = [np.array(near, int) for near in tiles.fitted.get("near", ())]
        labels = self.finish(tiles, lambda group: self.write_lookup(group, tiles, numbers))
        if tiles.records:
            score = sum(record["score"] for record in tiles.records) / labels.catalog.count
            self.run.model = tiles.fitted["summary"] | {"log_likelihood": score}
            if not self.run.model["converged"]:
                self.run.warnings.append(
                    "The refit had not converged, and the labels are its last ones. Raise --max-iterations."
                )
        return labels

    def _recipe(self, passes: Passes) -> _Recipe:
        settings, filled = self.settings, [moments for moments in passes.tile_moments if moments.points]
        halo = self.given_halo
        if halo is None:
            halo = _HALO_DEVIATIONS * float(np.median([np.sqrt(moments.variances.max()) for moments in filled]))
        # One rate for all, so that neighbours sample the same points of the band that they share.
        rate = min(_SAMPLE_POINTS / float(np.percentile([moments.points for moments in filled], 75)), 1.0)
        regularisation = em_regularisation(settings, passes)
        return _Recipe(self.most, settings.covariance or "full", regularisation, settings.seed, halo, rate)

    def _fit_tiles(self, workers: Workers, group: str, recipe: _Recipe) -> list[Record]:
        jobs = {}
        for tile, count in enumerate(self.tiling.counts):
            read = self.tiling.read(tile, self.selection, recipe.halo)
            jobs[f"{group}/{tile}"] = Job(f"tile {tile}", count, partial(_fit_tile, f"{group}/{tile}", read, recipe))
        return self.run.run_once(workers, "Clustering", jobs)

    def _merge_and_refit(
        self, workers: Workers, passes: Passes, fits: str, records: list[Record], recipe: _Recipe, group: str
    ) -> Record:
        counts = [record["components"] for record in records]
        parts = [_read_mixture(self.run.store, f"{fits}/{tile}", recipe) for tile in np.flatnonzero(counts)]
        weights, means, covariances = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("weights", "means", "covariances")
        )
        owned = np.concatenate([record["owned"] for record in records])
        views, tiles = (
            Mixture(weights, means, covariances, recipe.kind, recipe.regularisation),
            np.repeat(np.arange(len(counts)), counts),
        )
        links, _ = link_tiles(self.run, workers, self.tiling, fits, records, np.cumsum([0, *counts]), recipe.halo)
        mixture = merging.merge_views(views, tiles, owned, links)

        tolerance = em_tolerance(self.settings)
        boxes = np.array(passes.all("Finding bounds", _bounds))
        iterations = 0
        for round_number in range(1, _REFIT_ROUNDS + 1):
            gather = partial(_gather, passes, boxes)
            mixture, progress = fit(mixture, gather, tolerance, self.settings.max_iterations or EM_ITERATIONS)
            iterations += progress.iterations
            mixture = mixture.take(np.flatnonzero(mixture.weights * passes.moments.points >= 0.5))
            if len(parts) == 1 or round_number == _REFIT_ROUNDS:
                break
            before, mixture = mixture, merging.absorb_duplicates(mixture, recipe.rate * passes.moments.points)
            if len(mixture.means) == len(before.means):
                break
        _write_mixture(self.run.store, group, mixture)
        summary = {"tile_components": sum(counts), "components": len(mixture.means)}
        summary |= {"iterations": iterations, "converged": progress.converged}
        return {"near": [near.tolist() for near in _near(mixture, boxes)], "summary": summary}


def _fit_tile(group: str, tile: TileRead, recipe: _Recipe) -> Record:
    store = tile.with_halo.store
    points, rows, owned = tile.load_for_clustering(lambda rows: draws(rows, recipe.seed) < recipe.rate)
    order = in_compact_blocks(points)
    points, rows, owned = points.take(order, axis=1), rows[order], owned[order]
    if not owned.any():
        return {"components": 0, "owned": [], "seam_points": 0}
    mixture = merging.fit_by_bic(points, recipe.most, recipe.kind, recipe.regularisation, recipe.seed)
    labels, count = mixture.assign(points).labels, len(mixture.means)
    _write_mixture(store, group, replace(mixture, weights=mixture.weights * len(rows)))
    band = ~tile.box.grown(-recipe.halo).holds(points)
    seam = write_seam(store, group, SeamPoints(rows[band], labels[band], owned[band]))
    return seam | {"components": count, "owned": np.bincount(labels[owned], minlength=count).tolist()}


def _bounds(tile: TilePoints) -> np.ndarray:
    return np.array([tile.points.min(axis=1, initial=np.inf), tile.points.max(axis=1, initial=-np.inf)])


def _near(mixture: Mixture, boxes: np.ndarray) -> list[np.ndarray]:
    """For each tile's bounds, the components in reach, and never none."""
    deviations = np.sqrt(np.diagonal(mixture.covariances, axis1=1, axis2=2))
    near = []
    for low, high in boxes:
        gaps = (np.maximum(low - mixture.means, mixture.means - high) / deviations).max(axis=1)
        near.append(
            np.flatnonzero(gaps <= max(gaps.min(), 0) + _REACH_DEVIATIONS) if (low <= high).all() else np.zeros(1, int)
        )
    return near


def _gather(passes: Passes, boxes: np.ndarray, mixture: Mixture) -> Statistics:
    near = _near(mixture, boxes)
    parts = passes.each("Refitting", [partial(tile_statistics, mixture.take(components)) for components in near])
    totals = [np.zeros(array.shape) for array in (mixture.weights, mixture.means, mixture.covariances)]
    for components, part in zip(near, parts, strict=True):
        for total, values in zip(totals, part[:3], strict=True):
            total[components] += values
    return Statistics(totals[0], totals[1], totals[2], sum(part.score for part in parts))


def _write_mixture(store: Store, group: str, mixture: Mixture) -> None:
    count = len(mixture.means)
    store.write(
        f"{group}/mixture", np.vstack([mixture.means.T, mixture.covariances.reshape(count, -1).T, mixture.weights])
    )


def _read_mixture(store: Store, group: str, recipe: _Recipe) -> Mixture:
    values = store.read(f"{group}/mixture").T
    dimensions = int(np.sqrt(values.shape[1] - 1))
    covariances = values[:, dimensions:-1].reshape(-1, dimensions, dimensions)
    return Mixture(values[:, -1], values[:, :dimensions], covariances, recipe.kind, recipe.regularisation)
