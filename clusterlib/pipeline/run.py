"""What the stages of one run share."""

import copy
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import clusterlib
from clusterlib.errors import InputError, StoreError
from clusterlib.faults import explained
from clusterlib.io.model_file import SavedModel, read_model
from clusterlib.io.output import OutputFolder
from clusterlib.io.store import Record, Store, key_of
from clusterlib.names import COORDINATES, plain
from clusterlib.pipeline.survey import open_survey
from clusterlib.registry import foreign_settings
from clusterlib.settings import Settings, check_settings
from clusterlib.settings.machinery import MachinerySettings
from clusterlib.units import length_in, parse_length
from clusterlib.workers import Job, Workers

if TYPE_CHECKING:
    from clusterlib.pipeline.methods import Method

# These choose the machinery, and leave no trace in the results.
_MACHINERY = {*MachinerySettings.model_fields, "reader"}


class Run:
    """Making one checks the settings, the output folder and every file's header, and writes nothing."""

    def __init__(self, inputs: Sequence[str], output: str | os.PathLike[str], settings: Settings) -> None:
        self.started = time.perf_counter()
        place = settings.model or settings.start
        self.saved_model = read_model(place) if place else None
        self.settings = settings = _with_model(settings, self.saved_model) if self.saved_model else settings
        self.output = OutputFolder.at(output)
        self.store = Store(self.output.store)
        self._staging: Path | None = None
        with explained("Opening the inputs and the output"):
            self.output.check_usable()
            if self.store.exists():
                self.store.check_version()
            self.survey = open_survey(inputs, self.output.path, settings)
        self.settings = self.survey.settings
        self._check_model_frame()
        self._begin()
        files = [(str(source.path), source.fingerprint) for source in self.survey.sources]
        saved = self.saved_model and self.saved_model.model_dump(mode="json")
        filters = self.survey.columns.recipe.filters
        self.key = key_of(clusterlib.__version__, files, self.parameters(leave_out=_MACHINERY), saved, filters)

    def afresh(self) -> "Run":
        """This run as it was before its first stage."""
        other = copy.copy(self)
        other._begin()
        return other

    def _begin(self) -> None:
        self.eps = self.length("eps", self.settings.eps)
        self.warnings = list(self.survey.notes)
        self.timings: dict[str, float] = {}
        self.groups: set[str] = set()
        self.model: dict[str, Any] | None = None  # what the algorithm has to say in the summary
        self.resolved: dict[str, Any] = {"eps": self.eps, "dims": list(self.survey.columns.dims)}
        self.resolved |= {"unit": self.survey.frame.unit.name, "reader": self.survey.reader}
        self.method = self._choose_method()
        if unsuited := set(self.settings.resample_kinds or ()) - set(self.method.resample_kinds):
            raise InputError(f"This clustering has no {unsuited.pop()} to vary. Take it out of resample-kinds.")

    @property
    def staging(self) -> Path:
        """On this machine's disk, for the results that this process writes."""
        return self._staging or self.output.staging

    def variant(self, changes: dict[str, Any], store: Store | None = None) -> "Run":
        """This run with other settings. Nothing that it makes or says is published, and its groups are not kept."""
        other = copy.copy(self)
        other.settings = self.settings.model_copy(update=changes)
        other.eps = other.length("eps", other.settings.eps)
        other.saved_model = self.saved_model if other.settings.model or other.settings.start else None
        other.warnings, other.groups, other.resolved, other.store = [], set(), dict(self.resolved), store or self.store
        other._staging = Path(tempfile.mkdtemp(dir=self.output.staging))
        other.method = other._choose_method()
        return other

    def _choose_method(self) -> "Method":
        module = import_module(f"clusterlib.pipeline.methods.{self.settings.algorithm}")
        return cast("Method", module.choose(self))

    def parameters(self, leave_out: set[str] | None = None) -> dict[str, Any]:
        """The settings that bear on this algorithm, as resolved so far."""
        values = self.settings.model_dump(mode="json") | self.resolved
        unwanted = (
            foreign_settings(self.settings.algorithm) - {"eps"} | {"values", "cluster_options"} | (leave_out or set())
        )
        return {name: value for name, value in values.items() if name not in unwanted}

    def length(self, name: str, length: float | str | None) -> float | None:
        if length is None:
            return None
        if parse_length(length)[1] and not self.settings.has_lengths:
            raise InputError(
                f"{name} is {length}, but standardised, Mahalanobis and Pearson distances have no unit. Drop it."
            )
        return length_in(self.survey.frame.unit, length)

    def _check_model_frame(self) -> None:
        saved, frame = self.saved_model, self.survey.frame
        used = {name for name in COORDINATES if saved and plain(name) in map(plain, saved.dims)}
        if saved and used and saved.unit not in (None, frame.unit.name):
            raise InputError(
                f"The model is in {saved.unit}, and this cloud in {frame.unit.name}. Fit a model to this one."
            )
        other_crs = saved and saved.crs and frame.crs_name and saved.crs != frame.crs_name
        if saved and used - {"Z"} and (other_crs or saved.measured_in != frame.plane):
            raise InputError(
                "The model's X and Y are measured in another CRS or plane than this cloud's. Reproject both alike."
            )

    def is_published(self) -> bool:
        if self.store.awaits_repair():
            return False
        return self.output.holds(self.key) and self.store.record(self.output.manifest()["result"]) is not None

    def group(self, section: str, *facts: Any) -> str:
        """The store's group for work that depends on these facts alone. It outlives the run."""
        group = f"{section}/{key_of(*facts)}"
        self.groups.add(group)
        return group

    def run_once(
        self, workers: Workers, title: str, jobs: dict[str, Job[Record]], pinned: bool = False
    ) -> list[Record]:
        """Each group's record: from the store, or else from running the job that fills it."""
        for parent in {group.rpartition("/")[0] for group in jobs}:
            self.store.make_group(parent)
        records = dict(zip(jobs, self.store.records(jobs), strict=True))
        missing = [group for group, record in records.items() if record is None]
        to_run = [_recorded(self.store, group, jobs[group]) for group in missing]
        done = dict(zip(missing, workers.run(title, to_run, pinned), strict=True))
        return [done[group] if record is None else record for group, record in records.items()]

    def record_once(self, group: str, fill: Callable[[], Record]) -> Record:
        self.store.make_group(group.rpartition("/")[0])
        return self.store.once(group, fill)


def _with_model(settings: Settings, saved: SavedModel) -> Settings:
    """A saved model brings the settings that it was fitted with, and no others may contradict them."""
    own: dict[str, Any] = {"algorithm": saved.algorithm, "dims": saved.dims, "k": len(saved.means)}
    own |= {"weights": {}, "standardise": False} | (
        {"covariance": saved.covariance} if saved.algorithm == "gmm" else {}
    )
    for name in ("max_iterations", "tolerance", "regularisation") if settings.model else ():
        if getattr(settings, name) is not None:
            raise InputError(
                f"model fits nothing, so {name.replace('_', '-')} means nothing. Use start to fit further."
            )
    for name, value in own.items():
        if getattr(settings, name) not in (value, Settings.model_fields[name].default):
            raise InputError(
                f"{name} comes from the saved model, and cannot be {getattr(settings, name)}. Leave it out."
            )
    return check_settings(settings.model_dump(exclude_defaults=True) | own | {"model": None, "start": None}).model_copy(
        update={"model": settings.model, "start": settings.start}
    )


def check_count(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise StoreError(f"{what} hold {found:,} points instead of {expected:,}. Delete store.zarr and run again.")


def _recorded(store: Store, group: str, job: Job[Record]) -> Job[Record]:
    return Job(job.name, job.points, partial(store.once, group, job.call))
