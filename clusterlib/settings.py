"""The settings of a run. Each field is an option of `pointquilt run`, a key of the config file and a flow parameter."""

import difflib
from collections.abc import Iterable, Mapping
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
from clusterlib.limits import LARGEST_EPS, MOST_DIMENSIONS, SMALLEST_EPS
from clusterlib.names import plain
from clusterlib.units import parse_length, parse_unit


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int) else value


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Count = Annotated[Whole, Field(ge=1, le=2**53)]
Classes = Annotated[list[Annotated[Whole, Field(ge=0, le=255)]], BeforeValidator(_as_list)]
Dimensions = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1, max_length=MOST_DIMENSIONS)]


class Settings(BaseModel):
    """How to cluster, and on what machinery."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    algorithm: Literal["dbscan"] = Field("dbscan", description="the clustering algorithm")
    eps: Annotated[float | str | None, BeforeValidator(_not_a_switch)] = Field(
        None, description="neighbour distance: a number in the cloud's unit, or a length such as 0.5m or 2ft"
    )
    min_samples: Count = Field(5, description="neighbours within eps, itself included, that make a point a core point")
    dims: Dimensions | None = Field(None, description="dimensions to cluster (default: X,Y,Z)")
    classes: Annotated[Classes, Field(min_length=1)] | None = Field(
        None, description="cluster only these classes, such as 5,6"
    )
    exclude_classes: Classes = Field([], description="leave out these classes, such as 2,7")
    min_cluster_size: Count | None = Field(None, description="clusters with fewer points become noise")
    max_cluster_size: Count | None = Field(None, description="clusters with more points become noise")
    unit: str | None = Field(None, description="unit of a cloud without a CRS, such as ft or usft (default: m)")
    labels_only: bool = Field(False, description="write the labelled points and the summary, and no table")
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

    @field_validator("eps")
    @classmethod
    def _check_eps(cls, eps: float | str | None) -> float | str | None:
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
