"""The cluster table as GIS layers."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from clusterlib.io.tables import in_batches

if TYPE_CHECKING:
    import pyarrow

GEOPACKAGE = "clusters.gpkg"
_GEOMETRY = "geom"


def write_geopackage(
    path: Path,
    columns: Mapping[str, np.ndarray],
    footprints: np.ndarray,
    in_parts: bool,
    crs: str | None,
    units: Mapping[str, str],
) -> None:
    """`footprints` is WKB, of multipolygons if they may be `in_parts`."""
    import pyarrow as pa
    import pyogrio
    import shapely

    axes = [columns[name] for name in ("centroid_x", "centroid_y", "centroid_z") if name in columns]

    def centres(rows: slice) -> np.ndarray:
        places = np.column_stack([axis[rows] for axis in axes])
        points = np.asarray(shapely.to_wkb(shapely.points(places), flavor="iso"))
        points[~np.isfinite(places).all(axis=1)] = None
        return points

    layers: dict[str, tuple[str, Callable[[slice], np.ndarray]]] = {
        "footprints": ("MultiPolygon" if in_parts else "Polygon", footprints.__getitem__),
        "centres": ("Point Z" if len(axes) == 3 else "Point", centres),
    }
    schema = next(in_batches(columns)).schema.append(pa.field(_GEOMETRY, pa.binary()))
    for name, (kind, geometry) in layers.items():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.write_arrow(
                pa.RecordBatchReader.from_batches(schema, _features(columns, geometry)),
                path,
                layer=name,
                driver="GPKG",
                geometry_name=_GEOMETRY,
                geometry_type=kind,
                crs=crs,
                layer_metadata={f"unit of {column}": unit for column, unit in units.items()},
                # Older releases of QGIS warn about later versions.
                dataset_options={"VERSION": "1.2"},
            )


def _features(
    columns: Mapping[str, np.ndarray], geometry: Callable[[slice], np.ndarray]
) -> Iterator["pyarrow.RecordBatch"]:
    import pyarrow as pa

    start = 0
    for batch in in_batches(columns):
        yield batch.append_column(_GEOMETRY, pa.array(geometry(slice(start, start + len(batch))), pa.binary()))
        start += len(batch)
