"""Streaming of LAS, LAZ and COPC through PDAL."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from clusterlib.io.las_layout import Layout
from clusterlib.io.las_records import CHUNK_POINTS
from clusterlib.io.source import Span, damaged
from clusterlib.names import CLASSIFICATION, COORDINATES

_LEGACY_OVERLAP_CLASS = 12


def pdal_installed() -> bool:
    return find_spec("pdal") is not None


def stream_columns(path: Path, layout: Layout, span: Span, columns: Sequence[str]) -> Iterator[list[np.ndarray]]:
    """The span's standard dimensions, a batch at a time, with the values that `las_fields.column` gives."""
    import pdal

    # A `count` that runs past the end of the file makes PDAL hang; spans are checked against the chunk table.
    reader = pdal.Reader.las(str(path), start=span.start, count=span.count, threads=1, nosrs=True)
    wanted = list(dict.fromkeys([*COORDINATES, *columns, "Overlap"]))
    try:
        for points in reader.pipeline().iterator(chunk_size=CHUNK_POINTS, allowed_dims=wanted):
            yield [_column(points, name, layout) for name in columns]
    except RuntimeError as error:
        raise damaged(path, f"PDAL cannot read it ({error})") from None


def _column(points: np.ndarray, name: str, layout: Layout) -> np.ndarray:
    if name in COORDINATES:
        # Back to the file's integers: whether PDAL's build fuses the multiply and the add must not decide ties.
        axis = COORDINATES.index(name)
        return np.rint((points[name] - layout.header["offsets"][axis]) / layout.header["scales"][axis])
    if name == CLASSIFICATION and layout.point_format < 6:
        # PDAL turns this class into a flag.
        return np.where(points["Overlap"], _LEGACY_OVERLAP_CLASS, points[name])
    return points[name]
