"""The vertices of a PLY file as a source. PDAL and the mesh libraries read a file whole, or rename its properties."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.records import RecordSource, column_type, read_header
from clusterlib.io.source import check_dimension_count, damaged
from clusterlib.io.text_rows import take_lines

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8", "int64": "i8", "uint64": "u8"}
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()}


@dataclass
class _Element:
    name: str
    count: int
    properties: list[tuple[str, str]] = field(default_factory=list)
    has_lists: bool = False


class PlySource(RecordSource):
    @classmethod
    def open(cls, path: Path) -> PlySource:
        header, size = read_header(path, b"end_header")
        encoding, elements = _elements(path, header)
        names, is_text = [element.name for element in elements], encoding == "ascii"
        if "vertex" not in names or not elements[names.index("vertex")].properties:
            raise damaged(path, "its header describes no vertices")
        *before, vertices = elements[: names.index("vertex") + 1]
        if vertices.has_lists or any(element.has_lists and element.count and not is_text for element in before):
            raise InputError(
                f"{path}: its vertices have or follow list properties, which are not read. "
                "Save it again with one value for each property, as CloudCompare and MeshLab do."
            )
        check_dimension_count(path, len(vertices.properties))
        if len(dict(vertices.properties)) < len(vertices.properties):
            raise damaged(path, "its header gives two properties the same name")
        record = np.dtype(vertices.properties)
        others = [f"{each.count:,} {each.name}" for each in elements if each.count and each is not vertices]
        note = f"{path.name}: only its vertices are read and written, not its other elements ({', '.join(others)})."
        fields = [(name, column_type(record[name], is_text)) for name, _ in vertices.properties]
        source = cls(
            **cls.described(path, header, fields),
            points=vertices.count,
            notes=(note,) * bool(others),
            record=record,
            start=_after(path, len(header), before, is_text),
            is_text=is_text,
            is_last=not any(element.count for element in elements[len(before) + 1 :]),
        )
        source.check_room(size)
        return source


def _elements(path: Path, header: bytes) -> tuple[str, list[_Element]]:
    encoding, elements = "", list[_Element]()
    for number, line in enumerate(header.decode("utf-8-sig", errors="replace").split("\n"), 1):
        match line.split():
            case [] | ["ply" | "PLY" | "end_header"] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if encoding and count.isdecimal() and len(count) < 30:
                elements.append(_Element(name, int(count)))
            case ["property", "list", *_] if elements:
                elements[-1].has_lists = True
            case ["property", kind, name, *more] if elements and kind in _TYPES:
                elements[-1].properties.append((" ".join([name, *more]), _BYTE_ORDERS[encoding] + _TYPES[kind]))
            case _:
                raise damaged(path, f"line {number} of its header is not PLY: {line[:60]!r}")
    return encoding, elements


def _after(path: Path, start: int, elements: list[_Element], is_text: bool) -> int:
    if not is_text:
        return start + sum(each.count * np.dtype(kind).itemsize for each in elements for _, kind in each.properties)
    left = sum(element.count for element in elements)
    with path.open("rb") as file:
        file.seek(start)
        while left and (lines := take_lines(path, file, left)):
            left -= lines.count(b"\n")
        return file.tell()
