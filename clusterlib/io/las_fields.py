"""The dimensions of LAS point records, under PDAL's names."""

from collections.abc import Sequence
from typing import NamedTuple

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct

from clusterlib.names import CLASSIFICATION, COORDINATES, WITHHELD, plain

# PDAL's name, and laspy's.
_STANDARD = {
    **{name: name for name in COORDINATES},
    "Intensity": "intensity",
    "ReturnNumber": "return_number",
    "NumberOfReturns": "number_of_returns",
    "ScanDirectionFlag": "scan_direction_flag",
    "EdgeOfFlightLine": "edge_of_flight_line",
    CLASSIFICATION: "classification",
    "Synthetic": "synthetic",
    "KeyPoint": "key_point",
    WITHHELD: "withheld",
    "Overlap": "overlap",
    "UserData": "user_data",
    "PointSourceId": "point_source_id",
    "ScanChannel": "scanner_channel",
    "GpsTime": "gps_time",
    "Red": "red",
    "Green": "green",
    "Blue": "blue",
    "Infrared": "nir",
}
SCAN_ANGLE = "ScanAngleRank"
_DESCRIPTOR_SIZE = ExtraBytesStruct.size()


class ExtraDimension(NamedTuple):
    name: str
    start: int  # within the point record
    stop: int
    descriptor: bytes


def extra_dimensions(point_format: int, record_size: int, descriptors: bytes) -> tuple[ExtraDimension, ...]:
    """The described bytes that follow the standard fields. Descriptors without bytes to describe are passed over."""
    extras, start = [], laspy.PointFormat(point_format).size
    for position in range(0, len(descriptors) - _DESCRIPTOR_SIZE + 1, _DESCRIPTOR_SIZE):
        descriptor = descriptors[position : position + _DESCRIPTOR_SIZE]
        fields = ExtraBytesStruct.from_buffer_copy(descriptor)
        stop = start + fields.dtype().itemsize
        if stop > record_size:
            break
        extras.append(ExtraDimension(fields.name.decode(errors="replace"), start, stop, descriptor))
        start = stop
    return tuple(extras)


def describe(name: str, data_type: int, options: int = 0, description: str = "") -> bytes:
    fields = ExtraBytesStruct.from_buffer_copy(bytes(_DESCRIPTOR_SIZE))
    fields.name, fields.description = name.encode(), description.encode()
    fields.data_type, fields.options = data_type, options
    return bytes(fields)


def standard_names(point_format: int) -> tuple[str, ...]:
    present = set(laspy.PointFormat(point_format).dimension_names)
    return tuple(name for name, laspy_name in _STANDARD.items() if laspy_name in present)


def dimension_names(point_format: int, extras: Sequence[ExtraDimension]) -> tuple[str, ...]:
    """Every dimension that is one number a point."""
    standard = (*standard_names(point_format), SCAN_ANGLE)
    taken = {plain(name) for name in standard}
    numbers = [extra for extra in extras if 1 <= ExtraBytesStruct.from_buffer_copy(extra.descriptor).data_type <= 10]
    return (*standard, *(extra.name for extra in numbers if plain(extra.name) not in taken))


def column(records: np.ndarray, name: str, point_format: int, extras: Sequence[ExtraDimension]) -> np.ndarray:
    """One dimension of `records`, bytes of shape (n, record size). Coordinates stay unscaled integers."""
    layout = laspy.PointFormat(point_format)
    points = laspy.PackedPointRecord(records[:, : layout.size].view(layout.dtype())[:, 0], layout)
    if name == SCAN_ANGLE:
        return np.asarray(points["scan_angle"] * 0.006 if point_format >= 6 else points["scan_angle_rank"])
    if name in standard_names(point_format):
        return np.asarray(points[_STANDARD[name]])

    extra = next(extra for extra in extras if plain(extra.name) == plain(name))
    fields = ExtraBytesStruct.from_buffer_copy(extra.descriptor)
    raw = records[:, extra.start : extra.stop].view(fields.dtype())[:, 0]
    values = raw * np.float64(fields.scale[0] if fields.scale else 1) + (fields.offset[0] if fields.offset else 0)
    return values if fields.no_data is None else np.where(raw == fields.no_data[0], np.nan, values)
