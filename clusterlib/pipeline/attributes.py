"""Ranks the dimensions of a survey, from a sample that this process reads without a store."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from clusterlib.algorithms.sampling import draws
from clusterlib.analysis.attributes import FEWEST_POINTS, SAMPLE_POINTS, select_attributes, varies
from clusterlib.errors import InputError
from clusterlib.expressions import parse
from clusterlib.io.source import Batch, Source, Span
from clusterlib.limits import MOST_DIMENSIONS
from clusterlib.names import ADDED_FIELDS, CLASSIFICATION, COORDINATES, WITHHELD, plain
from clusterlib.prepare.columns import STANDARD, Selection, check_present
from clusterlib.prepare.frame import choose_frame
from clusterlib.settings import Settings
from clusterlib.units import METRE

_FLAGS = ("ScanDirectionFlag", "EdgeOfFlightLine", "Synthetic", "KeyPoint", "Overlap", "ClassFlags", WITHHELD)
_SCAN = ("Scan", "GpsTime", "PointSourceId", "ScanAngle", "ScanAngleRank", "ScanChannel", "ScannerChannel", "UserData")
_UNREGISTERED = (*(f"{frame}{axis}" for frame in ("cartesian", "Scanner") for axis in "XYZ"), "rowIndex", "columnIndex")
_BOOKKEEPING = {plain(name) for name in (*_FLAGS, *_SCAN, *_UNREGISTERED, "rgb", "rgba", CLASSIFICATION, *ADDED_FIELDS)}
_READ_POINTS = 4_000_000
_FEWEST_SPANS, _MOST_SPANS = 8, 64
_MOST_TEXT_PARTS = 4


class _Stretch(NamedTuple):
    source: Source
    span: Span
    first_row: int  # in the whole cloud


def rank_attributes(sources: Sequence[Source], settings: Settings, leave_out: Sequence[str] = ()) -> dict[str, Any]:
    """Strict-JSON data. An entry's `entropy` is that of its attribute together with those ranked above it."""
    names, skipped = _candidates(sources, settings, leave_out)
    sample = _Sample(names, settings, sources)
    sample.read(sources)
    skipped |= sample.unusable()
    usable = [name for name in names if name not in skipped]
    if not usable:
        reasons = "; ".join(f"{name}: {skipped[name]}" for name in names)
        raise InputError(f"{sources[0].path}: no dimension can be ranked ({reasons}). Name others with --dims.")
    ranking = select_attributes(sample.values[[names.index(name) for name in usable]], settings.seed)
    warnings = sample.unheeded + sample.warnings
    return {
        "selected": [usable[attribute] for attribute in ranking.selected],
        "ranking": [
            {"name": usable[attribute], "selected": place < ranking.kept, "entropy": ranking.entropies[place]}
            for place, attribute in enumerate(ranking.order)
        ],
        "entropy": {"before": ranking.entropies[-1], "after": ranking.entropies[ranking.kept - 1]},
        "sample_points": len(sample.lots),
        "skipped": skipped,
        "warnings": warnings + ([] if ranking.structured else [_no_structure(len(sample.lots))]),
    }


def _no_structure(points: int) -> str:
    if points < FEWEST_POINTS:
        return f"It takes {FEWEST_POINTS} points to show structure and the sample has {points}, so all are kept."
    return "No subset of the attributes shows more structure than chance gives, so the selection is only a guess."


def _candidates(
    sources: Sequence[Source], settings: Settings, leave_out: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """The names to read, in the first file's order, and why each of the others is skipped."""
    asked = [] if [plain(name) for name in settings.dims or ()] == ["auto"] else settings.dims or []
    check_present(sources, asked, "Correct --dims")
    if settings.classes or settings.exclude_classes:
        check_present(sources, [CLASSIFICATION], "Select no classes")
    known: dict[str, str] = {}
    for source in sources:
        for name in source.dimensions:
            known.setdefault(plain(name), name)
    if asked:
        return [
            name for key, name in known.items() if key in (plain(sources[0].spelling(one) or one) for one in asked)
        ], {}
    shared = set(known).intersection(*(map(plain, dimensions) for dimensions in {each.dimensions for each in sources}))
    reasons = {
        **dict.fromkeys(set(known) - shared, "not in every file"),
        **dict.fromkeys(_BOOKKEEPING, "bookkeeping that does not describe the surface"),
        **dict.fromkeys(map(plain, leave_out), "left out"),
    }
    names = [name for key, name in known.items() if key not in reasons]
    if not 1 <= len(names) <= MOST_DIMENSIONS:
        raise InputError(
            f"{sources[0].path}: there are {len(names):,} candidate dimensions, and from 1 to {MOST_DIMENSIONS} can be "
            "ranked. Name the candidates with --dims."
        )
    return names, {name: reasons[key] for key, name in known.items() if key in reasons}


def _spread_spans(sources: Sequence[Source]) -> list[_Stretch]:
    """Every span is as likely to be read as any other, and so is every point."""
    stretches, row = [], 0
    for source in sources:
        for span in source.spans():
            stretches.append(_Stretch(source, span, row))
            row += span.count
    largest = max([1, *(stretch.span.count for stretch in stretches)])
    count = min(max(_READ_POINTS // largest, _FEWEST_SPANS), _MOST_SPANS, len(stretches))
    return [stretches[(2 * number + 1) * len(stretches) // (2 * count)] for number in range(count)]


class _Sample:
    """Of the included points read so far, those with the lowest draws."""

    def __init__(self, names: Sequence[str], settings: Settings, sources: Sequence[Source]) -> None:
        self.names, self.seed, self.selection = names, settings.seed, Selection.of(settings)
        self.values, self.lots = np.empty((len(names), 0)), np.empty(0)
        self.not_numeric: set[str] = set()
        self.warnings: list[str] = []
        self.unheeded: list[str] = []
        self.where = parse(settings.where) if settings.where else None
        if self.where and (absent := [name for name in self.tested if not all(s.spelling(name) for s in sources)]):
            self.unheeded.append(f"The attributes are ranked without --where, as the files do not hold {absent[0]}.")
            self.where = None
        self.unit = choose_frame(sources, settings)[1].unit if self.where and self.where.has_lengths else METRE

    @property
    def tested(self) -> tuple[str, ...]:
        return self.where.names if self.where else ()

    def read(self, sources: Sequence[Source]) -> None:
        stretches = _spread_spans(sources)
        for stretch in stretches:
            self._read_span(stretch, most_parts=max(_MOST_TEXT_PARTS // len(stretches), 1))
        if not len(self.lots):
            raise InputError(
                f"{sources[0].path}: the sample has no included points. Give files that have some, or select more "
                "with --classes and --where."
            )

    def unusable(self) -> dict[str, str]:
        return {
            name: "not numeric" if name in self.not_numeric else "constant or missing in the sample"
            for name, column in zip(self.names, self.values, strict=True)
            if name in self.not_numeric or not varies(column)
        }

    def _read_span(self, stretch: _Stretch, most_parts: int) -> None:
        wanted = [name for name in self.names if name not in self.not_numeric]
        before = self.values, self.lots
        try:
            self._take(stretch, wanted, most_parts)
        except InputError:
            refused = _refused(stretch, wanted, most_parts) if stretch.source.points is None else []
            # If no column can be read, the fault is the file's.
            if len(refused) in (0, len(wanted)):
                raise
            self.not_numeric.update(refused)
            self.values, self.lots = before
            self._take(stretch, [name for name in wanted if name not in refused], most_parts)

    def _take(self, stretch: _Stretch, wanted: Sequence[str], most_parts: int) -> None:
        source, span, row = stretch
        needed = (
            list(filter(source.spelling, [*COORDINATES, *source.standard_columns])) if source.standard_columns else []
        )
        needed += [CLASSIFICATION] * any(self.selection)
        columns = list(dict.fromkeys(source.spelling(name) or name for name in [*needed, *wanted, *self.tested]))
        for batch in _batches(stretch, columns, most_parts):
            count = batch.raw.shape[1]
            included = np.flatnonzero(self._included(source, batch, columns, needed))
            lots = draws(row + included, self.seed)
            lowest = _lowest(lots)
            self._keep(_named(batch, columns, self.names, included[lowest], np.nan), lots[lowest])
            row += count
        # The count of a text file is only an estimate.
        if (rows := row - stretch.first_row) < span.count / 2 and not self.warnings:
            self.warnings.append(f"{source.path.name}: it can only be read from the top, here for {rows:,} rows only.")

    def _included(self, source: Source, batch: Batch, columns: Sequence[str], needed: Sequence[str]) -> np.ndarray:
        standard = [name if name in needed else "" for name in STANDARD]
        everyone = np.arange(batch.raw.shape[1])
        flags = self.selection.flags(Batch.of(_named(batch, columns, standard, everyone, 0)))
        if self.where:
            values = _named(batch, columns, [source.spelling(name) or name for name in self.tested], everyone, np.nan)
            flags &= self.where.evaluate(dict(zip(self.tested, values, strict=True)), self.unit)
        return flags

    def _keep(self, values: np.ndarray, lots: np.ndarray) -> None:
        lots = np.concatenate([self.lots, lots])
        lowest = _lowest(lots)
        self.values, self.lots = np.hstack([self.values, values])[:, lowest], lots[lowest]


def _lowest(lots: np.ndarray) -> np.ndarray:
    if len(lots) <= SAMPLE_POINTS:
        return np.arange(len(lots))
    return np.sort(np.argpartition(lots, SAMPLE_POINTS)[:SAMPLE_POINTS])


def _named(batch: Batch, columns: Sequence[str], names: Sequence[str], at: np.ndarray, absent: float) -> np.ndarray:
    positions = {plain(name): position for position, name in enumerate(columns)}
    values = np.full((len(names), len(at)), absent, np.float64)
    for target, name in zip(values, names, strict=True):
        if plain(name) in positions:
            target[:] = batch.values([positions[plain(name)]], at)[0]
    return values


def _batches(stretch: _Stretch, columns: Sequence[str], most_parts: int) -> Iterator[Batch]:
    return (part.batch for part in islice(stretch.source.read(stretch.span, columns, "laspy"), most_parts))


def _refused(stretch: _Stretch, names: Sequence[str], most_parts: int) -> list[str]:
    """The columns that cannot be read, found by halving, since each attempt parses the text again."""
    try:
        for _ in _batches(stretch, names, most_parts):
            pass
    except InputError:
        if len(names) == 1:
            return list(names)
        halves = names[: len(names) // 2], names[len(names) // 2 :]
        return [name for half in halves for name in _refused(stretch, half, most_parts)]
    return []
