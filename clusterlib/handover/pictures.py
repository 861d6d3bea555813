"""The exports that are for looking at: coloured points and a mesh. Both come from the store."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from clusterlib.analysis.objects import rounding
from clusterlib.analysis.table import order_by_cluster
from clusterlib.geometry.groups import group_starts
from clusterlib.geometry.hulls import convex_hulls
from clusterlib.geometry.rings import convex_rings
from clusterlib.handover import spill
from clusterlib.handover.finished import FinishedRun, StoredPart
from clusterlib.handover.processes import Processes
from clusterlib.io import drawings
from clusterlib.io.drawings import Mesh
from clusterlib.prepare.ruler import Ruler
from clusterlib.report.colours import cluster_colours
from clusterlib.workers import Job

PLANAR = "plane_residual <= 0.1 * sigma_2"
_PLACE = np.dtype([("place", float, 3)])
_VECTORS = [f"{name}_{axis}" for name in ("centroid", "normal") for axis in "xyz"]


def write_ply(run: FinishedRun, processes: Processes, wanted: np.ndarray | None, path: Path) -> int:
    jobs = [Job(part.piece.name, part.piece.count, partial(_coloured, part, wanted)) for part in run.parts]
    return drawings.write_ply(path, processes.each("Writing", jobs))


def write_mesh(
    run: FinishedRun, processes: Processes, chosen: np.ndarray, planar: np.ndarray, path: Path, scratch: Path
) -> int:
    """`chosen` and `planar` flag rows of the table. Returns the number of clusters that have a surface."""
    wanted = run.by_id(chosen, False)
    jobs = [
        Job(part.piece.name, part.piece.count, partial(_spill_vertices, part, wanted, scratch)) for part in run.parts
    ]
    spills = [each for own in processes.each("Wrapping", jobs) for each in own]
    table = run.columns(["cluster_id", "points", "hull_volume", *_VECTORS])
    table["flat"] = planar | (table.get("hull_volume", 0) == 0)
    table = {name: values[chosen] for name, values in table.items()}
    meshes = []
    for batch in spill.batches_of_clusters(table["points"]):
        rows = {name: values[batch] for name, values in table.items()}
        first, last = rows["cluster_id"][[0, -1]].tolist()
        call = partial(_mesh, spill.meeting(spills, first, last), rows, run.cloud[1])
        meshes.append(Job(f"clusters {first} to {last}", int(rows["points"].sum()), call))
    return drawings.write_obj(path, processes.each("Writing", meshes))


def _chosen(part: StoredPart, wanted: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    points, ids = part.points(), part.added()
    kept = np.isfinite(points).all(axis=0) & (wanted is None or wanted[ids])
    return points.compress(kept, axis=1), ids[kept]


def _coloured(part: StoredPart, wanted: np.ndarray | None) -> np.ndarray:
    points, ids = _chosen(part, wanted)
    return drawings.ply_records(points, cluster_colours(ids), ids)


def _spill_vertices(part: StoredPart, wanted: np.ndarray, scratch: Path) -> list[spill.Spill]:
    points, ids = _chosen(part, wanted)
    order = order_by_cluster(ids)
    order = order[convex_hulls(points.take(order, axis=1), group_starts(ids[order])).is_vertex]
    return spill.spill(scratch, ids[order], np.ascontiguousarray(points[:, order].T).view(_PLACE)[:, 0])


def _mesh(spills: Sequence[spill.Spill], rows: Mapping[str, np.ndarray], ruler: Ruler) -> Mesh:
    ids, records = spill.between(spills, rows["cluster_id"][0], rows["cluster_id"][-1], _PLACE)
    points, places = records["place"].T.copy(), np.searchsorted(rows["cluster_id"], ids)
    flat, solid = np.flatnonzero(rows["flat"][places]), np.flatnonzero(~rows["flat"][places])
    triangles = solid[convex_hulls(points[:, solid], group_starts(ids[solid])).triangles]

    # Without Z, every cluster lies in the plane of the map.
    centres, normals = np.array(
        [rows.get(name, np.full(len(rows["flat"]), float(name == "normal_z")))[places[flat]] for name in _VECTORS]
    ).reshape(2, 3, -1)
    points[:, flat], outlines, counts = _polygons(points[:, flat], ids[flat], centres, normals, ruler)
    corners, counts = np.append(triangles, flat[outlines]), np.append(np.full(len(triangles), 3), counts)
    used, corners = np.unique(corners, return_inverse=True)
    return Mesh(points[:, used], ids[used], cluster_colours(ids[used]), corners, np.append(0, np.cumsum(counts)))


def _polygons(
    points: np.ndarray, ids: np.ndarray, centres: np.ndarray, normals: np.ndarray, ruler: Ruler
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points moved onto their clusters' planes, the corners of each outline, and how many each has."""
    measured, starts = ruler.measure(points), group_starts(ids)
    # A line has no normal, and so shrinks to nothing here.
    normals, centres = np.nan_to_num(normals), ruler.measure(centres)
    steps = np.nan_to_num(measured - centres)
    first = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=0)].T, axis=0)
    in_plane = np.array([(steps * axis).sum(axis=0) for axis in (first, np.cross(normals, first, axis=0))])
    ends = [end.reduceat(measured, starts[:-1], axis=1) for end in (np.minimum, np.maximum)]
    rings = convex_rings(in_plane, starts, rounding(*ends))
    counts, moved = np.diff(rings.starts), ruler.unmeasure(measured - normals * (steps * normals).sum(axis=0))
    return moved, rings.corners[np.repeat(counts > 2, counts)], counts[counts > 2]
