"""The settings of a run. Each field is an option of `pointquilt run`, a key of the config file and a flow parameter."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from clusterlib.errors import InputError
from clusterlib.limits import LARGEST_EPS, MOST_COMPONENTS, MOST_DIMENSIONS, SMALLEST_EPS
from clusterlib.names import plain
from clusterlib.registry import ALGORITHMS, foreign_settings
from clusterlib.units import parse_length, parse_unit


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int) else value


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


def _as_pairs(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [item.rpartition("=") for item in value.split(",")]
    if not all(name for name, _, _ in pairs):
        raise ValueError("write it as NAME=NUMBER, such as Z=0.5,Intensity=0.01")
    return {name.strip(): number for name, _, number in pairs}


Number = Annotated[float, BeforeValidator(_not_a_switch), Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0, le=1e50)]
Length = Annotated[float | str | None, BeforeValidator(_not_a_switch)]
Place = Annotated[str | None, BeforeValidator(lambda place: str(place) if isinstance(place, PurePath) else place)]
Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Count = Annotated[Whole, Field(ge=1, le=2**53)]
Classes = Annotated[list[Annotated[Whole, Field(ge=0, le=255)]], BeforeValidator(_as_list)]
Dimensions = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1, max_length=MOST_DIMENSIONS)]


class Settings(BaseModel):
    """How to cluster, and on what machinery."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    algorithm: str = Field("dbscan", description=f"one of {', '.join(ALGORITHMS)}")
    eps: Length = Field(
        None,
        description="DBSCAN's neighbour distance (default: estimated), or a dendrogram's cut: 0.5, 0.5m or 2ft",
    )
    min_samples: Count = Field(5, description="neighbours within eps, itself included, that make a point a core point")
    k: Count | None = Field(None, description="number of clusters in the whole cloud")
    scope: Literal["tile", "global"] | None = Field(
        None, description="a GMM for each tile (the default without k), or a global one"
    )
    covariance: Literal["full", "diag", "tied", "spherical"] | None = Field(
        None, description="shape of a GMM's components (default: full)"
    )
    max_components: Annotated[Whole, Field(ge=1, le=1024)] | None = Field(
        None, description="most components that BIC may choose (default: 128 for a tile, 32 globally)"
    )
    halo: Length = Field(None, description="width of the halo of a tile's GMM (default: about a sixth of a tile)")
    outlier_distance: Positive | None = Field(
        None, description="points beyond this Mahalanobis distance from their component become noise"
    )
    regularisation: Positive | None = Field(None, description="added to a GMM's variances (default: up to 1e-6)")
    max_iterations: Count | None = Field(None, description="of a fit (default: 100, and 300 for k-means)")
    tolerance: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="of a fit, as in scikit-learn (default: 1e-3, and 1e-4 for k-means)"
    )
    model: Place = Field(None, description="apply an earlier run's model.json, without fitting")
    start: Place = Field(None, description="fit from an earlier run's model.json")
    linkage: Literal["single", "complete", "average", "centroid", "ward", "variance", "divisive"] | None = Field(
        None, description="of hierarchical clustering (default: ward, or average where the metric has no means)"
    )
    metric: Literal["euclidean", "manhattan", "mahalanobis", "pearson"] = Field(
        "euclidean", description="distance of DBSCAN and hierarchical clustering"
    )
    weights: Annotated[dict[str, Positive], BeforeValidator(_as_pairs)] = Field(
        {}, description="factors for dimensions, such as Z=0.5,Intensity=0.01"
    )
    standardise: bool = Field(False, description="divide each dimension by its standard deviation, before the weights")
    dims: Dimensions | None = Field(None, description="dimensions to cluster, or auto to select them (default: X,Y,Z)")
    classes: Annotated[Classes, Field(min_length=1)] | None = Field(
        None, description="cluster only these classes, such as 5,6"
    )
    exclude_classes: Classes = Field([], description="leave out these classes, such as 2,7")
    min_cluster_size: Count | None = Field(None, description="clusters with fewer points become noise")
    max_cluster_size: Count | None = Field(None, description="clusters with more points become noise")
    unit: str | None = Field(None, description="unit of a cloud without a CRS, such as ft or usft (default: m)")
    reference: str | None = Field(None, description="a dimension with true labels to score against")
    stability: Annotated[Whole, Field(ge=0, le=1000)] = Field(5, description="number of resamples; 0 for none")
    resample_kinds: Annotated[list[Literal["subset", "noise", "start"]] | None, BeforeValidator(_as_list)] = Field(
        None, description="of subset, noise and start, taken in turn (default: all that suit the algorithm)"
    )
    resample_fraction: Annotated[Number, Field(gt=0, lt=1)] = Field(0.8, description="share of the points in a subset")
    resample_noise: Annotated[Number, Field(gt=0, le=1)] = Field(
        0.1, description="most that noise moves a point, as a share of eps or of the point spacing"
    )
    tsne: Literal["points", "clusters"] | None = Field(None, description="also save a t-SNE projection of these")
    values: Annotated[Annotated[list[Positive], Field(max_length=200)] | None, BeforeValidator(_as_list)] = Field(
        None, description="the values of eps or k that tune tries (default: chosen for the data)"
    )
    labels_only: bool = Field(False, description="write the labelled points and the summary, and no scores or table")
    seed: Annotated[Whole, Field(ge=0, lt=2**32)] = Field(0, description="every random choice follows from it")
    tile_points: Count = Field(1_000_000, description="most points that a tile owns")
    workers: Annotated[Whole, Field(ge=1, le=1024)] | None = Field(
        None, description="local worker processes (default: one for each core)"
    )
    memory: ByteSize | None = Field(
        None, description="memory for each worker, such as 2GB (default: a share of the machine's)"
    )
    scheduler: str | None = Field(None, description="address of a Dask cluster to use instead of local workers")
    reader: Literal["auto", "pdal", "laspy"] = Field(
        "auto", description="what decodes LAS and LAZ; auto is PDAL where it is installed"
    )

    @property
    def has_lengths(self) -> bool:
        """Whether distances have the cloud's unit."""
        return self.metric in ("euclidean", "manhattan") and not self.standardise

    @field_validator("algorithm")
    @classmethod
    def _check_algorithm(cls, algorithm: str) -> str:
        if algorithm not in ALGORITHMS:
            raise ValueError(suggestion(algorithm, ALGORITHMS).removesuffix("."))
        return algorithm

    @field_validator("eps", "halo")
    @classmethod
    def _check_length(cls, eps: float | str | None) -> float | str | None:
        if eps is None:
            return None
        number, unit = parse_length(eps)
        if not SMALLEST_EPS <= number <= LARGEST_EPS:
            raise ValueError(f"it must be a length above zero (from {SMALLEST_EPS} to {LARGEST_EPS}), such as 0.5")
        return eps if unit else number

    @field_validator("unit")
    @classmethod
    def _check_unit(cls, unit: str | None) -> str | None:
        return None if unit is None else parse_unit(unit).name

    @field_validator("dims")
    @classmethod
    def _check_dims(cls, dims: list[str] | None) -> list[str] | None:
        if dims and len({plain(name) for name in dims} - {""}) < len(dims):
            raise ValueError("name each dimension once, such as X,Y,Intensity")
        return dims

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.min_cluster_size and self.max_cluster_size and self.min_cluster_size > self.max_cluster_size:
            raise ValueError("min-cluster-size is above max-cluster-size, so no cluster could stay; swap them")
        if self.model and self.start:
            raise ValueError("model applies a saved model and start fits on from one; give only one")
        # A saved model names its own algorithm.
        for name in () if self.model or self.start else sorted(foreign_settings(self.algorithm)):
            if getattr(self, name) != type(self).model_fields[name].default:
                users = " or ".join(algorithm for algorithm, names in ALGORITHMS.items() if name in names)
                raise ValueError(
                    f"{name.replace('_', '-')} means nothing to {self.algorithm}; drop it, or use algorithm {users}"
                )
        if self.algorithm != "hierarchical" and (self.k or 0) > MOST_COMPONENTS:
            raise ValueError(f"k can be at most {MOST_COMPONENTS:,}; for more clusters use dbscan, or gmm without k")
        if self.metric == "mahalanobis" and (self.weights or self.standardise):
            raise ValueError(
                "Mahalanobis distance undoes any scaling, so weights and standardise mean nothing; drop them"
            )
        if self.labels_only and (self.reference or self.tsne):
            raise ValueError(
                "labels-only leaves out all scores, so reference and tsne mean nothing; drop one or the other"
            )
        if self.scheduler and self.workers:
            raise ValueError("workers counts local workers, and scheduler uses a cluster's own; give only one")
        return self


def check_settings(values: Mapping[str, Any]) -> Settings:
    """Settings from values as users give them, or an `InputError` with a line for each wrong one."""
    try:
        return Settings(**values)
    except ValidationError as error:
        lines = {}
        for problem in error.errors():
            name = str(problem["loc"][0]) if problem["loc"] else ""
            reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            if problem["type"] == "extra_forbidden":
                options = [field.replace("_", "-") for field in Settings.model_fields]
                lines[name] = f"{name!r} is not a setting. {suggestion(name, options)}"
            elif name:
                lines.setdefault(name, f"{name.replace('_', '-')} cannot be {values[name]!r}: {reason}.")
            else:
                lines[name] = f"{reason}."
        raise InputError("\n".join(lines.values())) from None


def suggestion(wrong: str, known: Iterable[str]) -> str:
    by_plain_name = {plain(name): name for name in known}
    close = difflib.get_close_matches(plain(wrong), by_plain_name, n=1, cutoff=0.7)
    guess = f"Did you mean {by_plain_name[close[0]]}? " if close else ""
    return f"{guess}The choices are: {', '.join(list(by_plain_name.values())[:60])}."
