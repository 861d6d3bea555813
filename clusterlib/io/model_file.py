"""`model.json`: a fitted global model, with all that it takes to apply it to another survey."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from clusterlib.algorithms.metrics import Space
from clusterlib.algorithms.mixture.models import Centres, Covariance, Mixture
from clusterlib.errors import InputError
from clusterlib.io.source import reading
from clusterlib.limits import LARGEST_MODEL_BYTES, MOST_COMPONENTS
from clusterlib.paths import user_path

MODEL_FILE = "model.json"


class SavedModel(BaseModel):
    """Component i is cluster i. Means and covariances are those of the points' images in `space`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal[1] = 1
    algorithm: Literal["gmm", "kmeans"]
    dims: list[str]
    unit: str | None = None
    crs: str | None = None
    measured_in: str | None = None
    space: Space = Space()
    means: list[list[float]]
    weights: list[float] | None = None
    covariance: Covariance = "full"
    covariances: list[list[list[float]]] | None = None

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        count, dimensions = len(self.means), len(self.dims)
        if not 0 < count <= MOST_COMPONENTS or np.shape(self.means) != (count, dimensions):
            raise ValueError(f"means must be 1 to {MOST_COMPONENTS} rows with a number for each of dims")
        space = self.space
        if space.metric != "euclidean" or len(space.centre or self.dims) != dimensions:
            raise ValueError("space does not fit dims")
        if space.matrix is not None and (
            np.shape(space.matrix) != (dimensions,) * 2 or not np.any(space.matrix, 1).all()
        ):
            raise ValueError("space does not fit dims")
        if self.algorithm == "gmm":
            if not self.weights or len(self.weights) != count or min(self.weights) <= 0:
                raise ValueError("weights must be a positive number for each mean")
            if not self.covariances or np.shape(self.covariances) != (count, dimensions, dimensions):
                raise ValueError("covariances must be a whole matrix for each mean")
            np.linalg.cholesky(self.covariances)
        return self

    def centres(self) -> Centres:
        return Centres(np.array(self.means))

    def mixture(self, regularisation: float) -> Mixture:
        weights = np.array(self.weights)
        return Mixture(
            weights / weights.sum(), np.array(self.means), np.array(self.covariances), self.covariance, regularisation
        )

    def with_parameters(self, model: Centres | Mixture) -> SavedModel:
        values: dict[str, object] = {"means": model.means.tolist()}
        if isinstance(model, Mixture):
            values |= {
                "weights": model.weights.tolist(),
                "covariances": model.covariances.tolist(),
                "covariance": model.kind,
            }
        return self.model_copy(update=values)

    def write(self, folder: Path) -> str:
        unused = {"weights", "covariance", "covariances"} if self.algorithm == "kmeans" else None
        (folder / MODEL_FILE).write_text(self.model_dump_json(indent=1, exclude=unused) + "\n", encoding="utf-8")
        return MODEL_FILE


def read_model(place: str) -> SavedModel:
    """From the file, or from the output folder that holds it."""
    path = user_path(place)
    path = path / MODEL_FILE if path.is_dir() else path
    remedy = f"Give the {MODEL_FILE} of a run with --algorithm kmeans, or gmm with --scope global."
    try:
        with reading(path):
            if path.stat().st_size > LARGEST_MODEL_BYTES:
                raise InputError(f"{path}: too large for a model. {remedy}")
            return SavedModel.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text. {remedy}") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
        raise InputError(f"{path}: it is not a model: {cause}. {remedy}") from None
