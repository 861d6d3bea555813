"""Which of the files that a search turned up are notes and lists beside a survey, and not part of it."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from clusterlib.errors import InputError
from clusterlib.io.formats import GENERAL_SUFFIXES, UNREAD_SUFFIXES
from clusterlib.io.source import NotPointsError, Source


def sidecars(
    opened: Mapping[Path, Source | InputError], named: Collection[Path], dims: Sequence[str] | None
) -> list[Path]:
    """A file that may be damaged points is none, and so stops the run. Nor is any if nothing else would be left."""
    open_to_doubt = {
        path for path in opened if path not in named and path.suffix.lower() in GENERAL_SUFFIXES + UNREAD_SUFFIXES
    }
    tables = {path: each for path, each in opened.items() if isinstance(each, Source) and each.is_table}
    prose = {path for path, each in opened.items() if path not in tables and isinstance(each, Source | NotPointsError)}
    kinds = {(type(source), source.dimensions, source.points == 0): source for source in tables.values()}
    placed = [source for source in kinds.values() if source.spelling("X") and source.spelling("Y")]
    lists = {path for path, source in tables.items() if placed and source.is_list_beside(placed)}
    asked = {
        path for path, each in opened.items() if dims and isinstance(each, Source) and all(map(each.spelling, dims))
    }
    found = (prose | (lists - asked)) & open_to_doubt
    return [path for path in opened if path in found] if len(found) < len(opened) else []
