"""PLY points and OBJ meshes, written a part at a time."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clusterlib.names import CLUSTER_ID

_PLY_FIELDS = {"x": "double", "y": "double", "z": "double", "red": "uchar", "green": "uchar", "blue": "uchar"}
_PLY_FIELDS |= {CLUSTER_ID: "int"}
_PLY_TYPES = {"double": "<f8", "uchar": "u1", "int": "<i4"}
_MOST_DIGITS = 20


class Mesh(NamedTuple):
    """Vertices and faces are each in the order of their clusters."""

    vertices: np.ndarray  # (3, n)
    ids: np.ndarray
    colours: np.ndarray  # (n, 3), bytes
    corners: np.ndarray  # positions of vertices, face after face
    face_starts: np.ndarray


def ply_records(points: np.ndarray, colours: np.ndarray, ids: np.ndarray) -> np.ndarray:
    dtype = [(name, _PLY_TYPES[kind]) for name, kind in _PLY_FIELDS.items()]
    return np.asarray(np.rec.fromarrays([*points, *colours.T, ids], dtype=np.dtype(dtype)))


def write_ply(path: Path, parts: Iterable[np.ndarray]) -> int:
    """From `ply_records`. Returns the number of points."""

    def header(count: int) -> bytes:
        # The comment keeps the header's length the same for any count.
        lines = [
            "ply",
            "format binary_little_endian 1.0",
            f"comment pointquilt{' ' * (_MOST_DIGITS - len(str(count)))}",
        ]
        lines += [f"element vertex {count}", *(f"property {kind} {name}" for name, kind in _PLY_FIELDS.items())]
        return "\n".join([*lines, "end_header\n"]).encode()

    count = 0
    with path.open("wb") as file:
        file.write(header(count))
        for records in parts:
            file.write(records.tobytes())
            count += len(records)
        file.seek(0)
        file.write(header(count))
    return count


def write_obj(path: Path, parts: Iterable[Mesh]) -> int:
    """One object for each cluster. Returns how many."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def text(values: np.ndarray) -> pa.Array:
        return pa.array(values).cast(pa.string())

    vertices = objects = 0
    with path.open("wb") as file:
        file.write(b"# Made by pointquilt. Z is up, and the coordinates are those of the point files.\n")
        for mesh in (mesh for mesh in parts if len(mesh.ids)):
            ids, shades = np.unique(mesh.ids), np.round(mesh.colours.T / 255, 3)
            corners = pa.ListArray.from_arrays(mesh.face_starts, text(mesh.corners + vertices + 1))
            lines = [
                pc.binary_join_element_wise("o cluster_", text(ids), "\n", ""),
                pc.binary_join_element_wise("v", *map(text, [*mesh.vertices, *shades]), " "),
                pc.binary_join_element_wise("f ", pc.binary_join(corners, " "), "\n", ""),
            ]
            lines[1] = pc.binary_join_element_wise(lines[1], "\n", "")
            owners = np.concatenate([ids, mesh.ids, mesh.ids[mesh.corners[mesh.face_starts[:-1]]]])
            ordered = pa.concat_arrays(lines).take(np.argsort(owners, kind="stable"))
            file.write(ordered.buffers()[2][: pc.sum(pc.binary_length(ordered)).as_py()])
            vertices, objects = vertices + len(mesh.ids), objects + len(ids)
    return objects
