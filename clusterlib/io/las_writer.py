"""Labelled copies of LAS files. LAZ chunks are independent, so spans are compressed apart and then joined."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from clusterlib.io.las_fields import ExtraDimension, describe
from clusterlib.io.las_layout import (
    COMPRESSED,
    EXTRA_BYTES,
    HEADER,
    HEADER_SIZES,
    LASZIP,
    VLR,
    Layout,
    Record,
    read_range,
)
from clusterlib.io.las_records import CHUNK_POINTS, compress_chunk
from clusterlib.io.source import OutputForm
from clusterlib.names import ADDED_FIELDS, CLUSTER_ID, PROBABILITY, plain

_UNDOCUMENTED = 0
_DATA_TYPES = {"uint8": 1, "int32": 6, "float32": 9, "float64": 10}
_DESCRIPTIONS = {CLUSTER_ID: "-1 noise, -2 excluded", PROBABILITY: "of the likeliest component"}
# laspy takes the bits of larger sizes for flags.
_MOST_UNDOCUMENTED_BYTES = 7
_COPY_BYTES = 2**22


class LabelledCopy:
    """The input's bytes, with the added fields last in each point, in place of any earlier ones."""

    def __init__(self, layout: Layout, extras: Sequence[ExtraDimension], form: OutputForm) -> None:
        self.layout = layout
        standard = laspy.PointFormat(layout.point_format).size
        described = extras[-1].stop if extras else standard
        kept = [extra for extra in extras if plain(extra.name) not in map(plain, ADDED_FIELDS)]
        self.kept_bytes = [
            (0, standard),
            *((extra.start, extra.stop) for extra in kept),
            (described, layout.record_size),
        ]
        self.record_size = sum(stop - start for start, stop in self.kept_bytes) + form.added.itemsize

        # Bytes that the input left undescribed need descriptors now, or readers would look for ClusterID in them.
        self.descriptors = b"".join(extra.descriptor for extra in kept)
        for number, start in enumerate(range(described, layout.record_size, _MOST_UNDOCUMENTED_BYTES)):
            size = min(layout.record_size - start, _MOST_UNDOCUMENTED_BYTES)
            self.descriptors += describe(f"ExtraBytes{number or ''}", _UNDOCUMENTED, size)
        for name in form.added.names or ():
            data_type = _DATA_TYPES[form.added[name].name]
            self.descriptors += describe(name, data_type, description=_DESCRIPTIONS.get(name, ""))

        vlr = lazrs.LazVlr.new_for_compression(layout.point_format, self.record_size - standard)
        self.laszip = bytes(vlr.record_data()) if form.suffix == ".laz" else b""

    def write_points(self, records: Iterable[np.ndarray], labels: np.ndarray, fragment: Path) -> list[tuple[int, int]]:
        """Write labelled records, and return the (points, bytes) of each chunk."""
        chunks = []
        with fragment.open("wb") as file:
            for chunk in self._labelled_chunks(records, labels):
                chunks.append(
                    (len(chunk), file.write(compress_chunk(chunk, self.laszip) if self.laszip else chunk.data))
                )
        return chunks

    def _labelled_chunks(self, batches: Iterable[np.ndarray], labels: np.ndarray) -> Iterator[np.ndarray]:
        chunk, filled, done = np.empty((CHUNK_POINTS, self.record_size), np.uint8), 0, 0
        for records in batches:
            while len(records):
                taken, records = records[: CHUNK_POINTS - filled], records[CHUNK_POINTS - filled :]
                rows, column = chunk[filled : filled + len(taken)], 0
                for start, stop in self.kept_bytes:
                    rows[:, column : column + stop - start] = taken[:, start:stop]
                    column += stop - start
                rows[:, column:].view(labels.dtype)[:, 0] = labels[done : done + len(taken)]
                filled, done = filled + len(taken), done + len(taken)
                if filled == CHUNK_POINTS or done == len(labels):
                    yield chunk[:filled]
                    filled = 0

    def assemble(
        self, source: Path, fragments: Sequence[tuple[Path, list[tuple[int, int]]]], bounds: np.ndarray, target: Path
    ) -> None:
        head = bytearray(self.layout.head)
        header = np.frombuffer(head, HEADER)[0]
        header["point_format"] = self.layout.point_format | (COMPRESSED if self.laszip else 0)
        header["record_size"] = self.record_size
        header["points"] = self.layout.points
        header["max_min"] = bounds[::-1].T
        with source.open("rb") as original, target.open("wb") as file:
            self._write_records_before_points(original, file, header)
            self._write_chunks(file, fragments)
            self._write_records_after_points(original, file, header)
            file.seek(0)
            file.write(head[: HEADER_SIZES[header["minor"]]])

    def _write_records_before_points(self, original: BinaryIO, file: BinaryIO, header: np.void) -> None:
        kept = _still_true(self.layout.vlrs)
        _copy(original, 0, int(header["header_size"]), file)
        for record in kept:
            _copy(original, record.start, record.stop, file)
        added = [(key, data) for key, data in ((EXTRA_BYTES, self.descriptors), (LASZIP, self.laszip)) if data]
        for (user, number), data in added:
            file.write(VLR.pack(user.encode(), number, len(data)) + data)
        records_end = self.layout.vlrs[-1].stop if self.layout.vlrs else int(header["header_size"])
        _copy(original, records_end, int(header["points_start"]), file)
        header["vlrs"], header["points_start"] = len(kept) + len(added), file.tell()

    def _write_chunks(self, file: BinaryIO, fragments: Sequence[tuple[Path, list[tuple[int, int]]]]) -> None:
        table = [chunk for _, chunks in fragments for chunk in chunks]
        if self.laszip:
            file.write((file.tell() + 8 + sum(size for _, size in table)).to_bytes(8, "little"))
        for path, _ in fragments:
            with path.open("rb") as fragment:
                shutil.copyfileobj(fragment, file, _COPY_BYTES)
        if self.laszip:
            lazrs.write_chunk_table(file, list(map(tuple, table)), lazrs.LazVlr(self.laszip))

    def _write_records_after_points(self, original: BinaryIO, file: BinaryIO, header: np.void) -> None:
        kept = _still_true(self.layout.evlrs)
        header["evlrs_start"], header["evlrs"] = file.tell() if kept else 0, len(kept)
        for record in kept:
            if record.start == self.layout.header["waveform_start"]:
                header["waveform_start"] = file.tell()
            _copy(original, record.start, record.stop, file)


def _still_true(records: Sequence[Record]) -> list[Record]:
    """A COPC index points at the input's bytes, and the other two are written afresh."""
    return [record for record in records if record.key[0] != "copc" and record.key not in (LASZIP, EXTRA_BYTES)]


def _copy(original: BinaryIO, start: int, stop: int, file: BinaryIO) -> None:
    for position in range(start, stop, _COPY_BYTES):
        file.write(read_range(original, position, min(position + _COPY_BYTES, stop)))
