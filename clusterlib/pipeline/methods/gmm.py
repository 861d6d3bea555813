"""Gaussian mixtures: one for the whole cloud, or one for each tile."""

from typing import Any

from clusterlib.algorithms.mixture.models import Mixture
from clusterlib.algorithms.mixture.starts import Mapper, start_mixture
from clusterlib.errors import InputError
from clusterlib.io.model_file import SavedModel
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.methods import ClusteredTiles, Method
from clusterlib.pipeline.methods.global_fit import EM_ITERATIONS, GlobalFit, em_regularisation, em_tolerance
from clusterlib.pipeline.methods.gmm_tiles import TileMixtures
from clusterlib.pipeline.resident import Passes
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.workers import Workers


class GlobalMixture(GlobalFit[Mixture]):
    default_iterations = EM_ITERATIONS

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.most = self.settings.max_components or 32
        count = f"k {self.settings.k}" if self.settings.k else f"k chosen by BIC, up to {self.most}"
        self.description = f"One Gaussian mixture with {count}"

    def start(self, passes: Passes, run_all: Mapper) -> Mixture:
        settings = self.settings
        sample = passes.start_sample(settings.k or self.most)
        regularisation = em_regularisation(settings, passes)
        return start_mixture(
            sample, settings.k, self.most, settings.covariance or "full", regularisation, settings.seed, run_all
        )

    def load(self, saved: SavedModel, passes: Passes | None) -> Mixture:
        return saved.mixture(em_regularisation(self.settings, passes) if passes else 0)

    def tolerance(self, passes: Passes) -> float:
        return em_tolerance(self.settings)

    def describe_fit(self, model: Mixture, score: float, points: int) -> dict[str, Any]:
        return {
            "components": len(model.means),
            "log_likelihood": score / points,
            "bic": model.bic(score / points, points),
        }

    def merge(self, workers: Workers, tiling: Tiling, tiles: ClusteredTiles) -> Labels:
        labels = super().merge(workers, tiling, tiles)
        if self.settings.k is None and self.run.resolved.get("k") == self.most:
            self.run.warnings.append(f"BIC chose the most components allowed, {self.most}. See --max-components.")
        return labels


def choose(run: Run) -> Method:
    settings = run.settings
    scope = run.resolved["scope"] = settings.scope or ("global" if settings.k else "tile")
    run.resolved["covariance"] = settings.covariance or "full"
    if scope == "tile" and settings.k:
        raise InputError(
            "k and saved models are for the whole cloud, and scope tile has a number for each tile. Drop one."
        )
    if scope == "global" and settings.halo is not None:
        raise InputError("A global mixture has no halo. Leave halo out, or use --scope tile.")
    if settings.k and settings.max_components:
        raise InputError("k fixes the number of components, so max-components means nothing. Give only one.")
    return GlobalMixture(run) if scope == "global" else TileMixtures(run)
