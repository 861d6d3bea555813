"""The clusters that the rows of a class list mean. IDs change from run to run, so they are never simply believed."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from clusterlib.errors import InputError
from clusterlib.handover.finished import FinishedRun, StoredPart, staged
from clusterlib.handover.processes import Processes
from clusterlib.io.class_list import ClassList
from clusterlib.io.output import PRIVATE
from clusterlib.io.storage import read_bytes
from clusterlib.io.tables import FINGERPRINT, first_seen
from clusterlib.prepare.ruler import Ruler
from clusterlib.units import counted
from clusterlib.workers import Job

NOT_FOUND = -1
# Spreadsheets round coordinates.
_REACH_METRES = 0.02
_REACH_OF_EXTENT = 0.1
# A cluster that has grown or shrunk by more has been joined to another object, or split.
_MOST_GROWTH = 1.25
# Parts that k-means or a GMM cuts are all of a size, so the middle must stay too. In standard deviations.
_MOST_SHIFT = 0.35
_ROWS_SHOWN = 10
_USED_LISTS, _ROWS_REMEMBERED = f"{PRIVATE}/lists.json", 200
_REMEDY = "Fill in a new template from `pointquilt label`"


def match_rows(
    run: FinishedRun, processes: Processes, path: Path, listed: ClassList, trust_ids: bool, notes: list[str]
) -> np.ndarray:
    """For each row of the list its row of the table, or `NOT_FOUND`."""
    fingerprint = run.summary["table"][FINGERPRINT]
    unstated = np.isnan(listed.fingerprints)
    traceable = np.isfinite(listed.places[run.axes]).all(axis=0) & (listed.sizes > 0) & ({0, 1} <= set(run.axes))
    current = (listed.fingerprints == fingerprint) | trust_ids
    if current[~unstated].all():
        # Rows that were typed in below a template of this run, or a list of nothing but IDs and classes.
        if (unstated & ~traceable).any() and not current.any():
            _check_not_older(run, path, listed, fingerprint)
            notes.append(f"{path.name} names no run, so its IDs are taken as this run's. The template is safer.")
        current |= unstated & ~traceable
    if (lost := ~current & ~traceable).any():
        raise InputError(
            f"{path}: row {listed.lines[lost][0]:,} is for another run, whose IDs mean other objects, and lacks the "
            f"points and representative point by which to find its cluster here. {_REMEDY}."
        )

    rows = np.searchsorted(run.ids, listed.ids)
    if (unknown := current & (np.append(run.ids, -(2**31))[rows] != listed.ids)).any():
        known = f"Its IDs go from {run.ids[0]} to {run.ids[-1]}" if len(run.ids) else "It has none"
        raise InputError(
            f"{path}: row {listed.lines[unknown][0]:,}: this run has no cluster {listed.ids[unknown][0]}. {known}."
        )
    if not current.all():
        rows[~current] = _find_again(run, processes, listed.places[:, ~current], listed.sizes[~current])
        _review(path, listed.lines[rows == NOT_FOUND], rows, int((~current).sum()), notes)
    if (unstated & ~traceable).all():
        _remember(run, path, listed, fingerprint)
    return rows


def _used_lists(run: FinishedRun) -> dict[str, tuple[int, list[tuple[int, int]]]]:
    """By the name of a list that states no run: the run that it was last used for, and its first IDs and classes."""
    try:
        return dict(json.loads(read_bytes(run.path / _USED_LISTS)))
    except FileNotFoundError, ValueError:
        return {}


def _remember(run: FinishedRun, path: Path, listed: ClassList, fingerprint: int) -> None:
    rows = np.column_stack([listed.ids, listed.classes])[:_ROWS_REMEMBERED].tolist()
    used = json.dumps(_used_lists(run) | {path.name: (fingerprint, rows)})
    staged(run, _USED_LISTS).write_text(used, encoding="utf-8")
    run.output.publish_beside([_USED_LISTS])


def _check_not_older(run: FinishedRun, path: Path, listed: ClassList, fingerprint: int) -> None:
    if path.stat().st_mtime < (first_seen(run.path, fingerprint) or 0):
        raise InputError(
            f"{path}: it names no run, and was saved before these clusters were made, so its IDs may mean other "
            f"objects. {_REMEDY}, or add --trust-ids if they are this run's."
        )
    # Saving a list again makes it newer, but not its rows.
    used_for, rows = _used_lists(run).get(path.name, (fingerprint, []))
    kept = set(map(tuple, rows)).intersection(zip(listed.ids.tolist(), listed.classes.tolist(), strict=True))
    if used_for != fingerprint and 2 * len(kept) >= len(rows):
        raise InputError(
            f"{path}: it names no run, and its rows were used for earlier clusters in {run.path}, whose IDs meant "
            f"other objects. {_REMEDY}, or add --trust-ids if they are this run's."
        )


def _review(path: Path, missed: np.ndarray, rows: np.ndarray, sought: int, notes: list[str]) -> None:
    if (rows == NOT_FOUND).all():
        raise InputError(f"{path}: it is for another run, and none of its clusters is in this one. {_REMEDY}.")
    notes.append(
        f"{path.name} is not from this run: {sought - len(missed):,} of {counted(sought, 'row')} were remapped."
    )
    if len(missed):
        shown = ", ".join(map(str, missed[:_ROWS_SHOWN])) + ", ..." * (len(missed) > _ROWS_SHOWN)
        notes.append(f"Not used, as their clusters are gone, moved, split or joined: rows {shown}.")


def _find_again(run: FinishedRun, processes: Processes, places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The cluster that holds each representative point now, if it has much the same size and middle."""
    ruler = run.cloud[1]
    places = places if len(run.axes) == 3 else np.vstack([places[:2], 0 * sizes])
    reach = np.array([_REACH_METRES / ruler.step] * 2 + [np.inf])[:, None]
    jobs, asked = [], []
    for part in run.parts:
        low, high = np.fmin.reduce(part.piece.bounds[:, 0, :3]), np.fmax.reduce(part.piece.bounds[:, 1, :3])
        near = np.flatnonzero(((places >= low[:, None] - reach) & (places <= high[:, None] + reach)).all(axis=0))
        if len(near):
            asked.append(near)
            jobs.append(Job(part.piece.name, part.piece.count, partial(_nearest, part, ruler, places[:, near])))
    ids, gaps = np.full(len(sizes), NOT_FOUND), np.full(len(sizes), np.inf)
    for near, (found, distances) in zip(asked, processes.each("Remapping", jobs), strict=True):
        closer = distances < gaps[near]
        ids[near[closer]], gaps[near[closer]] = found[closer], distances[closer]

    vectors = [[f"{name}_{axis}" for axis in "xyz"] for name in ("centroid", "representative")]
    columns = run.columns(["points", "extent_1", "sigma_1", *vectors[0], *vectors[1]])
    table = {name: run.by_id(values, 0)[ids] for name, values in columns.items()}
    centre, own = (ruler.measure(np.array([table.get(name, 0 * sizes) for name in names])) for names in vectors)
    # The middle of a ring is empty, so its representative may move far, but it stays as near the centroid.
    shifts = np.linalg.norm(ruler.measure(places) - centre, axis=0) - np.linalg.norm(own - centre, axis=0)
    alike = (table["points"] * _MOST_GROWTH >= sizes) & (table["points"] <= sizes * _MOST_GROWTH)
    close = gaps <= np.minimum(_REACH_METRES / ruler.frame.unit.metres, _REACH_OF_EXTENT * table["extent_1"])
    alike &= shifts <= _MOST_SHIFT * table["sigma_1"] + gaps
    return np.where(alike & close, np.searchsorted(run.ids, ids), NOT_FOUND)


def _nearest(part: StoredPart, ruler: Ruler, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import cKDTree

    points, ids = ruler.measure(part.points()), part.added()
    # An excluded copy of a point must not hide it.
    kept = np.flatnonzero(np.isfinite(points).all(axis=0) & (ids >= 0))
    tree = cKDTree(points[:, kept].T, 64, compact_nodes=False, balanced_tree=False)
    distances, nearest = tree.query(np.nan_to_num(ruler.measure(places)).T)
    return np.append(ids[kept], NOT_FOUND)[nearest], distances
