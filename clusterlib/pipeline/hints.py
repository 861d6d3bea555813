"""Warnings about results that are right, but hardly what was meant."""

from functools import partial

import numpy as np

from clusterlib.io.pieces import SAMPLE_STEP, BoxRead, Catalog
from clusterlib.io.store import Record
from clusterlib.names import COORDINATES, GROUND_CLASS, HEIGHT
from clusterlib.pipeline.ingest import Cloud, StoredFile
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.neighbours import k_distances
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.prepare.columns import XYZ
from clusterlib.tiling.boxes import Box
from clusterlib.workers import Job, Workers

# A smaller cloud can be taken in at a glance.
_FEWEST_POINTS = 100
_MOST, _NEARLY_ALL = 0.5, 0.9
_PAIRS_CHECKED = 8
_WINDOW_POINTS = 20_000
# Along a shared edge some points are nearest to the other file's, without any overlap.
_MINGLED_SHARE, _FEWEST_MINGLED = 0.2, 10


def about_clusters(run: Run, workers: Workers, tiling: Tiling, labels: Labels) -> list[str]:
    settings, points = run.settings, labels.catalog.count
    if settings.algorithm != "dbscan" or points < _FEWEST_POINTS:
        return []
    if labels.largest > _MOST * points:
        said = f"One cluster holds {labels.largest / points:.0%} of the points that take part."
        columns = run.survey.columns
        without_ground = (
            GROUND_CLASS in settings.exclude_classes
            or GROUND_CLASS not in (settings.classes or [GROUND_CLASS])
            or (settings.where and HEIGHT in columns.names)
        )
        if set(columns.dims) <= set(COORDINATES) == set(columns.coordinates) and not without_ground:
            return [
                f"{said} If the ground joins the objects, remove it with --ground auto --exclude-classes 2, or use a "
                "preset such as --config airborne-objects. Otherwise lower --eps."
            ]
        return [f"{said} If it is several objects, lower --eps."] * (labels.largest > _NEARLY_ALL * points)
    if labels.noise_points <= _NEARLY_ALL * points:
        return []
    said = f"{labels.noise_points / points:.0%} of the points that take part are noise."
    if labels.too_small > labels.noise_points / 2:
        return [
            f"{said} Most are in clusters of under {settings.min_cluster_size:,} points. "
            "Lower --min-cluster-size, or raise --eps."
        ]
    rank = min(max(settings.min_samples, 2), 100)

    def fill() -> Record:
        return {"spacing": float(np.median(tiling.space.distance(k_distances(run, workers, tiling, rank))))}

    spacing = run.record_once(run.group("estimates", labels.identity, rank, settings.seed), fill)["spacing"]
    unit = f" ({run.survey.frame.unit.name})" if settings.has_lengths else ""
    return [
        f"{said} eps is {run.eps:g}{unit}, and at this point spacing a typical point needs {spacing:.3g} to reach "
        f"{rank} points. Raise --eps, lower --min-samples, or see `pointquilt tune`."
    ]


def about_overlap(run: Run, workers: Workers, cloud: Cloud) -> list[str]:
    """Bounds can overlap where points do not, so the points are compared, in one window for each of a few pairs."""
    if not {"X", "Y"} <= set(run.survey.columns.dims):
        return []
    files = [file for file in cloud.files if file.points]
    pairs = _overlapping_bounds(np.array([file.bounds[:, :2] for file in files]))
    jobs, group = {}, run.group("overlaps", cloud.identity) if pairs else ""
    for first, second in pairs[:_PAIRS_CHECKED]:
        call = partial(_compare, _window(cloud, files[first], files[second]), run.survey.columns.measured(COORDINATES))
        jobs[f"{group}/{first}-{second}"] = Job(files[first].source.path.name, _WINDOW_POINTS, call)
    records = run.run_once(workers, "Comparing files", jobs) if jobs else []
    found = [(pair, record) for pair, record in zip(pairs, records, strict=False) if record["mingled"]]
    if not found:
        return []
    (first, second), _ = found[0]
    others = f", as may {len(pairs) - 1:,} more pairs of files" * (len(found) > 1)
    said = f"{files[first].source.path.name} and {files[second].source.path.name} overlap{others}"
    copies = any(record["copies"] for _, record in found)
    if run.settings.voxel or (copies and run.settings.merge_duplicates):
        return [f"{said}. Points that they share count once, and every record is written."]
    if copies:
        return [f"{said}, with copies of the same points, which count twice. --merge-duplicates counts them once."]
    return [f"{said}, so the cloud is denser there. --voxel evens that out."]


def _overlapping_bounds(bounds: np.ndarray) -> list[tuple[int, int]]:
    """The pairs that share the most area first."""
    pairs: list[tuple[float, int, int]] = []
    for first, (low, high) in enumerate(bounds):
        sides = np.minimum(high, bounds[first + 1 :, 1]) - np.maximum(low, bounds[first + 1 :, 0])
        for other in np.flatnonzero((sides > 0).all(axis=1))[:_PAIRS_CHECKED].tolist():
            pairs.append((-sides[other].prod(), first, first + 1 + other))
    return [(first, second) for _, first, second in sorted(pairs)]


def _window(cloud: Cloud, first: StoredFile, second: StoredFile) -> list[BoxRead]:
    """Each file's points in a small part of the bounds that they share, where both have some."""
    catalogs = [Catalog(cloud.catalog.store, [part.piece for part in file.parts], XYZ[:2]) for file in (first, second)]
    low, high = np.maximum(first.bounds[0], second.bounds[0]), np.minimum(first.bounds[1], second.bounds[1])
    box = Box(low[:2], np.nextafter(high[:2], np.inf))
    for _ in range(40):
        if max(catalog.sample(box).shape[1] for catalog in catalogs) * SAMPLE_STEP <= _WINDOW_POINTS:
            break
        axis = int(np.argmax(box.high - box.low))
        halves = box.split(axis, (box.low[axis] + box.high[axis]) / 2)
        box = max(halves, key=lambda half: min(catalog.sample(half).shape[1] for catalog in catalogs))
    return [catalog.read(box) for catalog in catalogs]


def _compare(reads: list[BoxRead], xyz: tuple[int, ...]) -> Record:
    from scipy.spatial import KDTree

    clouds = []
    for read in reads:
        points = read.values(xyz)[:, : 10 * _WINDOW_POINTS].T
        clouds.append(np.unique(points[np.isfinite(points).all(axis=1)], axis=0))
    fewer, more = sorted(clouds, key=len)
    if len(fewer) < _FEWEST_MINGLED:
        return {"mingled": False, "copies": False}
    to_other, to_own = KDTree(more).query(fewer)[0], KDTree(fewer).query(fewer, 2)[0][:, 1]
    enough = max(_MINGLED_SHARE * len(fewer), _FEWEST_MINGLED)
    return {
        "mingled": bool(np.count_nonzero(to_other < to_own) >= enough),
        "copies": bool(np.count_nonzero(to_other < 1e-6) >= enough),
    }
