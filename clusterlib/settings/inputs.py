"""How the files are read and measured."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from clusterlib.settings.fields import Section, shown_as
from clusterlib.units import parse_unit

Crs = Annotated[str | None, BeforeValidator(lambda crs: f"EPSG:{crs}" if str(crs).isdigit() else crs)]


class InputSettings(Section):
    unit: str | None = Field(
        None,
        json_schema_extra=shown_as("UNIT"),
        description="unit of a cloud without a CRS, such as ft or usft (default: m)",
    )
    crs: Crs = Field(
        None,
        json_schema_extra=shown_as("CRS"),
        description="CRS of the files that state none, such as EPSG:25832; if all state one, it overrules theirs",
    )
    reproject: Crs = Field(
        None,
        json_schema_extra=shown_as("CRS"),
        description="measure in this projected CRS, which lets files differ in theirs; no output point is moved",
    )
    reader: Literal["auto", "pdal", "laspy"] = Field(
        "auto", description="what decodes LAS and LAZ; auto is PDAL where it is installed"
    )

    @field_validator("unit")
    @classmethod
    def _check_unit(cls, unit: str | None) -> str | None:
        return None if unit is None else parse_unit(unit).name
