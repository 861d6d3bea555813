"""The three ways to choose a class for each cluster."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clusterlib.analysis.contingency import Contingency
from clusterlib.classes import parse_class
from clusterlib.errors import InputError
from clusterlib.handover.finished import FinishedRun
from clusterlib.handover.matching import NOT_FOUND, match_rows
from clusterlib.handover.processes import Processes
from clusterlib.io.class_list import read_class_list
from clusterlib.io.classified import HIGHEST_CLASS, NO_CLASS, highest_class
from clusterlib.io.numbers import read_values
from clusterlib.io.source import Source, Span
from clusterlib.names import CLASSIFICATION, CLUSTER_ID, plain
from clusterlib.settings import suggestion
from clusterlib.workers import Job

_NEVER_CLASSIFIED, _UNCLASSIFIED = 0, 1


class Vote(NamedTuple):
    """For each row of the table."""

    classes: np.ndarray
    disputed: np.ndarray


def by_list(run: FinishedRun, processes: Processes, path: Path, trust_ids: bool, notes: list[str]) -> Vote:
    """A cluster that the list gives two classes gets neither."""
    listed = read_class_list(path)
    if not len(listed.lines):
        raise InputError(f"{path}: no row has a class. Fill in the column `class`, and save the file.")
    _check_held(run, listed.classes.max(), f"{path}: row {listed.lines[listed.classes.argmax()]:,}")
    rows = match_rows(run, processes, path, listed, trust_ids, notes)
    used = rows != NOT_FOUND
    low, high = np.full(len(run.ids), HIGHEST_CLASS + 1), np.full(len(run.ids), NO_CLASS)
    np.minimum.at(low, rows[used], listed.classes[used])
    np.maximum.at(high, rows[used], listed.classes[used])
    if (disputed := low < high).any():
        lines = " and ".join(map(str, listed.lines[rows == disputed.argmax()][:10]))
        notes.append(f"{path.name} gives some clusters several classes, as in rows {lines}. None of those is used.")
    return Vote(np.where(disputed, NO_CLASS, high), disputed)


def by_rules(run: FinishedRun, rules: Sequence[str]) -> Vote:
    """The first rule that a cluster meets gives its class."""
    classes, disputed = np.full(len(run.ids), NO_CLASS), np.zeros(len(run.ids), bool)
    for number, rule in enumerate(rules, 1):
        name, colon, condition = rule.partition(":")
        try:
            if not colon:
                raise ValueError('it lacks a class; write it as "6: height > 3 and planarity > 0.6"')
            code = parse_class(name)
        except ValueError as error:
            raise InputError(f"rule {number} cannot be {rule[:200]!r}: {error}.") from None
        _check_held(run, code, f"rule {number}")
        met = run.meeting(condition.strip(), f"rule {number}")
        disputed |= met & (classes != NO_CLASS) & (classes != code)
        classes[met & (classes == NO_CLASS)] = code
    return Vote(classes, disputed)


def by_majority(
    run: FinishedRun, processes: Processes, dimension: str, unlabelled: Sequence[int] | None, notes: list[str]
) -> Vote:
    """The commonest label among a cluster's labelled points. A tie gives none."""
    sources = [source for source in run.files if source.spelling(dimension)]
    if not sources:
        raise InputError(
            f"majority is {dimension}, which the points lack. {suggestion(dimension, run.files[0].dimensions)}"
        )
    jobs = [
        Job(str(source.path), span.count, partial(_count_labels, source, span, dimension))
        for source in sources
        for span in source.spans()
    ]
    counted = [Contingency.merged([])]
    for parts in processes.each("Counting", jobs):
        counted += parts
        if sum(len(part.counts) for part in counted) > 2 * len(counted[0].counts):
            counted = [Contingency.merged(counted)]
    ids, labels, counts = Contingency.merged(counted)
    if unlabelled is None:
        is_default = (
            plain(dimension) == plain(CLASSIFICATION) and 2 * counts[labels == _UNCLASSIFIED].sum() > counts.sum()
        )
        unlabelled = [_NEVER_CLASSIFIED] + [_UNCLASSIFIED] * bool(is_default)
        notes += [f"Most points are of class {_UNCLASSIFIED}, so that counts as no label."] * bool(is_default)
    voting = np.flatnonzero(~np.isin(labels, unlabelled))
    voting = voting[np.lexsort((-counts[voting], ids[voting]))]
    rows, labels, counts = np.searchsorted(run.ids, ids[voting]), labels[voting], counts[voting]
    _check_held(run, labels.max(initial=0), f"{dimension} (name values that mean no label with --unlabelled)")

    classes, disputed = np.full(len(run.ids), NO_CLASS), np.bincount(rows, minlength=len(run.ids)) > 1
    first = np.flatnonzero(np.diff(rows, prepend=-1))
    tied = disputed[rows[first]] & (counts[first] == np.append(counts, 0)[first + 1])
    classes[rows[first]] = np.where(tied, NO_CLASS, labels[first])
    return Vote(classes, disputed)


def _count_labels(source: Source, span: Span, dimension: str) -> list[Contingency]:
    parts = []
    for values in read_values(source, span, list(dict.fromkeys([CLUSTER_ID, dimension]))):
        voting = (values[CLUSTER_ID] >= 0) & (values[dimension] >= 0)
        labels = values[dimension][voting]
        if (odd := (labels != np.round(labels)) | (labels > 2**53)).any():
            raise InputError(f"{source.path}: {dimension} holds {labels[odd][0]:g}, which is no class. Name another.")
        parts.append(Contingency.of(values[CLUSTER_ID][voting].astype(np.int64), labels.astype(np.int64)))
    return parts


def _check_held(run: FinishedRun, code: int, origin: str) -> None:
    narrowest = min((source for source in run.files if source.points != 0), key=highest_class)
    if code > (highest := highest_class(narrowest)):
        remedy = ", or convert the inputs to LAS 1.4 point format 6" if code <= HIGHEST_CLASS else ""
        raise InputError(
            f"{origin}: class {code} does not fit {narrowest.path.name}, which holds classes up to {highest}. "
            f"Use a lower one{remedy}."
        )
