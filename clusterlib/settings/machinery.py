"""Where the work runs. None of these leaves a trace in the results."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ByteSize, Field, model_validator

from clusterlib.errors import InputError
from clusterlib.settings.fields import Number, Positive, Section, Whole, shown_as

WorkerCount = Annotated[Whole, Field(ge=1, le=100_000)]

_MOST_LOCAL_WORKERS = 1024
# A name such as AWS_SECRET_ACCESS_KEY, followed in JSON or in a shell line by a value that is not looked up elsewhere.
_SECRET = re.compile(
    r"""(secret_?access_?key|s3_secret|token|password|api_key)\\?"?(\s*[:=]|,\s*"value":)\s*(?!true|false|null)\\?["']?[\w/+]""",
    re.I,
)


def _as_keywords(options: Any) -> Any:
    options = json.loads(options) if isinstance(options, str) else options
    return (
        {str(key).replace("-", "_"): value for key, value in options.items()} if isinstance(options, dict) else options
    )


def check_no_secret(cluster_options: Any) -> None:
    if _SECRET.search(json.dumps(cluster_options, default=str)):
        raise InputError(
            "cluster-options hold a secret, and Prefect would store and show it; give it to the workers through "
            "their environment, a file or Dask's own configuration"
        )


class MachinerySettings(Section):
    workers: WorkerCount | None = Field(
        None, description="number of workers to start (default: one for each core, or one with --cluster)"
    )
    memory: ByteSize | None = Field(
        None,
        json_schema_extra=shown_as("SIZE"),
        description="memory for each worker, such as 2GB (default: a share of the machine's)",
    )
    scheduler: str | None = Field(
        None,
        json_schema_extra=shown_as("ADDRESS"),
        description="address or scheduler file of a running Dask cluster, to use instead of local workers",
    )
    cluster: str | None = Field(
        None,
        json_schema_extra=shown_as("NAME"),
        description="start a Dask cluster for the run: slurm, pbs, sge, lsf, htcondor, kubernetes, or a class's path",
    )
    cluster_options: Annotated[dict[str, Any], BeforeValidator(_as_keywords)] = Field(
        {}, json_schema_extra=shown_as("JSON"), description="keyword arguments of that cluster's class"
    )
    min_workers: WorkerCount | None = Field(None, description="fewest workers of an adaptive cluster (default: 1)")
    max_workers: WorkerCount | None = Field(None, description="scale with the work, up to this many workers")
    wait: Positive | None = Field(
        None,
        json_schema_extra=shown_as("SECONDS"),
        description="longest wait for a worker (default: 60, and 3600 for a cluster that the run starts)",
    )

    settle: Annotated[Number, Field(ge=0, le=86_400)] | None = Field(
        None,
        json_schema_extra=shown_as("SECONDS"),
        description="wait until the inputs have been unchanged for this long (default: 0, and 30 in a deployment)",
    )

    @property
    def is_local(self) -> bool:
        return not self.scheduler and self.cluster in (None, "local")

    @property
    def seconds_without_workers(self) -> float:
        """A job queue can take long to grant a node."""
        return self.wait or (60 if self.scheduler or self.is_local else 3600)

    @model_validator(mode="after")
    def _check_machinery(self) -> Self:
        check_no_secret(self.cluster_options)
        for name in ("workers", "cluster", "min_workers", "max_workers") if self.scheduler else ():
            if getattr(self, name):
                raise ValueError(
                    f"{name.replace('_', '-')} is for workers that the run starts, and scheduler uses a cluster's own; "
                    "give only one"
                )
        if self.cluster_options and (self.is_local or self.scheduler):
            raise ValueError("cluster-options are for a cluster's class; name one with cluster, or drop them")
        if self.workers and self.max_workers:
            raise ValueError("workers fixes the number of workers, and max-workers lets it vary; give only one")
        if (self.min_workers or 0) > (self.max_workers or 0):
            raise ValueError("min-workers needs a max-workers that is at least as large")
        if self.is_local and max(self.workers or 0, self.max_workers or 0) > _MOST_LOCAL_WORKERS:
            raise ValueError(f"one machine can have at most {_MOST_LOCAL_WORKERS} workers; use a cluster for more")
        return self
