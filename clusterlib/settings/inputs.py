"""How the files are read and measured."""

from typing import Literal

from pydantic import Field, field_validator

from clusterlib.settings.fields import Section, shown_as
from clusterlib.units import parse_unit


class InputSettings(Section):
    unit: str | None = Field(
        None,
        json_schema_extra=shown_as("UNIT"),
        description="unit of a cloud without a CRS, such as ft or usft (default: m)",
    )
    reader: Literal["auto", "pdal", "laspy"] = Field(
        "auto", description="what decodes LAS and LAZ; auto is PDAL where it is installed"
    )

    @field_validator("unit")
    @classmethod
    def _check_unit(cls, unit: str | None) -> str | None:
        return None if unit is None else parse_unit(unit).name
