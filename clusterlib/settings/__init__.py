"""The settings of a run. Each field is an option of `pointquilt run`, a key of the config file and a flow parameter."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ValidationError, model_validator

from clusterlib.errors import InputError
from clusterlib.limits import MOST_COMPONENTS
from clusterlib.registry import ALGORITHMS, foreign_settings
from clusterlib.settings.clustering import ClusteringSettings
from clusterlib.settings.deliverables import DeliverableSettings
from clusterlib.settings.fields import suggestion
from clusterlib.settings.inputs import InputSettings
from clusterlib.settings.machinery import MachinerySettings
from clusterlib.settings.preparation import PreparationSettings

__all__ = ["Settings", "check_settings", "suggestion"]


# The last base's fields come first.
class Settings(MachinerySettings, DeliverableSettings, InputSettings, PreparationSettings, ClusteringSettings):
    """How to cluster, and on what machinery."""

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
