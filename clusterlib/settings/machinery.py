"""Where the work runs. None of these leaves a trace in the results."""

from typing import Annotated

from pydantic import ByteSize, Field

from clusterlib.settings.fields import Section, Whole, shown_as


class MachinerySettings(Section):
    workers: Annotated[Whole, Field(ge=1, le=1024)] | None = Field(
        None, description="local worker processes (default: one for each core)"
    )
    memory: ByteSize | None = Field(
        None,
        json_schema_extra=shown_as("SIZE"),
        description="memory for each worker, such as 2GB (default: a share of the machine's)",
    )
    scheduler: str | None = Field(
        None,
        json_schema_extra=shown_as("ADDRESS"),
        description="address of a Dask cluster to use instead of local workers",
    )
