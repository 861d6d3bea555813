"""E57 files as sources, streamed by libE57Format. PDAL would hold a whole file, and crashes when two threads read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pye57 import libe57

from clusterlib.io.column_names import COLOURS
from clusterlib.io.crs import Georeference, from_text
from clusterlib.io.source import Span, check_dimension_count, damaged, fingerprint
from clusterlib.io.storage import local_copy
from clusterlib.io.tabular import TypedSource, part_rows
from clusterlib.names import COORDINATES
from clusterlib.paths import is_remote

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_STANDARD = {"intensity": "Intensity", **{f"color{name}": name for name in COLOURS}, "classification": "Classification"}


class _Scan(NamedTuple):
    points: int
    fields: dict[str, np.dtype]
    rotation: np.ndarray
    translation: np.ndarray


@dataclass(frozen=True, kw_only=True)
class E57Source(TypedSource):
    """X, Y and Z have their scan's pose applied, and are NaN for invalid points. The stored fields follow them."""

    scans: tuple[_Scan, ...]
    fields: tuple[str, ...]

    @classmethod
    def open(cls, path: Path) -> E57Source:
        stamp = fingerprint(path)
        with _opened(path) as image:
            root = image.root()
            scans = tuple(map(_describe, root["data3D"])) if root.isDefined("data3D") else ()
            crs = root["coordinateMetadata"].value().strip() if root.isDefined("coordinateMetadata") else ""
        points, types = sum(scan.points for scan in scans), dict[str, np.dtype]()
        if points > 8 * path.stat().st_size or any(scan.points < 0 for scan in scans):
            raise damaged(path, f"its header counts {points:,} points, which is more than it can hold")
        for number, scan in enumerate(scans, 1):
            if scan.points and not any(set(three) <= set(scan.fields) for three in (_CARTESIAN, _SPHERICAL)):
                raise damaged(path, f"its scan {number} has no coordinates")
            types |= {name: np.result_type(kind, types.get(name, kind)) for name, kind in scan.fields.items()}
        check_dimension_count(path, len(types))
        names = (*COORDINATES, *(_STANDARD.get(name, name) for name in types), "Scan")
        kinds = [*[np.float64] * 3, *types.values(), np.int32]
        return cls(
            path=path,
            fingerprint=stamp,
            points=points,
            dimensions=names,
            georeference=from_text(crs) if crs else Georeference(),
            names=names,
            own_names=(*COORDINATES, *types, "Scan"),
            schema=pa.schema(zip(names, map(pa.from_numpy_dtype, kinds), strict=True)),
            scans=scans,
            fields=tuple(types),
        )

    def spans(self) -> list[Span]:
        """The library cannot start inside a scan, and a remote file would be fetched anew for each span."""
        counts = [sum(scan.points for scan in self.scans)] if is_remote(self.path) else [s.points for s in self.scans]
        return [Span(int(stop) - count, count) for stop, count in zip(np.cumsum(counts), counts, strict=True) if count]

    def tables(self, span: Span) -> Iterator[pa.Table]:
        with _opened(self.path) as image:
            row = 0
            for number, scan in enumerate(self.scans):
                if scan.points and span.start <= row < span.start + span.count:
                    for values in self._read_scan(image, number):
                        xyz = _placed(scan, values)
                        stored = [values.get(name, pa.nulls(len(xyz[0]))) for name in self.fields]
                        columns = [*xyz, *stored, np.full(len(xyz[0]), number, np.int32)]
                        yield pa.table(columns, names=self.names).cast(self.schema)
                row += scan.points

    def _read_scan(self, image: Any, number: int) -> Iterator[dict[str, np.ndarray]]:
        scan = self.scans[number]
        size = min(part_rows(8 * len(self.names)), scan.points)
        arrays = {name: np.empty(size, "d" if kind.kind == "f" else "q") for name, kind in scan.fields.items()}
        buffers = libe57.VectorSourceDestBuffer()
        for name, array in arrays.items():
            buffers.append(libe57.SourceDestBuffer(image, name, array, size, True, True))
        reader, total = image.root()["data3D"][number]["points"].reader(buffers), 0
        try:
            while count := reader.read():
                total += count
                yield {name: array[:count].astype(scan.fields[name]) for name, array in arrays.items()}
        finally:
            reader.close()
        if total != scan.points:
            raise damaged(self.path, f"its scan {number + 1} counts {scan.points:,} points, but holds {total:,}")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with local_copy(path) as copy:
            image = libe57.ImageFile(str(copy), "r")
            try:
                yield image
            finally:
                image.close()
    except libe57.E57Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise damaged(path, f"it is damaged, or not an E57 file: {cause}") from None


def _describe(scan: Any) -> _Scan:
    from scipy.spatial.transform import Rotation

    def numbers(place: str, names: str, absent: list[float]) -> list[float]:
        return [scan[place][name].value() for name in names] if scan.isDefined(place) else absent

    quaternion = numbers("pose/rotation", "xyzw", [0, 0, 0, 1])
    # Some writers leave an unused rotation at zero.
    rotation = Rotation.from_quat(quaternion).as_matrix() if np.linalg.norm(quaternion) > 0 else np.eye(3)
    fields = dict(_fields(libe57.StructureNode(scan["points"].prototype())))
    return _Scan(scan["points"].childCount(), fields, rotation, np.array(numbers("pose/translation", "xyz", [0, 0, 0])))


def _fields(structure: Any) -> Iterator[tuple[str, np.dtype]]:
    """Each number of a point, and a type that holds it exactly."""
    for position in range(structure.childCount()):
        node = structure[position]
        name = node.pathName().lstrip("/")
        if isinstance(node, libe57.StructureNode):
            yield from _fields(node)
        elif isinstance(node, libe57.IntegerNode):
            fitting = (
                kind for kind in "BHiq" if np.iinfo(kind).min <= node.minimum() and node.maximum() <= np.iinfo(kind).max
            )
            yield name, np.dtype(next(fitting))
        elif isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode):
            is_single = isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE
            yield name, np.dtype("f4" if is_single else "f8")


def _placed(scan: _Scan, values: dict[str, np.ndarray]) -> list[np.ndarray]:
    if set(_CARTESIAN) <= set(values):
        x, y, z = (values[name].astype(float) for name in _CARTESIAN)
        state = values.get("cartesianInvalidState", 0)
    else:
        distance, azimuth, elevation = (values[name].astype(float) for name in _SPHERICAL)
        level = distance * np.cos(elevation)
        x, y, z = level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)
        state = values.get("sphericalInvalidState", 0)
    rows = zip(scan.rotation, scan.translation, strict=True)
    return [np.where(state == 0, x * a + y * b + z * c + shift, np.nan) for (a, b, c), shift in rows]
