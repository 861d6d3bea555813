"""An Entwine Point Tile folder as one source. Its nodes are read in a fixed order, which PDAL's threads do not keep."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import pyarrow as pa

from clusterlib.errors import InputError
from clusterlib.io import storage
from clusterlib.io.crs import Georeference, from_text
from clusterlib.io.las import LasSource
from clusterlib.io.las_records import decoding
from clusterlib.io.source import Span, check_dimension_count, damaged, fingerprint, reading, runs
from clusterlib.io.tabular import TypedSource
from clusterlib.limits import LARGEST_CHUNK_BYTES, MOST_CHUNK_POINTS
from clusterlib.names import COORDINATES

LARGEST_INDEX_BYTES = 2**26
_SUFFIXES = {"laszip": "laz", "binary": "bin", "zstandard": "zst"}
_KINDS = {"signed": "i", "unsigned": "u", "float": "f"}
_LAS_NAMES = {"x": "X", "y": "Y", "z": "Z", "nir": "Infrared", "scanner_channel": "ScanChannel"}
_KEY = re.compile(r"\d{1,20}(-\d{1,20}){3}", re.ASCII)


@dataclass(frozen=True)
class EptSpan(Span):
    nodes: tuple[tuple[str, int], ...]


@dataclass(frozen=True, kw_only=True)
class EptSource(TypedSource):
    suffix: str
    stored: list[dict[str, Any]]  # the schema of ept.json
    nodes: list[tuple[str, int]] = field(repr=False)  # keys and counts, by depth and then by place

    @classmethod
    def open(cls, path: Path) -> EptSource:
        stamp = fingerprint(path)
        with _index(path) as index:
            srs, stored = index.get("srs") or {}, index["schema"]
            code = f"{srs['authority']}:{srs['horizontal']}" if "horizontal" in srs and "authority" in srs else None
            crs = srs.get("wkt") or (code and "+".join(filter(None, [code, srs.get("vertical")])))
            suffix, points, compressed = _SUFFIXES[index["dataType"]], int(index["points"]), index["hierarchyType"]
            check_dimension_count(path, len(stored))
            empty = _scaled(stored, b"")
            georeference = from_text(crs) if crs else Georeference()
        nodes = _nodes(path, ".json.gz" if compressed == "gzip" else ".json") if points else []
        if (held := sum(count for _, count in nodes)) != points:
            raise damaged(path, f"it counts {points:,} points, and its hierarchy {held:,}")
        if max((count for _, count in nodes), default=0) * _record(stored).itemsize > LARGEST_CHUNK_BYTES:
            raise damaged(path, f"it has a node of over {LARGEST_CHUNK_BYTES >> 30} GiB, which is the limit")
        facts: dict[str, Any] = {"dimensions": (), "names": (), "own_names": (), "schema": empty.schema}
        source = cls(
            path=path,
            fingerprint=stamp,
            points=points,
            georeference=georeference,
            suffix=suffix,
            stored=stored,
            nodes=nodes,
            **facts,
        )
        schema = source._node(*nodes[0]).schema if nodes else empty.schema
        names = tuple(schema.names)
        dimensions = tuple(each.name for each in schema if pa.types.is_primitive(each.type))
        return replace(source, dimensions=dimensions, names=names, own_names=names, schema=schema)

    def __getstate__(self) -> dict[str, Any]:
        # Each job brings its span's own nodes.
        return {**vars(self), "nodes": None}

    def spans(self) -> list[Span]:
        found = runs([count for _, count in self.nodes])
        return [EptSpan(row, count, tuple(self.nodes[at] for at in nodes)) for row, count, nodes in found]

    def tables(self, span: Span) -> Iterator[pa.Table]:
        assert isinstance(span, EptSpan)
        tables = storage.each(self.path, lambda node: self._node(*node), span.nodes)
        if any(table.schema != self.schema for table in tables):
            raise damaged(self.path, "its nodes differ in their dimensions")
        yield pa.concat_tables(tables).combine_chunks()

    def _node(self, key: str, count: int) -> pa.Table:
        path = self.path.parent / "ept-data" / f"{key}.{self.suffix}"
        if self.suffix == "laz":
            held = LasSource.open(path).points  # which checks its header and its chunks
        else:
            size = count * _record(self.stored).itemsize
            data = _unpacked(path, size + 1)
            held = count if len(data) == size else None
        if held != count:
            raise damaged(path, f"it does not hold the {count:,} points that the hierarchy counts")
        return _from_las(path) if self.suffix == "laz" else _scaled(self.stored, data)


def _unpacked(path: Path, most: int) -> bytes:
    with reading(path), path.open("rb") as file:
        data = file.read(most + 2**16)
    if codec := {".gz": "gzip", ".zst": "zstd"}.get(path.suffix):
        try:
            return bytes(pa.input_stream(pa.py_buffer(data), codec).read(most))
        except OSError:
            raise damaged(path, "its compressed content is damaged") from None
    return data


@contextmanager
def _index(path: Path) -> Iterator[Any]:
    data = _unpacked(path, LARGEST_INDEX_BYTES + 1)
    if len(data) > LARGEST_INDEX_BYTES:
        raise damaged(path, f"it is over {LARGEST_INDEX_BYTES >> 20} MiB, which is the limit for a file of an index")
    try:
        yield json.loads(data)
    except InputError:
        raise
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise damaged(path, f"it is not a sound EPT index ({type(error).__name__}: {str(error)[:80]})") from None


def _nodes(path: Path, suffix: str) -> list[tuple[str, int]]:
    def page(key: str) -> dict[str, int]:
        with _index(path.parent / "ept-hierarchy" / f"{key}{suffix}") as counts:
            for name, count in counts.items():
                if not _KEY.fullmatch(name) or not isinstance(count, int) or not -1 <= count <= MOST_CHUNK_POINTS:
                    raise ValueError(f"node {name} has {count} points; the limit is {MOST_CHUNK_POINTS:,}")
            return dict(counts)

    found: dict[str, int] = {}
    read: set[str] = set()
    # A count of -1 says that the node starts a page of its own.
    pages = ["0-0-0-0"]
    while pages:
        read.update(pages)
        listed = [entry for counts in storage.each(path, page, pages) for entry in counts.items()]
        found |= {key: count for key, count in listed if count > 0}
        pages = sorted({key for key, count in listed if count == -1} - read)
    return sorted(found.items(), key=lambda node: tuple(map(int, node[0].split("-"))))


def _record(stored: list[dict[str, Any]]) -> np.dtype:
    return np.dtype([(each["name"], f"<{_KINDS[each['type']]}{int(each['size'])}") for each in stored])


def _scaled(stored: list[dict[str, Any]], data: bytes) -> pa.Table:
    records, columns = np.frombuffer(data, _record(stored)), {}
    for each in stored:
        values = records[each["name"]]
        is_scaled = "scale" in each or "offset" in each
        columns[each["name"]] = (
            values * np.float64(each.get("scale", 1)) + each.get("offset", 0) if is_scaled else values
        )
    return pa.table(columns)


def _from_las(path: Path) -> pa.Table:
    with decoding(path):
        las = laspy.read(io.BytesIO(storage.read_bytes(path)), laz_backend=laspy.LazBackend.Lazrs)
    columns = {}
    for dimension in las.point_format.dimensions:
        name = dimension.name.lower() if dimension.name in COORDINATES else dimension.name
        values = np.asarray(las[name])
        if name == "scan_angle":
            name, values = "scan_angle_rank", values * 0.006
        name = _LAS_NAMES.get(name, name.title().replace("_", "")) if dimension.is_standard else name
        columns[name] = pa.array(values if values.ndim == 1 else list(values))
    return pa.table(columns)
