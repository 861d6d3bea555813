"""What the stages of one run share."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import clusterlib
from clusterlib.errors import InputError, StoreError
from clusterlib.io.output import OutputFolder
from clusterlib.io.store import Record, Store, key_of
from clusterlib.pipeline.survey import open_survey
from clusterlib.settings import Settings
from clusterlib.units import length_in
from clusterlib.workers import Job, Workers

# These choose the machinery, and leave no trace in the results.
_MACHINERY = {"workers", "memory", "scheduler", "reader"}


class Run:
    """Making one checks the settings, the output folder and every file's header, and writes nothing."""

    def __init__(self, inputs: Sequence[str], output: str | os.PathLike[str], settings: Settings) -> None:
        self.started = time.perf_counter()
        self.settings = settings
        if not os.fspath(output) or "://" in os.fspath(output):
            raise InputError("The output must be a folder on a disk. Give one with -o.")
        self.output = OutputFolder(Path(output).expanduser().resolve())
        self.store = Store(self.output.store)
        self.output.check_usable()
        if self.store.exists():
            self.store.check_version()
        self.survey = open_survey(inputs, self.output.path, settings)
        if settings.eps is None:
            raise InputError(
                "eps is not set. Give the neighbour distance, such as --eps 0.5m, or a preset with --config."
            )
        self.eps = length_in(self.survey.frame.unit, settings.eps)
        self.warnings = list(self.survey.notes)
        self.timings: dict[str, float] = {}
        self.groups: set[str] = set()
        files = [(str(source.path), source.fingerprint) for source in self.survey.sources]
        self.key = key_of(clusterlib.__version__, files, self.parameters(leave_out=_MACHINERY))

    def parameters(self, leave_out: set[str] | None = None) -> dict[str, Any]:
        """The settings as resolved."""
        resolved = {"eps": self.eps, "dims": list(self.survey.columns.dims), "unit": self.survey.frame.unit.name}
        values = self.settings.model_dump(mode="json") | resolved | {"reader": self.survey.reader}
        return {name: value for name, value in values.items() if name not in (leave_out or ())}

    def is_published(self) -> bool:
        return self.output.holds(self.key) and self.store.record(self.output.manifest()["result"]) is not None

    def group(self, section: str, *facts: Any) -> str:
        """The store's group for work that depends on these facts alone. It outlives the run."""
        group = f"{section}/{key_of(*facts)}"
        self.groups.add(group)
        return group

    def run_once(self, workers: Workers, title: str, jobs: dict[str, Job[Record]]) -> list[Record]:
        """Each group's record: from the store, or else from running the job that fills it."""
        for parent in {group.rpartition("/")[0] for group in jobs}:
            self.store.make_group(parent)
        records = {group: self.store.record(group) for group in jobs}
        missing = [group for group, record in records.items() if record is None]
        to_run = [_recorded(self.store, group, jobs[group]) for group in missing]
        done = dict(zip(missing, workers.run(title, to_run), strict=True))
        return [done[group] if record is None else record for group, record in records.items()]

    def record_once(self, group: str, fill: Callable[[], Record]) -> Record:
        self.store.make_group(group.rpartition("/")[0])
        return self.store.once(group, fill)


def check_count(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise StoreError(f"{what} hold {found:,} points instead of {expected:,}. Delete store.zarr and run again.")


def _recorded(store: Store, group: str, job: Job[Record]) -> Job[Record]:
    return Job(job.name, job.points, partial(store.once, group, job.call))
