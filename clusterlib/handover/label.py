"""Classes for clusters, spread to their points."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clusterlib.errors import InputError
from clusterlib.faults import explained
from clusterlib.handover import votes
from clusterlib.handover.finished import FinishedRun, holding, staged
from clusterlib.handover.processes import Processes
from clusterlib.io.classified import NO_CLASS, classified_form, write_classified
from clusterlib.io.output import EXPORTS, POINTS
from clusterlib.io.source import Source
from clusterlib.io.tables import FINGERPRINT, write_csv
from clusterlib.paths import user_path
from clusterlib.workers import Job

CLASSIFIED, CLASSES = f"{EXPORTS}/classified/", f"{EXPORTS}/classes.csv"
# What lets a row find its cluster in another run.
_IDENTITY = ("points", "representative_x", "representative_y", "representative_z", FINGERPRINT)
_GUIDES = ("height", "height_above_ground", "footprint_area", "planarity", "dominant_class")


class Labelled(NamedTuple):
    files: list[Path]
    report: Path  # a row for each cluster
    counts: dict[int, tuple[int, int]]  # the clusters and points of each class
    unclassified: np.ndarray  # IDs, as are the next
    conflicts: np.ndarray
    notes: list[str]


def write_template(output: str | os.PathLike[str]) -> tuple[Path, bool]:
    """The list to fill in, and whether it is new. It may hold the user's work, so nothing ever replaces it."""
    with holding(output) as run:
        run.check_has_table()
        name = f"label-template-{run.summary['table'][FINGERPRINT]}.csv"
        if (run.path / name).exists():
            return run.path / name, False
        columns = {"cluster_id": run.ids, "class": np.full(len(run.ids), np.nan)}
        columns |= run.columns([_IDENTITY[0], *_GUIDES, *_IDENTITY[1:]])
        order = np.argsort(-columns["points"], kind="stable")
        rounded = {name: np.round(columns[name], 3) for name in _GUIDES if name in columns}
        write_csv({name: values[order] for name, values in (columns | rounded).items()}, staged(run, name))
        run.output.publish_beside([name])
    return run.path / name, True


def label(
    output: str | os.PathLike[str],
    csv: str | os.PathLike[str] | None = None,
    rules: Sequence[str] = (),
    majority: str | None = None,
    unlabelled: Sequence[int] | None = None,
    trust_ids: bool = False,
    workers: int | None = None,
) -> Labelled:
    """Write copies of the labelled files with a new Classification. The list wins, then the majority, then a rule."""
    if csv is None and not rules and majority is None:
        raise InputError("Nothing says what the classes are. Give a csv, a rule or a majority.")
    if (unlabelled is not None and majority is None) or (trust_ids and csv is None):
        raise InputError("unlabelled goes with majority, and trust-ids with csv. Add that, or drop it.")
    with holding(output) as run, explained(f"Labelling {run.path}"):
        run.check_has_table()
        processes, notes, cast = Processes(run.summary["points"], workers), list[str](), {}
        # The quickest checks come first.
        by_rule = {"rule": votes.by_rules(run, [rules] if isinstance(rules, str) else rules)} if rules else {}
        if csv is not None:
            cast["csv"] = votes.by_list(run, processes, user_path(csv), trust_ids, notes)
        if majority is not None:
            cast["majority"] = votes.by_majority(run, processes, majority, unlabelled, notes)
        classes, conflicts = _settle(run, cast | by_rule)
        names = [CLASSIFIED + file["output"].removeprefix(f"{POINTS}/") for file in run.summary["files"]]
        run.output.check_free([*names, CLASSES])
        _write_copies(run, processes, run.by_id(classes.astype(np.int16), NO_CLASS), names)
        run.output.publish_derived([*names, CLASSES], CLASSIFIED)
        sizes = run.columns(["points"])["points"]
    counts = {
        code: (int(np.count_nonzero(classes == code)), int(sizes[classes == code].sum()))
        for code in np.unique(classes[classes != NO_CLASS]).tolist()
    }
    files = [run.path / name for name in names]
    return Labelled(files, run.path / CLASSES, counts, run.ids[classes == NO_CLASS], run.ids[conflicts], notes)


def _settle(run: FinishedRun, cast: dict[str, votes.Vote]) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's class and whether anything spoke against it. Stages the report."""
    given = np.array([vote.classes for vote in cast.values()])
    winners = (given != NO_CLASS).argmax(axis=0)
    classes = given[winners, np.arange(given.shape[1])]
    conflicts = np.any(
        [*(vote.disputed for vote in cast.values()), *((given != NO_CLASS) & (given != classes))], axis=0
    )

    def cells(codes: np.ndarray) -> np.ndarray:
        return np.where(codes == NO_CLASS, np.nan, codes)

    report = {"cluster_id": run.ids, "class": cells(classes)}
    report |= {"source": np.where(classes == NO_CLASS, "", np.array(list(cast))[winners]), "conflict": conflicts * 1}
    report |= {f"by_{name}": cells(vote.classes) for name, vote in cast.items()}
    write_csv(report | run.columns(_IDENTITY), staged(run, CLASSES))
    return classes, conflicts


def _write_copies(run: FinishedRun, processes: Processes, classes: np.ndarray, names: Sequence[str]) -> None:
    fragments = [
        [(span, staged(run, f"fragments/{number}-{span.start}")) for span in source.spans()]
        for number, source in enumerate(run.files)
    ]
    jobs = [
        Job(str(source.path), span.count, partial(write_classified, source, span, classes, path))
        for source, own in zip(run.files, fragments, strict=True)
        for span, path in own
    ]
    details = processes.each("Writing", jobs)
    try:
        for source, own, name in zip(run.files, fragments, names, strict=True):
            _assemble(source, [(path, next(details)) for _, path in own], staged(run, name))
    finally:
        details.close()


def _assemble(source: Source, fragments: Sequence[tuple[Path, object]], target: Path) -> None:
    source.assemble(
        fragments, np.zeros((2, 3)) if source.bounds is None else source.bounds, target, classified_form(source)
    )
    for path, _ in fragments:
        path.unlink()
