"""LAS, LAZ and COPC files as sources."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import numpy as np

from clusterlib.io import crs, las_fields, pdal_reader
from clusterlib.io.las_layers import can_extend, write_extended
from clusterlib.io.las_layout import EXTRA_BYTES, LASZIP, WKT_FLAG, Layout, read_chunks, read_layout
from clusterlib.io.las_records import CHUNK_POINTS, LasSpan, decoding, read_records, verify_chunks
from clusterlib.io.las_writer import LabelledCopy
from clusterlib.io.source import PART_POINTS, Batch, LabelledPart, OutputForm, Part, Source, Span, damaged, fingerprint
from clusterlib.names import CLASSIFICATION, COORDINATES, WITHHELD
from clusterlib.paths import is_remote

_WKT, _GEOTIFF_KEYS = ("LASF_Projection", 2112), ("LASF_Projection", 34735)
_CHANNEL = "ScanChannel"
_WAVEFORM_FORMATS = (4, 5, 9, 10)


@dataclass(frozen=True, kw_only=True)
class LasSource(Source):
    standard_columns = (CLASSIFICATION, WITHHELD)

    layout: Layout
    laszip: bytes
    extras: tuple[las_fields.ExtraDimension, ...]
    chunks: np.ndarray = field(repr=False)

    @classmethod
    def open(cls, path: Path) -> LasSource:
        stamp = fingerprint(path)
        with decoding(path), path.open("rb") as file:
            layout = read_layout(path, file)
            header, point_format = layout.header, layout.point_format
            if point_format > 10 or layout.record_size < laspy.PointFormat(point_format).size:
                raise damaged(path, f"its header is damaged: point format {point_format}, {layout.record_size} bytes")
            if not (np.isfinite([header["scales"], header["offsets"]]).all() and header["scales"].all()):
                raise damaged(path, "its header is damaged: a scale is zero, or a scale or offset is not a number")
            try:
                descriptors = b"".join(layout.data(file, EXTRA_BYTES))
                extras = las_fields.extra_dimensions(point_format, layout.record_size, descriptors)
            except laspy.LaspyException, TypeError, ValueError:
                raise damaged(path, "the record that describes its extra dimensions is damaged") from None
            laszip = b"".join(layout.data(file, LASZIP)[:1]) if layout.compressed else b""
            return cls(
                path=path,
                fingerprint=stamp,
                points=layout.points,
                dimensions=las_fields.dimension_names(point_format, extras),
                georeference=_georeference(file, layout),
                bounds=header["max_min"].T[::-1].copy(),
                layout=layout,
                laszip=laszip,
                extras=extras,
                chunks=_chunks(path, file, layout, laszip),
            )

    def __getstate__(self) -> dict[str, Any]:
        # Each job brings its span's own chunks, so a huge file's table does not travel with every job.
        return {**vars(self), "chunks": None}

    def spans(self) -> list[Span]:
        """Equal spans of whole output chunks."""
        chunks = -(-self.layout.points // CHUNK_POINTS)
        count = -(-chunks * CHUNK_POINTS // PART_POINTS)
        starts = [chunks * number // count * CHUNK_POINTS for number in range(count)]
        return [self._span(*rows) for rows in zip(starts, [*starts[1:], self.layout.points], strict=False)]

    def _span(self, start: int, stop: int) -> LasSpan:
        first = np.searchsorted(self.chunks[:, 0], start, side="right") - 1
        last = np.searchsorted(self.chunks[:, 0], stop, side="left")
        return LasSpan(start, stop - start, self.chunks[first : last + 1])

    def first_points(self) -> np.ndarray:
        if not self.layout.points:
            return np.empty((2, 0))
        return self._decode(self._span(0, min(self.layout.points, 100)), COORDINATES, use_pdal=False).values([0, 1])

    def read(self, span: Span, columns: Sequence[str], reader: str) -> Iterator[Part]:
        assert isinstance(span, LasSpan)
        if tuple(columns[:3]) != COORDINATES:  # Damage shows in the coordinates, so they are always read.
            whole = list(dict.fromkeys([*COORDINATES, *columns]))
            for part in self.read(span, whole, reader):
                yield part._replace(batch=part.batch.select([whole.index(name) for name in columns]))
            return
        wanted = list(dict.fromkeys([*columns, *[_CHANNEL] * (self.layout.point_format >= 6)]))
        use_pdal = reader == "pdal" and self._suits_pdal(columns)
        batch = self._decode(span, wanted, use_pdal)
        integers = batch.raw[:3].astype(np.int32, copy=False)
        if self._beyond_header_bounds(integers) or self._may_hide_points(span):
            self.verify(span)
        memo: dict[str, Any] = {"checksums": [zlib.crc32(axis.data) for axis in integers], "by_pdal": use_pdal}
        if _CHANNEL in wanted:
            channels = batch.raw[wanted.index(_CHANNEL)].astype(np.intp)
            memo["channels"] = np.flatnonzero(np.bincount(channels)).tolist()
        yield Part(Batch(*(field[: len(columns)] for field in batch)), memo)

    def verify(self, span: Span) -> None:
        assert isinstance(span, LasSpan)
        verify_chunks(self.path, self.layout, self.laszip, span)

    def _suits_pdal(self, columns: Sequence[str]) -> bool:
        """PDAL refuses waveform formats, renames and drops extra dimensions, and rounds scan angles."""
        standard = las_fields.standard_names(self.layout.point_format)
        header = self.layout.header
        integers_recoverable = (np.abs(header["offsets"] / header["scales"]) < 2**48).all()
        waveform = self.layout.point_format in _WAVEFORM_FORMATS
        counted = header["minor"] < 4 or header["points"] > 0  # PDAL does not fall back on the legacy count.
        # PDAL has its own rules for credentials, and would fetch a whole file for each span.
        reachable = not is_remote(self.path)
        return bool(integers_recoverable and counted) and reachable and not waveform and set(columns) <= set(standard)

    def _decode(self, span: LasSpan, columns: Sequence[str], use_pdal: bool) -> Batch:
        point_format = self.layout.point_format
        batches: Iterable[list[np.ndarray]]
        if use_pdal:
            batches = [pdal_reader.read_columns(self.path, self.layout, span, columns)]
        else:
            batches = (
                [las_fields.column(records, name, point_format, self.extras) for name in columns]
                for records in read_records(self.path, self.layout, self.laszip, span)
            )
        whole_numbers = set(columns) <= set(las_fields.standard_names(point_format)) - {"GpsTime"}
        raw, count = np.empty((len(columns), span.count), np.int32 if whole_numbers else np.float64), 0
        for values in batches:
            for stored, column in zip(raw, values, strict=True):
                stored[count : count + len(column)] = column
            count += len(values[0])
        if count != span.count:
            raise damaged(self.path, f"it is damaged: reading stopped after point {span.start + count:,}")
        if not whole_numbers:
            raw[~np.isfinite(raw)] = np.nan
        batch = Batch.of(raw)
        if tuple(columns[:3]) == COORDINATES:
            batch.scales[:3], batch.offsets[:3] = self.layout.header["scales"], self.layout.header["offsets"]
        return batch

    def _beyond_header_bounds(self, integers: np.ndarray) -> bool:
        header = self.layout.header
        extremes = np.array([integers.min(axis=1), integers.max(axis=1)]) * header["scales"] + header["offsets"]
        (high, low), slack = header["max_min"].T, np.abs(header["scales"])
        return not ((extremes >= low - slack) & (extremes <= high + slack)).all()

    def _may_hide_points(self, span: Span) -> bool:
        """Before format 6, the last chunk gives only as many points as the header asks for."""
        is_last = span.start + span.count == self.layout.points
        return is_last and int(self.layout.header["legacy_by_return"].sum()) > self.layout.points

    def output_suffix(self, memos: Sequence[dict[str, Any]]) -> str:
        # lazrs garbles the wave packets of formats 9 and 10 when points come from several scanner channels.
        several = any(len(memo.get("channels", ())) > 1 for memo in memos)
        return ".las" if several and self.layout.point_format >= 9 else ".laz"

    def write_fragment(self, span: Span, parts: Iterator[LabelledPart], fragment: Path, form: OutputForm) -> Any:
        assert isinstance(span, LasSpan)
        (part,) = parts
        copy, records = LabelledCopy(self.layout, self.extras, form), self._records_again(span, part.memo)
        only_adds = copy.record_size == self.layout.record_size + form.added.itemsize
        if not (only_adds and len(part.memo.get("channels", ())) == 1 and can_extend(self.laszip, copy.laszip, span)):
            return copy.write_points(records, part.added, fragment)
        if part.memo.get("by_pdal", True):
            # PDAL reads on past the end of a damaged layer, where lazrs stops.
            deque(records, maxlen=0)
        return write_extended(self.path, self.laszip, span, part.added, fragment)

    def _records_again(self, span: LasSpan, memo: dict[str, Any]) -> Iterator[np.ndarray]:
        checksums = [0, 0, 0]
        for batch in read_records(self.path, self.layout, self.laszip, span):
            for axis, integers in enumerate(batch[:, :12].view("<i4").T):
                checksums[axis] = zlib.crc32(integers.copy().data, checksums[axis])
            yield batch
        if checksums != memo["checksums"]:
            raise damaged(self.path, "it gave other coordinates when read again, so it is damaged or has changed")

    def assemble(
        self, fragments: Sequence[tuple[Path, Any]], bounds: np.ndarray, target: Path, form: OutputForm
    ) -> None:
        LabelledCopy(self.layout, self.extras, form).assemble(self.path, fragments, bounds, target)


def _chunks(path: Path, file: BinaryIO, layout: Layout, laszip: bytes) -> np.ndarray:
    start = int(layout.header["points_start"])
    if layout.compressed and not laszip:
        raise damaged(path, "its header says that it is compressed, but the record that says how is missing")
    if layout.compressed and (layout.points or path.stat().st_size > start + 8):
        return read_chunks(path, file, layout, laszip)
    rows = np.array([*range(0, layout.points, CHUNK_POINTS), layout.points])
    return np.column_stack([rows, start + rows * layout.record_size])


def _georeference(file: BinaryIO, layout: Layout) -> crs.Georeference:
    """From the record that the header's flag chooses, or else from the other: the flag is often wrong."""
    found = []
    for data in layout.data(file, _GEOTIFF_KEYS)[:1]:
        entries = np.frombuffer(data[: len(data) // 8 * 8], "<u2").reshape(-1, 4)[1:].tolist()
        found.append(crs.from_geotiff_keys({key: value for key, place, _, value in entries if place == 0}))
    for data in layout.data(file, _WKT)[:1]:
        if text := data.split(b"\0")[0].decode(errors="replace").strip(" '"):
            found.insert(0 if layout.header["encoding"] & WKT_FLAG else len(found), crs.from_text(text))
    best = next((each for each in found if each.crs), found[0] if found else crs.Georeference())
    return best._replace(vertical_unit=next((each.vertical_unit for each in found if each.vertical_unit), None))
