"""What a run writes besides the labelled points."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from clusterlib.settings.fields import Length, Section, shown_as
from clusterlib.units import parse_length


class DeliverableSettings(Section):
    labels_only: bool = Field(
        False, description="write the labelled points and the summary, and no scores, table, GIS layers or report"
    )
    footprints: Literal["convex", "concave"] = Field("convex", description="the outlines in clusters.gpkg")
    footprint_detail: Length = Field(
        None,
        json_schema_extra=shown_as("LENGTH"),
        description="concave footprints bridge gaps up to this wide (default: from each cluster's point spacing)",
    )
    title: Annotated[str, Field(min_length=1, max_length=200)] | None = Field(
        None, json_schema_extra=shown_as("TEXT"), description="heading of the report (default: the first file's name)"
    )

    @model_validator(mode="after")
    def _check_footprints(self) -> Self:
        if self.footprint_detail is not None:
            if self.footprints != "concave":
                raise ValueError("footprint-detail means nothing to convex footprints; add footprints concave")
            if not 0 < parse_length(self.footprint_detail)[0] < 1e50:
                raise ValueError("footprint-detail must be a length above zero, such as 0.5m")
        return self
