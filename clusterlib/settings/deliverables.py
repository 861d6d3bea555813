"""What a run writes besides the labelled points."""

from pydantic import Field

from clusterlib.settings.fields import Section


class DeliverableSettings(Section):
    labels_only: bool = Field(False, description="write the labelled points and the summary, and no scores or table")
