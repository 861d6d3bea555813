"""New LAZ files, for generated surveys."""

import datetime
from collections.abc import Mapping
from pathlib import Path

import laspy
import numpy as np

from clusterlib.io.crs import load_crs


def create_laz(path: Path, xyz: np.ndarray, fields: Mapping[str, np.ndarray], crs: str) -> None:
    """Write LAS 1.4 points, of shape (3, n), to the centimetre. Fields that LAS lacks become extra dimensions."""
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales = np.full(3, 0.01)
    header.offsets = np.floor(xyz.min(axis=1)) if xyz.size else np.zeros(3)
    # A fixed date makes the same seed give the same bytes.
    header.creation_date, header.generating_software = datetime.date(2027, 1, 1), "pointquilt"
    header.add_crs(load_crs(crs))
    for name, values in fields.items():
        if name not in set(header.point_format.dimension_names):
            header.add_extra_dim(laspy.ExtraBytesParams(name, values.dtype))
    points = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(xyz.shape[1], header=header))
    points.xyz = xyz.T
    for name, values in fields.items():
        points[name] = values
    points.write(path)
