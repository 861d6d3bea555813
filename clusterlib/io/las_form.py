"""One kind of LAS 1.4 record that holds the points of files of any formats."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct

from clusterlib.errors import InputError
from clusterlib.io import las_fields
from clusterlib.io.las import LasSource
from clusterlib.io.las_records import LasSpan, read_records
from clusterlib.io.numbers import Values, read_values
from clusterlib.io.reprojected import Reprojected
from clusterlib.io.source import Source, Span
from clusterlib.names import CLUSTER_ID, COORDINATES, plain

MOST_EXTRA_DIMENSIONS = 341
_INT32, _FLOAT64 = 6, 10
_LONGEST_NAME = 31
_MIN_AND_MAX_FLAGS = 0b110
_DEGREES_A_STEP = 0.006
_LARGEST_INTEGER = 2**31 - 2


class Range(NamedTuple):
    """Of a dimension's values in files that are not LAS."""

    low: float
    high: float
    whole: bool  # and none is missing


class Extra(NamedTuple):
    name: str  # in the inputs
    descriptor: bytes
    is_copied: bool  # as bytes, because every file that has it describes it alike


@dataclass(frozen=True)
class LasForm:
    point_format: int
    scales: np.ndarray
    offsets: np.ndarray
    crs: str | None
    standard_time: bool
    standard: dict[str, str]  # dimensions of other formats that fit a field of LAS, and laspy's name for it
    extras: tuple[Extra, ...]

    @classmethod
    def of(cls, sources: Sequence[Source], ranges: Mapping[str, Range], bounds: np.ndarray, crs: str | None) -> LasForm:
        las = [own for source in sources if isinstance(own := _original(source), LasSource) and own.points]
        fields = {plain(field.name): field for field in laspy.PointFormat(8).dimensions[3:]}
        standard = {
            name: field.name
            for name, found in ranges.items()
            if (field := fields.get(plain(name)))
            and (field.name == "gps_time" or (found.whole and field.min <= found.low and found.high <= field.max))
        }
        held = {name for own in las for name in laspy.PointFormat(own.layout.point_format).dimension_names}
        held |= set(standard.values())
        others = {name: found for name, found in ranges.items() if name not in standard}
        extras = _extras(las, others, {*fields, *map(plain, COORDINATES)})
        if len(extras) > MOST_EXTRA_DIMENSIONS:
            raise InputError(f"LAS holds {MOST_EXTRA_DIMENSIONS} extra dimensions, and the points have {len(extras)}.")
        point_format = 8 if "nir" in held else 7 if held & {"red", "green", "blue"} else 6
        standard_time = any(own.layout.header["encoding"] & 1 for own in las)
        return cls(point_format, *_quantisation(sources, bounds), crs, standard_time, standard, extras)

    @property
    def dtype(self) -> np.dtype:
        described = [ExtraBytesStruct.from_buffer_copy(extra.descriptor) for extra in self.extras]
        fields = [(self._field(number), each.dtype()) for number, each in enumerate(described)]
        return np.dtype([*laspy.PointFormat(self.point_format).dtype().descr, *fields])

    def places(self, records: np.ndarray) -> np.ndarray:
        return np.array([records[name] for name in COORDINATES]) * self.scales[:, None] + self.offsets[:, None]

    def records(self, source: Source, span: Span) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The span's parts, and which of their points have a place, without which LAS cannot hold them."""
        own, axes = _original(source), [name for name in COORDINATES if source.spelling(name)]
        if isinstance(own, LasSource):
            assert isinstance(span, LasSpan)
            raw = np.concatenate(list(read_records(own.path, own.layout, own.laszip, span)))
            records, places = self._from_las(own, raw)
            yield records, self._place(records, places if own is source else next(read_values(source, span, axes)))
            return
        wanted = [*self.standard, *(extra.name for extra in self.extras if not extra.is_copied)]
        for values in read_values(source, span, [*axes, *filter(source.spelling, wanted)]):
            records = np.zeros(len(values[axes[0]]), self.dtype)
            points = laspy.PackedPointRecord(records, laspy.PointFormat(self.point_format))
            points["return_number"] = points["number_of_returns"] = np.ones(len(records), np.uint8)
            for name, field in self.standard.items():
                if name in values:
                    points[field] = values[name] if field == "gps_time" else values[name].astype(np.int64)
            for number, extra in enumerate(self.extras):
                records[self._field(number)] = values.get(extra.name, 0)
            yield records, self._place(records, values)

    def _field(self, number: int) -> str:
        return CLUSTER_ID if self.extras[number].name == CLUSTER_ID else f"extra {number}"

    def _from_las(self, source: LasSource, raw: np.ndarray) -> tuple[np.ndarray, Values]:
        kind, header = laspy.PointFormat(source.layout.point_format), source.layout.header
        old = laspy.PackedPointRecord(raw[:, : kind.size].view(kind.dtype())[:, 0], kind)
        new = laspy.PackedPointRecord(np.zeros(len(raw), self.dtype), laspy.PointFormat(self.point_format))
        for name in set(kind.dimension_names) & set(new.point_format.dimension_names):
            new[name] = np.asarray(old[name])
        if kind.id < 6:
            new["scan_angle"] = np.rint(old["scan_angle_rank"] / _DEGREES_A_STEP).astype(np.int16)
        by_name = {plain(extra.name): extra for extra in source.extras}
        for number, extra in enumerate(self.extras):
            column = new.array[self._field(number)]
            if (own := by_name.get(plain(extra.name))) and extra.is_copied:
                column[:] = raw[:, own.start : own.stop].view(column.dtype).reshape(column.shape)
            elif own and source.spelling(own.name):
                column[:] = las_fields.column(raw, own.name, kind.id, source.extras)
        axes = zip(COORDINATES, header["scales"], header["offsets"], strict=True)
        return new.array, {name: old[name] * scale + offset for name, scale, offset in axes}

    def _place(self, records: np.ndarray, values: Values) -> np.ndarray:
        placed = np.ones(len(records), bool)
        for name, scale, offset in zip(COORDINATES, self.scales, self.offsets, strict=True):
            steps = np.rint((values.get(name, 0.0) - offset) / scale)
            placed &= (fits := np.abs(steps) <= _LARGEST_INTEGER)
            records[name] = np.where(fits, steps, 0)
        return placed


def is_las(source: Source) -> bool:
    return isinstance(_original(source), LasSource)


def _original(source: Source) -> Source:
    return source.original if isinstance(source, Reprojected) else source


def _extras(las: Sequence[LasSource], ranges: Mapping[str, Range], taken: set[str]) -> tuple[Extra, ...]:
    """ClusterID comes last. A dimension of another format whose name LAS has for a field gets a new one."""
    described: dict[str, dict[bytes, las_fields.ExtraDimension]] = {}
    for extra in (extra for source in las for extra in source.extras):
        fields = ExtraBytesStruct.from_buffer_copy(extra.descriptor)
        if fields.data_type:
            fields.options &= ~_MIN_AND_MAX_FLAGS
        layout = repr((fields.data_type, fields.options, fields.scale, fields.offset, fields.no_data)).encode()
        described.setdefault(plain(extra.name), {})[layout] = extra._replace(descriptor=bytes(fields))
    extras, converted = [], {plain(name): (name, found) for name, found in ranges.items()}
    for key, kinds in described.items():
        first = next(iter(kinds.values()))
        if len(kinds) == 1 and key not in converted:
            extras.append(Extra(first.name, first.descriptor, True))
            taken.add(key)
        else:
            converted[key] = (converted.get(key, (first.name,))[0], Range(0, 0, first.name == CLUSTER_ID))
    for name, found in converted.values():
        is_integer = found.whole and max(-found.low, found.high) <= _LARGEST_INTEGER
        descriptor = las_fields.describe(_free_name(name, taken), _INT32 if is_integer else _FLOAT64)
        extras.append(Extra(name, descriptor, False))
    return tuple(sorted(extras, key=lambda extra: extra.name == CLUSTER_ID))


def _free_name(name: str, taken: set[str]) -> str:
    """Of the letters that PDAL accepts."""
    stem = re.sub(r"^(?![A-Za-z])", "D", re.sub(r"[^A-Za-z0-9_]", "_", name))
    free, number = stem[:_LONGEST_NAME], 1
    while plain(free) in taken:
        number += 1
        free = f"{stem[: _LONGEST_NAME - 4]}_{number}"
    taken.add(plain(free))
    return free


def _quantisation(sources: Sequence[Source], bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along each axis the inputs' own steps where one grid holds them all, and else the finest that reach."""
    low, high = np.nan_to_num(bounds)
    finest = 10 ** np.ceil(np.log10(np.maximum((high - low) / (1.5 * _LARGEST_INTEGER), 1e-9 * (high == low) + 1e-30)))
    middle = np.round((low + high) / 2 / (finest * 1e8)) * (finest * 1e8)
    headers = [source.layout.header for source in sources if isinstance(source, LasSource) and source.points]
    if not headers or not all(isinstance(source, LasSource) for source in sources):
        return finest, middle
    scales, offsets = (np.array([header[name] for header in headers]) for name in ("scales", "offsets"))
    step = np.abs(scales).min(axis=0)
    multiples = np.vstack([scales, offsets - offsets[0]]) / step
    holds = (np.abs(multiples - np.rint(multiples)) < 1e-4).all(axis=0)
    origin = offsets[0]
    far = np.abs([low - origin, high - origin]).max(axis=0) / step > _LARGEST_INTEGER
    origin = origin + far * np.rint(((low + high) / 2 - origin) / step) * step
    holds &= np.abs([low - origin, high - origin]).max(axis=0) / step <= _LARGEST_INTEGER
    return np.where(holds, step, finest), np.where(holds, origin, middle)
