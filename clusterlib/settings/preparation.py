"""Which points and dimensions take part, and what is derived for them."""

from typing import Annotated

from pydantic import Field, field_validator

from clusterlib.names import plain
from clusterlib.settings.fields import Classes, Dimensions, Section, shown_as


class PreparationSettings(Section):
    dims: Dimensions | None = Field(
        None,
        json_schema_extra=shown_as("X,Y,Z"),
        description="dimensions to cluster, or auto to select them (default: X,Y,Z)",
    )
    classes: Annotated[Classes, Field(min_length=1)] | None = Field(
        None, json_schema_extra=shown_as("5,6"), description="cluster only these classes, such as 5,6"
    )
    exclude_classes: Classes = Field(
        [], json_schema_extra=shown_as("2,7"), description="leave out these classes, such as 2,7"
    )

    @field_validator("dims")
    @classmethod
    def _check_dims(cls, dims: list[str] | None) -> list[str] | None:
        if dims and len({plain(name) for name in dims} - {""}) < len(dims):
            raise ValueError("name each dimension once, such as X,Y,Intensity")
        return dims
