"""Which points and dimensions take part, and what is derived for them."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from clusterlib.names import plain
from clusterlib.settings.fields import Classes, Dimensions, Length, Positive, Section, Whole, shown_as
from clusterlib.units import parse_length

MOST_NEIGHBOURS = 200
MOST_FILTERS = 32
_SHORTEST, _LONGEST = 1e-6, 1e6
# A config file is settings, and must not become a program.
_RUN_CODE = ("filters.python", "filters.shell", "filters.matlab", "filters.julia")
# Options by which a stage loads a library, writes a file once for each tile, or takes options that are not checked.
_REFUSED_OPTIONS = {"plugin", "option_file", "log", "dir", "debug", "density", "boundary"}

Neighbours = Annotated[Whole, Field(ge=1, le=MOST_NEIGHBOURS)]
_LENGTH = shown_as("LENGTH")


def _as_groups(value: Any) -> Any:
    return [group for group in value.split("/") if group.strip()] if isinstance(value, str) else value


def _as_stages(value: Any) -> Any:
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except ValueError, RecursionError:
        raise ValueError('write it as JSON, such as [{"type": "filters.elm"}]') from None
    return value.get("pipeline", [value]) if isinstance(value, dict) else value


class PreparationSettings(Section):
    dims: Dimensions | None = Field(
        None,
        json_schema_extra=shown_as("X,Y,Z"),
        description="dimensions to cluster, derived ones too, or auto to select them (default: X,Y,Z)",
    )
    classes: Annotated[Classes, Field(min_length=1)] | None = Field(
        None, json_schema_extra=shown_as("5,6"), description="cluster only these classes, such as 5,6"
    )
    exclude_classes: Classes = Field(
        [], json_schema_extra=shown_as("2,7"), description="leave out these classes, such as 2,7"
    )
    where: str | None = Field(
        None,
        json_schema_extra=shown_as("EXPR"),
        description="cluster only the points for which this holds, such as 'HeightAboveGround > 2m && Intensity < 900'",
    )
    class_groups: Annotated[list[Classes], BeforeValidator(_as_groups)] = Field(
        [],
        json_schema_extra=shown_as("3,4,5/6"),
        description="groups of classes that DBSCAN keeps apart; all other classes are one more group",
    )
    ground: Literal["auto", "smrf", "given"] | None = Field(
        None, description="find the ground and treat it as class 2: in files without that class, in all, or in none"
    )
    ground_cell: Length = Field("1m", json_schema_extra=_LENGTH, description="cell of the ground filter's raster")
    ground_window: Length = Field(
        "18m", json_schema_extra=_LENGTH, description="half the width of the widest roof that is not taken for ground"
    )
    ground_slope: Annotated[Positive, Field(le=100)] = Field(0.15, description="rise over run that ground may bulge by")
    ground_threshold: Length = Field(
        "0.5m", json_schema_extra=_LENGTH, description="most that a ground point is off the level terrain"
    )
    neighbours: Annotated[Neighbours, Field(ge=2)] = Field(
        10, description="that normals and shape features come from, besides the point itself"
    )
    normal_weight: Length = Field(
        "1m", json_schema_extra=_LENGTH, description="distance that a right angle counts as, with Normal in dims"
    )
    outliers: Literal["statistical", "radius"] | None = Field(None, description="exclude points that lie apart")
    outlier_neighbours: Neighbours = Field(8, description="that an outlier is judged by")
    outlier_deviations: Positive = Field(
        2.0, description="statistical: standard deviations by which an outlier's mean distance is above the cloud's"
    )
    outlier_radius: Length = Field(
        "1m", json_schema_extra=_LENGTH, description="radius: an outlier lacks its neighbours within this distance"
    )
    voxel: Length = Field(
        None, json_schema_extra=_LENGTH, description="cluster one point of each such cube; the others get its label"
    )
    merge_duplicates: bool = Field(False, description="count the points in one place once; all get the same label")
    filters: Annotated[list[dict[str, Any]], BeforeValidator(_as_stages), Field(max_length=MOST_FILTERS)] = Field(
        [], json_schema_extra=shown_as("JSON"), description="PDAL filters to run first, as in a PDAL pipeline"
    )
    filter_halo: Length = Field("2m", json_schema_extra=_LENGTH, description="how far around a tile the filters see")
    write_dims: Dimensions | None = Field(
        None, json_schema_extra=shown_as("A,B"), description="derived dimensions to add to the labelled points"
    )

    @field_validator("dims", "write_dims")
    @classmethod
    def _check_dims(cls, dims: list[str] | None) -> list[str] | None:
        if dims and len({plain(name) for name in dims} - {""}) < len(dims):
            raise ValueError("name each dimension once, such as X,Y,Intensity")
        return dims

    @field_validator("where")
    @classmethod
    def _check_where(cls, where: str | None) -> str | None:
        # An empty one lifts a preset's.
        if not (where and where.strip()):
            return None
        from clusterlib.expressions import parse

        return parse(where).text

    @field_validator("class_groups")
    @classmethod
    def _check_groups(cls, groups: list[list[int]]) -> list[list[int]]:
        if not all(groups) or len({number for group in groups for number in group}) < sum(map(len, groups)):
            raise ValueError("give each class once, with a slash between groups, such as 3,4,5/6")
        return groups

    @field_validator(
        "ground_cell", "ground_window", "ground_threshold", "normal_weight", "outlier_radius", "voxel", "filter_halo"
    )
    @classmethod
    def _check_size(cls, length: float | str | None, info: ValidationInfo) -> float | str | None:
        number, unit = parse_length(0 if length is None else length)
        if number == 0 and info.field_name == "voxel":
            return None
        if not _SHORTEST <= number <= _LONGEST:
            raise ValueError(f"it must be a length from {_SHORTEST:g} to {_LONGEST:g}, such as 0.5m")
        return length if unit else number

    @field_validator("filters")
    @classmethod
    def _check_filters(cls, filters: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for stage in filters:
            kind = str(stage.get("type")).lower()
            if not kind.startswith("filters."):
                raise ValueError('each stage needs a type such as "filters.elm"; leave out readers and writers')
            if kind in _RUN_CODE:
                raise ValueError(f"{kind} runs other programs; run it with PDAL itself, and cluster what it writes")
            if refused := _REFUSED_OPTIONS.intersection(name.lower() for name in stage):
                raise ValueError(f"the option {min(refused)} of {kind} can write files or run code; leave it out")
        return json.loads(json.dumps(filters, default=str))
