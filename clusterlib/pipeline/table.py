"""The cluster table and its GIS layers, written to the staging folder."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from clusterlib.analysis.objects import FOOTPRINT
from clusterlib.io.geopackage import GEOPACKAGE, write_geopackage
from clusterlib.io.tables import FINGERPRINT, TABLE_FILES, stage_first_seen, write_table
from clusterlib.pipeline.averages import average_attributes
from clusterlib.pipeline.deliver import LabelledFiles
from clusterlib.pipeline.ingest import Cloud
from clusterlib.pipeline.labelled import labelled_tiles
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.run import Run, check_count
from clusterlib.pipeline.shapes import measure_clusters
from clusterlib.pipeline.tiles import Tiling
from clusterlib.workers import Workers

_POSITIONS = r"(centroid|min|max|representative)_"
_NEEDING_Z = r".*_z|height|hull_volume|normal_.|extent_3|plane_residual|dip.*|planarity|sphericity"
_UNITS = {
    rf"{_POSITIONS}[xyz]|box_[xy]": "as in the files",
    r"height.*|box_length|box_width|extent_.|sigma_.|plane_residual": "{}",
    r"footprint_area": "square {}",
    r"hull_volume": "cubic {}",
    r"box_azimuth|dip.*": "degree",
}


class Table(NamedTuple):
    columns: dict[str, np.ndarray]
    summary: dict[str, Any]
    files: list[str]


def write_cluster_table(
    run: Run,
    workers: Workers,
    cloud: Cloud,
    tiling: Tiling,
    labels: Labels,
    files: LabelledFiles,
    scores: Mapping[str, np.ndarray],
) -> Table:
    """`scores` are further columns, with a value for each cluster ID."""
    measured = measure_clusters(run, workers, labelled_tiles(run, tiling, labels))
    check_count("The table's clusters", int(measured["points"].sum()), labels.catalog.count - labels.noise_points)
    footprints, ids, coordinates = measured.pop(FOOTPRINT), measured["cluster_id"], run.survey.columns.coordinates
    table = {name: values for name, values in measured.items() if _applies(name, coordinates)}
    for name, values in {**average_attributes(run, workers, cloud, labels, files), **scores}.items():
        table[name] = values if len(values) == len(ids) else values[ids]
    fingerprint = _fingerprint(table)
    table[FINGERPRINT] = np.full(len(ids), fingerprint)

    frame, names = run.survey.frame, [*TABLE_FILES, stage_first_seen(run.output.path, run.staging, fingerprint)]
    units = {
        name: unit.format(frame.unit.name)
        for name in table
        for pattern, unit in _UNITS.items()
        if re.fullmatch(pattern, name)
    }
    with ThreadPoolExecutor(1) as pool:
        tables = pool.submit(write_table, table, units, run.staging)
        if "footprint_area" in table:
            concave = run.settings.footprints == "concave"
            write_geopackage(run.staging / GEOPACKAGE, table, footprints, concave, frame.crs, units)
            names.append(GEOPACKAGE)
        tables.result()
    return Table(table, {FINGERPRINT: fingerprint, "units": units}, names)


def _applies(name: str, coordinates: Sequence[str]) -> bool:
    if position := re.fullmatch(rf"{_POSITIONS}([xyz])", name):
        return position[2].upper() in coordinates
    if name in ("cluster_id", "points", "representative_row"):
        return True
    return {"X", "Y"} <= set(coordinates) and ("Z" in coordinates or not re.fullmatch(_NEEDING_Z, name))


def _fingerprint(table: Mapping[str, np.ndarray]) -> int:
    """Equal for runs whose IDs mean the same objects. Eleven digits, which spreadsheets leave as they are."""
    digest = hashlib.sha256()
    for name, values in table.items():
        if re.fullmatch(r"cluster_id|points|(min|max|representative)_.*", name):
            digest.update(np.nan_to_num(values).astype("<f8").tobytes())
    return 10**10 + int(digest.hexdigest(), 16) % (9 * 10**10)
