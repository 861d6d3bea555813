"""The commands that work on a finished run."""

import argparse
import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from clusterlib.classes import class_name
from clusterlib.flows.console import showing_progress
from clusterlib.handover.formats import EXPORT_NAMES
from clusterlib.units import counted

AddCommand = Callable[[str, str, Callable[..., None]], argparse.ArgumentParser]

_IDS_SHOWN = 10


def add_commands(command: AddCommand) -> None:
    export = command(
        "export", "Write a finished run's points or clusters in another form, under OUT/exports/.", _export
    )
    export.add_argument("--format", dest="form", required=True, choices=list(EXPORT_NAMES), help="what to write")
    export.add_argument("--where", metavar="EXPR", help='only the clusters that meet this, such as "height > 3m"')
    export.add_argument("--planar", metavar="EXPR", help="the clusters that the mesh shows as polygons, not as hulls")

    label = command(
        "label", "Give clusters a class, and write it to their points. Alone, it writes a template.", _label
    )
    label.add_argument("--csv", metavar="FILE", help="a list with the columns cluster_id and class")
    label.add_argument(
        "--rule",
        dest="rules",
        action="append",
        metavar="CLASS:EXPR",
        help='such as "6: height > 3 and planarity > 0.6"; of several, the first that a cluster meets wins',
    )
    label.add_argument("--majority", metavar="DIM", help="the commonest label in a sparsely labelled dimension")
    label.add_argument(
        "--unlabelled",
        type=numbers,
        metavar="0,1",
        help="the values of DIM that are no label (default: 0, and 1 where that is most points' Classification)",
    )
    label.add_argument("--trust-ids", action="store_true", help="take the list's IDs as this run's, unchecked")
    for subparser in (export, label):
        subparser.add_argument("output", metavar="OUT", help="the folder of a finished run")
        subparser.add_argument("--workers", type=int, metavar="N", help="processes (default: one for each core)")


def numbers(text: str) -> list[int]:
    return [int(item) for item in text.split(",") if item.strip()]


def _export(options: dict[str, Any]) -> None:
    from clusterlib.handover.export import export

    with _working():
        done = export(**options)
    _warn(done.notes)
    print(f"{done.path}: {done.content}")


def _label(options: dict[str, Any]) -> None:
    from clusterlib.handover.label import label, write_template

    if not options.keys() - {"output", "workers"}:
        path, is_new = write_template(options["output"])
        print(
            f"{path}: {'a row for each cluster, the largest first' if is_new else 'it is there already, and is kept'}."
        )
        command = shlex.join(["pointquilt", "label", options["output"], "--csv", str(path)])
        print(f"Fill in the column `class`, then run: {command}\nOr give classes with --rule or --majority.")
        return
    with _working():
        done = label(**options)
    _warn(done.notes)
    print(f"{'Class':<26}{'Clusters':>12}{'Points':>16}")
    for code, (clusters, points) in done.counts.items():
        print(f"{code:>3} {class_name(code):<22}{clusters:>12,}{points:>16,}")
    print(f"Without a class: {_listed(done.unclassified)}\nConflicts: {_listed(done.conflicts)}")
    print(f"{done.report.parent / 'classified'}: {counted(len(done.files), 'file')} with the new Classification")
    print(f"{done.report}: each cluster's class, where it came from, and conflicts")


@contextmanager
def _working() -> Iterator[None]:
    # An orderly exit, so that the processes are stopped and what they have staged is removed.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with showing_progress():
            yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        print(f"Warning: {note}", file=sys.stderr)


def _listed(ids: Any) -> str:
    shown = ", ".join(map(str, ids[:_IDS_SHOWN])) + ", ..." * (len(ids) > _IDS_SHOWN)
    return f"{counted(len(ids), 'cluster')} ({shown})" if len(ids) else "none"
