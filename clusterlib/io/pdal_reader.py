"""Ranges of LAS, LAZ and COPC files, decoded by PDAL."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from clusterlib.io.las_layout import Layout
from clusterlib.io.source import Span, damaged
from clusterlib.names import CLASSIFICATION, COORDINATES

_LEGACY_OVERLAP_CLASS = 12


def pdal_installed() -> bool:
    return find_spec("pdal") is not None


def read_columns(path: Path, layout: Layout, span: Span, columns: Sequence[str]) -> list[np.ndarray]:
    """The span's standard dimensions, with the values that `las_fields.column` gives."""
    import pdal

    # A `count` that runs past the end of the file makes PDAL hang; spans are checked against the chunk table.
    # Extra dimensions would overwrite standard ones of the same name, and some names are refused.
    options = {"threads": 1, "nosrs": True, "ignore_vlr": "LASF_Spec/4"}
    pipeline = pdal.Reader.las(str(path), start=span.start, count=span.count, **options).pipeline()
    try:
        # A span at a time, because python-pdal's iterator signals its end without a lock and so now and then hangs.
        pipeline.execute(allowed_dims=list(dict.fromkeys([*COORDINATES, *columns, "Overlap"])))
    except RuntimeError as error:
        raise damaged(path, f"PDAL cannot read it ({error})") from None
    return [_column(points, name, layout) for points in pipeline.arrays for name in columns] or [np.empty(0)] * len(
        columns
    )


def _column(points: np.ndarray, name: str, layout: Layout) -> np.ndarray:
    if name in COORDINATES:
        # Back to the file's integers: whether PDAL's build fuses the multiply and the add must not decide ties.
        axis = COORDINATES.index(name)
        return np.rint((points[name] - layout.header["offsets"][axis]) / layout.header["scales"][axis])
    if name == CLASSIFICATION and layout.point_format < 6:
        # PDAL turns this class into a flag.
        return np.where(points["Overlap"], _LEGACY_OVERLAP_CLASS, points[name])
    return points[name]
