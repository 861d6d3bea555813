"""Small files of each format, written from its specification."""

import json
import struct

import lzf
import numpy as np
import pyarrow as pa
import pye57
from pye57 import libe57

from tests.support import write_las

_PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "i8": "int64", "i4": "int"}


def as_text(records):
    return "".join("  ".join(map(str, row)) + " \r\n" for row in records.tolist()).encode()


def write_ply(path, records, encoding, count=None, faces=0):
    header = ["ply", f"format {encoding} 1.0", "comment a test", "element camera 1", "property uchar view"]
    header += [f"element vertex {len(records) if count is None else count}"]
    header += [f"property {_PLY_TYPES[records.dtype[name].str[1:]]} {name}" for name in records.dtype.names]
    header += [f"element face {faces}", "property list uchar uchar vertex_indices", "end_header\n"]
    if encoding == "ascii":
        body = b"7\n" + as_text(records) + b"3 0 1 2\n" * faces
    else:
        ordered = records.astype(records.dtype.newbyteorder(">" if "big" in encoding else "<"))
        body = b"\7" + ordered.tobytes() + b"\3\0\1\2" * faces
    path.write_bytes("\n".join(header).encode() + body)
    return path


def write_pcd(path, records, encoding, count=None):
    kinds = [records.dtype[name] for name in records.dtype.names]
    header = {
        "VERSION": [".5"],
        "FIELDS": records.dtype.names,
        "SIZE": [kind.base.itemsize for kind in kinds],
        "TYPE": [kind.base.kind.upper() for kind in kinds],
        "COUNT": [kind.itemsize // kind.base.itemsize for kind in kinds],
        "POINTS": [len(records) if count is None else count],
        "DATA": [encoding],
    }
    body = as_text(records) if encoding == "ascii" else records.tobytes()
    if encoding == "binary_compressed":
        packed = lzf.compress(b"".join(records[name].tobytes() for name in records.dtype.names), 2 * len(body))
        body = struct.pack("<II", len(packed), len(body)) + packed
    path.write_bytes("".join(f"{key} {' '.join(map(str, words))}\n" for key, words in header.items()).encode() + body)
    return path


def write_e57(path, scans):
    """Each scan is its fields, a rotation as w, x, y, z, and a translation."""
    with pye57.E57(str(path), "w") as file:
        for fields, rotation, translation in scans:
            file.write_scan_raw(fields, rotation=np.array(rotation), translation=np.array(translation))
    return path


def write_bare_e57(path, fields):
    """One scan with nothing but these fields of doubles."""
    with pye57.E57(str(path), "w") as file:
        image, buffers = file.image_file, libe57.VectorSourceDestBuffer()
        scan, prototype = libe57.StructureNode(image), libe57.StructureNode(image)
        arrays = {name: np.array(values, float) for name, values in fields.items()}
        for name in arrays:
            prototype.set(name, libe57.FloatNode(image, 0.0))
        points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
        scan.set("points", points)
        file.data3d.append(scan)
        for name, array in arrays.items():
            buffers.append(libe57.SourceDestBuffer(image, name, array, len(array), True, True))
        writer = points.writer(buffers)
        writer.write(len(array))
        writer.close()
    return path


def write_ept(folder, xyz, data_type):
    """Three nodes, the last of them on a second page of the hierarchy."""
    nodes = dict(zip(["0-0-0-0", "1-0-0-0", "1-1-0-0"], np.array_split(xyz, 3), strict=True))
    counts = {key: len(points) for key, points in nodes.items()}
    schema = [{"name": name, "type": "signed", "size": 4, "scale": 1 / 64, "offset": 8} for name in "XYZ"]
    index = {"dataType": data_type, "hierarchyType": "json", "points": len(xyz), "schema": schema}
    files = {
        "ept.json": index | {"srs": {"authority": "EPSG", "horizontal": "2263"}},
        "ept-hierarchy/0-0-0-0.json": {"1-1-0-0": -1, "1-0-0-0": counts["1-0-0-0"], "0-0-0-0": counts["0-0-0-0"]},
        "ept-hierarchy/1-1-0-0.json": {"1-1-0-0": counts["1-1-0-0"]},
    }
    for name in ("ept-data", "ept-hierarchy"):
        (folder / name).mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    for key, points in nodes.items():
        packed = ((points - 8) * 64).astype("<i4").tobytes()
        if data_type == "laszip":
            write_las(folder / "ept-data" / f"{key}.laz", points, scale=1 / 64)
        elif data_type == "binary":
            (folder / "ept-data" / f"{key}.bin").write_bytes(packed)
        else:
            (folder / "ept-data" / f"{key}.zst").write_bytes(pa.compress(packed, "zstd", asbytes=True))
    return folder / "ept.json"
