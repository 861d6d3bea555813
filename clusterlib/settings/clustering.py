"""The algorithm, and how its clusters are scored."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from clusterlib.limits import LARGEST_EPS, SMALLEST_EPS
from clusterlib.registry import ALGORITHMS
from clusterlib.settings.fields import (
    Count,
    Length,
    Number,
    Place,
    Positive,
    Section,
    Whole,
    as_list,
    as_pairs,
    shown_as,
    suggestion,
)
from clusterlib.units import parse_length


class ClusteringSettings(Section):
    algorithm: str = Field(
        "dbscan",
        json_schema_extra=shown_as("NAME") | {"enum": list(ALGORITHMS)},
        description=f"one of {', '.join(ALGORITHMS)}",
    )
    eps: Length = Field(
        None,
        json_schema_extra=shown_as("LENGTH"),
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
    halo: Length = Field(
        None,
        json_schema_extra=shown_as("LENGTH"),
        description="width of the halo of a tile's GMM (default: about a sixth of a tile)",
    )
    outlier_distance: Positive | None = Field(
        None, description="points beyond this Mahalanobis distance from their component become noise"
    )
    regularisation: Positive | None = Field(None, description="added to a GMM's variances (default: up to 1e-6)")
    max_iterations: Count | None = Field(None, description="of a fit (default: 100, and 300 for k-means)")
    tolerance: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="of a fit, as in scikit-learn (default: 1e-3, and 1e-4 for k-means)"
    )
    model: Place = Field(
        None, json_schema_extra=shown_as("FILE"), description="apply an earlier run's model.json, without fitting"
    )
    start: Place = Field(None, json_schema_extra=shown_as("FILE"), description="fit from an earlier run's model.json")
    linkage: Literal["single", "complete", "average", "centroid", "ward", "variance", "divisive"] | None = Field(
        None, description="of hierarchical clustering (default: ward, or average where the metric has no means)"
    )
    metric: Literal["euclidean", "manhattan", "mahalanobis", "pearson"] = Field(
        "euclidean", description="distance of DBSCAN and hierarchical clustering"
    )
    weights: Annotated[dict[str, Positive], BeforeValidator(as_pairs)] = Field(
        {}, json_schema_extra=shown_as("Z=0.5"), description="factors for dimensions, such as Z=0.5,Intensity=0.01"
    )
    standardise: bool = Field(False, description="divide each dimension by its standard deviation, before the weights")
    min_cluster_size: Count | None = Field(None, description="clusters with fewer points become noise")
    max_cluster_size: Count | None = Field(None, description="clusters with more points become noise")
    reference: str | None = Field(
        None, json_schema_extra=shown_as("DIM"), description="a dimension with true labels to score against"
    )
    stability: Annotated[Whole, Field(ge=0, le=1000)] = Field(5, description="number of resamples; 0 for none")
    resample_kinds: Annotated[list[Literal["subset", "noise", "start"]] | None, BeforeValidator(as_list)] = Field(
        None,
        json_schema_extra=shown_as("subset,noise"),
        description="of subset, noise and start, taken in turn (default: all that suit the algorithm)",
    )
    resample_fraction: Annotated[Number, Field(gt=0, lt=1)] = Field(0.8, description="share of the points in a subset")
    resample_noise: Annotated[Number, Field(gt=0, le=1)] = Field(
        0.1, description="most that noise moves a point, as a share of eps or of the point spacing"
    )
    tsne: Literal["points", "clusters"] | None = Field(None, description="also save a t-SNE projection of these")
    values: Annotated[Annotated[list[Positive], Field(max_length=200)] | None, BeforeValidator(as_list)] = Field(
        None,
        json_schema_extra=shown_as("A,B,C"),
        description="the values of eps or k that tune tries (default: chosen for the data)",
    )
    seed: Annotated[Whole, Field(ge=0, lt=2**32)] = Field(0, description="every random choice follows from it")
    tile_points: Count = Field(1_000_000, description="most points that a tile owns")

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
