"""Hierarchical clustering: of the points themselves while they are few, and of micro-clusters beyond that."""

from functools import partial
from typing import Any

import numpy as np

from clusterlib.algorithms import hierarchy
from clusterlib.algorithms.metrics import Space
from clusterlib.algorithms.mixture.starts import rough_centres
from clusterlib.algorithms.resampling import Resample
from clusterlib.algorithms.sampling import check_distinct
from clusterlib.errors import InputError
from clusterlib.io.store import Record, Store
from clusterlib.io.tables import write_csv
from clusterlib.limits import MOST_EXACT_LEAVES
from clusterlib.pipeline.labels import Labels
from clusterlib.pipeline.memory import spare_bytes
from clusterlib.pipeline.methods import ClusteredTiles, Method
from clusterlib.pipeline.methods.dbscan import Dbscan
from clusterlib.pipeline.resident import TilePoints, passes_over
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import Tiling
from clusterlib.units import format_bytes
from clusterlib.workers import Job, Workers

MICRO_CLUSTERS = 2000
# SciPy holds the distances twice.
_BYTES_A_PAIR = 8


class Hierarchical(Method):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        settings = self.settings
        if (settings.k is None) == (run.eps is None):
            raise InputError("Say where to cut the dendrogram with one of --k (clusters) and --eps (a distance).")
        has_means = settings.metric in ("euclidean", "mahalanobis")
        self.linkage: hierarchy.Linkage = settings.linkage or ("ward" if has_means else "average")
        if self.linkage in hierarchy.NEEDS_MEANS and not has_means:
            raise InputError(
                f"{self.linkage} linkage rests on means, which {settings.metric} distance does not have. Use "
                "euclidean or mahalanobis distance, or single, complete or average linkage."
            )
        run.resolved["linkage"] = self.linkage
        cut = f"into {settings.k} clusters" if settings.k else f"at {run.eps:g}"
        self.description = f"Hierarchical clustering with {self.linkage} linkage, cut {cut}"
        # Single linkage cut at a distance is DBSCAN in which every point is core.
        self.dbscan = None
        if self.linkage == "single" and run.eps is not None:
            self.dbscan = Dbscan(run, 1)
            self.halo, self.neighbour_distance = self.dbscan.halo, self.dbscan.neighbour_distance

    def settings_for(self, resample: Resample) -> dict[str, Any]:
        # These two distances grow with the root of the number of points.
        grows = self.run.eps and self.linkage in ("ward", "divisive")
        return {"eps": (self.run.eps or 0) * resample.fraction**0.5} if grows else {}

    def cluster(self, workers: Workers, tiling: Tiling) -> ClusteredTiles:
        # The leaves depend on no cut and no linkage, so trying another reuses them.
        group = self.run.group("labels", "leaves", tiling.identity, self.selection, self.settings.seed)
        with passes_over(self.run, workers, tiling, few=True) as passes:
            count = passes.moments.points
            exact = count <= MOST_EXACT_LEAVES
            if tiling.resample and self.run.model:
                # By the same method as the run, even if the subset would be small enough for the exact one.
                exact = bool(self.run.model["exact"] and self.run.model["leaves"])
            if self.dbscan and not exact:
                return self.dbscan.cluster(workers, tiling)
            if count == 0:
                return ClusteredTiles(group, [])
            if not exact and (self.settings.k or 0) > MICRO_CLUSTERS:
                raise InputError(
                    f"Over {MOST_EXACT_LEAVES:,} points, k can be at most {MICRO_CLUSTERS:,}. Lower it, or use kmeans."
                )
            centres = None
            if not exact:
                call = partial(rough_centres, passes.start_sample(MICRO_CLUSTERS), MICRO_CLUSTERS, self.settings.seed)
                (centres,) = workers.run_pass("Placing micro-clusters", [Job("micro-clusters", 0, call)])
            return ClusteredTiles(
                group, passes.label(group, lambda _: partial(_label_leaves, centres)), {"exact": exact}
            )

    def merge(self, workers: Workers, tiling: Tiling, tiles: ClusteredTiles) -> Labels:
        run = self.run
        if self.dbscan and tiles.records and not tiles.fitted:
            run.model = {"exact": True, "leaves": None, "dendrogram": f"not made for over {MOST_EXACT_LEAVES:,} points"}
            return self.dbscan.merge(workers, tiling, tiles)
        if not tiles.records:
            return self.finish(tiles, lambda _: {})

        leaves, places = _gather_leaves(run.store, tiles)
        rows, sizes, points = leaves[0].astype(np.int64), leaves[1].astype(np.int64), leaves[2:]
        check_distinct(points, self.settings.k or 1)
        merges = self._dendrogram(workers, tiles, points, sizes, tiling.space)
        clusters = hierarchy.cut(merges, self.settings.k, run.eps)
        numbers = [clusters[own] for own in places]
        cut = (self.linkage, self.settings.metric, self.settings.k, run.eps)
        labels = self.finish(tiles, lambda group: self.write_lookup(group, tiles, numbers), cut)

        labels.files += _write_dendrogram(run, merges, rows, sizes)
        run.model = {"exact": tiles.fitted["exact"], "leaves": len(sizes), "dendrogram": labels.files[0]}
        if not tiles.fitted["exact"]:
            run.warnings.append(
                f"With over {MOST_EXACT_LEAVES:,} points the dendrogram is that of {len(sizes):,} micro-clusters, "
                "weighted by their sizes, so it is approximate and cannot part what lies within one."
            )
        return labels

    def _dendrogram(
        self, workers: Workers, tiles: ClusteredTiles, points: np.ndarray, sizes: np.ndarray, space: Space
    ) -> np.ndarray:
        needed = _BYTES_A_PAIR * len(sizes) ** 2
        if self.linkage not in ("variance", "divisive") and needed > spare_bytes(workers.memory, 0, len(points)):
            raise InputError(
                f"The distances between {len(sizes):,} leaves need {format_bytes(needed)} more. Raise --memory."
            )
        group = self.run.group("dendrograms", tiles.identity, self.linkage, space.metric)
        call = partial(_store_dendrogram, self.run.store, group, points, sizes, self.linkage, space)
        self.run.run_once(workers, "Linking", {group: Job("the dendrogram", int(sizes.sum()), call)})
        return self.run.store.read(f"{group}/merges").T


def choose(run: Run) -> Method:
    return Hierarchical(run)


def _label_leaves(centres: np.ndarray | None, store: Store, group: str, tile: TilePoints) -> Record:
    """Local labels are leaves: micro-clusters, or else the points. Stores each one's key, first row, size and mean."""
    from scipy.spatial import KDTree

    keys = tile.rows if centres is None else KDTree(centres).query(tile.points.T)[1]
    keys, firsts, labels, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    first_rows = tile.rows[firsts]
    np.minimum.at(first_rows, labels, tile.rows)
    means = [axis[firsts] + np.bincount(labels, axis - axis[firsts][labels]) / sizes for axis in tile.points]
    store.write(f"{group}/leaves", np.vstack([keys, first_rows, *means, sizes]))
    return tile.write_labels(store, group, labels, len(keys))


def _gather_leaves(store: Store, tiles: ClusteredTiles) -> tuple[np.ndarray, list[np.ndarray]]:
    """(first row, size, mean...) of the cloud's leaves in order of first row, and which leaf each local label is."""
    parts = [store.read(f"{tiles.identity}/{tile}/leaves") for tile in range(len(tiles.records))]
    keys, rows, *means, sizes = np.concatenate(parts, axis=1)
    by_row = np.argsort(rows)
    _, firsts, leaves = np.unique(keys[by_row], return_index=True, return_inverse=True)
    places = np.empty(len(keys), int)
    places[by_row] = np.argsort(np.argsort(firsts))[leaves]
    firsts, totals = by_row[np.sort(firsts)], np.bincount(places, sizes)
    joint = [mean[firsts] + np.bincount(places, (mean - mean[firsts][places]) * sizes) / totals for mean in means]
    return np.vstack([rows[firsts], totals, *joint]), np.split(
        places, np.cumsum([part.shape[1] for part in parts])[:-1]
    )


def _store_dendrogram(
    store: Store, group: str, points: np.ndarray, sizes: np.ndarray, linkage: hierarchy.Linkage, space: Space
) -> Record:
    store.write(f"{group}/merges", hierarchy.dendrogram(points, sizes, linkage, space).T)
    return {"leaves": len(sizes)}


def _write_dendrogram(run: Run, merges: np.ndarray, rows: np.ndarray, sizes: np.ndarray) -> list[str]:
    left, right, _, leaves = merges.T.astype(np.int64)
    points = sizes.tolist()
    for pair in zip(left.tolist(), right.tolist(), strict=True):
        points.append(points[pair[0]] + points[pair[1]])
    columns = {"left": left, "right": right, "distance": merges[:, 2], "leaves": leaves}
    columns |= {"similarity": 1 / (1 + merges[:, 2]), "points": np.array(points[len(sizes) :], np.int64)}
    write_csv(columns, run.staging / "dendrogram.csv")
    write_csv({"leaf": np.arange(len(rows)), "first_row": rows, "points": sizes}, run.staging / "dendrogram-leaves.csv")
    return ["dendrogram.csv", "dendrogram-leaves.csv"]
