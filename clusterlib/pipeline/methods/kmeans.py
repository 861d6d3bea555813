"""k-means of the whole cloud."""

from typing import Any

from clusterlib.algorithms.mixture.models import Centres
from clusterlib.algorithms.mixture.starts import Mapper, start_centres
from clusterlib.errors import InputError
from clusterlib.io.model_file import SavedModel
from clusterlib.pipeline.methods import Method
from clusterlib.pipeline.methods.global_fit import GlobalFit
from clusterlib.pipeline.resident import Passes
from clusterlib.pipeline.run import Run


class KMeans(GlobalFit[Centres]):
    default_iterations = 300

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        if self.settings.k is None:
            raise InputError("k is not set. Give the number of clusters with --k, or let --algorithm gmm choose it.")
        self.k = self.settings.k
        self.description = f"k-means with k {self.k}"

    def start(self, passes: Passes, run_all: Mapper) -> Centres:
        return start_centres(passes.start_sample(self.k), self.k, self.settings.seed, run_all)

    def load(self, saved: SavedModel, passes: Passes | None) -> Centres:
        return saved.centres()

    def tolerance(self, passes: Passes) -> float:
        relative = 1e-4 if self.settings.tolerance is None else self.settings.tolerance
        return relative * float(passes.moments.variances.mean())

    def describe_fit(self, model: Centres, score: float, points: int) -> dict[str, Any]:
        return {"components": self.k, "inertia": abs(score)}


def choose(run: Run) -> Method:
    return KMeans(run)
