"""One model for the whole cloud. Each pass sums the tiles' statistics, so the fit is that of the cloud in one piece."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from clusterlib.algorithms.mixture.models import Centres, Mixture, Statistics, default_regularisation, fit
from clusterlib.algorithms.mixture.starts import Mapper
from clusterlib.algorithms.resampling import Resample
from clusterlib.io.model_file import SavedModel
from clusterlib.io.store import Record, Store
from clusterlib.names import NOISE
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.methods import ClusteredTiles, Method
from clusterlib.pipeline.resident import Passes, TilePoints, passes_over
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.settings import Settings
from clusterlib.workers import Job, Workers

# With more components than this, skipping the far ones repays ordering the points.
_FEW_COMPONENTS = 24
EM_ITERATIONS = 100


class GlobalFit[Model: (Centres, Mixture)](Method):
    default_iterations: int

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        if not self.settings.model:
            self.resample_kinds = ("subset", "noise", "start")

    def settings_for(self, resample: Resample) -> dict[str, Any]:
        return {"k": self.run.resolved["k"], "max_components": None}

    @abstractmethod
    def start(self, passes: Passes, run_all: Mapper) -> Model: ...

    @abstractmethod
    def load(self, saved: SavedModel, passes: Passes | None) -> Model:
        """With `passes` the model will be fitted further."""

    @abstractmethod
    def tolerance(self, passes: Passes) -> float: ...

    @abstractmethod
    def describe_fit(self, model: Model, score: float, points: int) -> dict[str, Any]:
        """For the summary, given the summed score of all points."""

    def cluster(self, workers: Workers, tiling: Tiling) -> ClusteredTiles:
        compact = self.settings.algorithm == "gmm" and (self.settings.k or 0) > _FEW_COMPONENTS
        with passes_over(self.run, workers, tiling, compact) as passes:
            fitted = self.run.record_once(self.group("fits", tiling), partial(self._fit, workers, tiling, passes))
            group = self.group("labels", tiling)
            if not fitted:
                return ClusteredTiles(group, [])
            label = partial(label_tile, self.load(SavedModel(**fitted["model"]), None), self.settings.outlier_distance)
            return ClusteredTiles(group, passes.label(group, lambda _: label), fitted)

    def merge(self, workers: Workers, tiling: Tiling, tiles: ClusteredTiles) -> Labels:
        count = tiles.records[0]["labels"] if tiles.records else 0
        # A model that is only applied keeps its numbers, so that a cluster means the same in every survey.
        numbers, applied = [np.arange(count)] * len(tiles.records), bool(self.settings.model)
        labels = self.finish(tiles, lambda group: self.write_lookup(group, tiles, numbers, keep_numbers=applied))
        if not tiles.records:
            return labels

        saved = SavedModel(**tiles.fitted["model"])
        model = self.load(saved, None)
        ids = self.run.store.read(labels.lookup, 1, count + 1)[0]
        if not applied:
            saved = saved.with_parameters(model.take(np.argsort(ids == NOISE, kind="stable")))
        labels.files.append(saved.write(self.run.staging))
        score = sum(record["score"] for record in tiles.records)
        self.run.model = self.describe_fit(model, score, labels.catalog.count) | tiles.fitted["progress"]
        self.run.resolved["k"] = count
        if tiles.fitted["progress"].get("converged") is False:
            self.run.warnings.append(
                f"The fit had not converged after {self.run.model['iterations']} iterations, and the labels are "
                "those of the last. Raise --max-iterations, or go on from there with --start."
            )
        if labels.clusters < count and not (
            applied
            or self.settings.outlier_distance
            or self.settings.min_cluster_size
            or self.settings.max_cluster_size
        ):
            self.run.warnings.append(
                f"{count - labels.clusters} of the {count} components are no point's first choice."
            )
        return labels

    def _fit(self, workers: Workers, tiling: Tiling, passes: Passes) -> Record:
        def run_all(calls: Sequence[Callable[[], Any]]) -> list[Any]:
            return workers.run_pass("Trying starts", [Job(f"start {n}", 0, call) for n, call in enumerate(calls)])

        def gather(model: Model) -> Statistics:
            return Statistics.total(passes.all("Fitting", partial(tile_statistics, model)))

        run, saved = self.run, self.run.saved_model
        if passes.moments.points == 0:
            return {}
        if saved and self.settings.model:
            return {"model": saved.model_dump(), "progress": {}}
        start = self.load(saved, passes) if saved else self.start(passes, run_all)
        model, progress = fit(
            start, gather, self.tolerance(passes), self.settings.max_iterations or self.default_iterations
        )
        frame = {
            "unit": run.survey.frame.unit.name,
            "measured_in": run.survey.frame.plane,
            "crs": run.survey.frame.crs_name,
        }
        context: Any = {"algorithm": self.settings.algorithm, "dims": list(run.survey.columns.dims), **frame}
        blank = SavedModel.model_construct(space=tiling.space, **context)
        return {
            "model": blank.with_parameters(model).model_dump(),
            "progress": {"iterations": progress.iterations, "converged": progress.converged},
        }


def em_tolerance(settings: Settings) -> float:
    return 1e-3 if settings.tolerance is None else settings.tolerance


def em_regularisation(settings: Settings, passes: Passes) -> float:
    return settings.regularisation or default_regularisation(passes.moments.variances)


def tile_statistics(model: Centres | Mixture, tile: TilePoints) -> Statistics:
    return model.statistics(tile.points)


def label_tile(
    model: Centres | Mixture, outlier_distance: float | None, store: Store, group: str, tile: TilePoints
) -> Record:
    if isinstance(model, Centres):
        labels, statistics = model.nearest(tile.points)
        return tile.write_labels(store, group, labels, len(model.means)) | {"score": statistics.score}
    assigned = model.assign(tile.points)
    assigned.labels[assigned.distances > (outlier_distance or np.inf)] = NOISE
    record = tile.write_labels(store, group, assigned.labels, len(model.means), assigned.probabilities)
    return record | {"score": float(assigned.log_likelihoods.sum())}
