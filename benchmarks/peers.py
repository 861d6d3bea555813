"""One tool on one input, in a process of its own so that its memory can be measured."""

import sys
import time
from collections.abc import Callable

import numpy as np

THREADS = 2


def _pointquilt(points: np.ndarray, eps: float, min_samples: int) -> np.ndarray:
    from clusterlib import DBSCAN

    return DBSCAN(eps, min_samples=min_samples, n_jobs=THREADS).fit_predict(points)


def _pypi_dbscan(points: np.ndarray, eps: float, min_samples: int) -> np.ndarray:
    import dbscan

    return dbscan.DBSCAN(points, eps=eps, min_samples=min_samples)[0]


def _scikit_learn(points: np.ndarray, eps: float, min_samples: int) -> np.ndarray:
    from sklearn.cluster import DBSCAN

    return DBSCAN(eps, min_samples=min_samples, n_jobs=THREADS).fit_predict(points)


TOOLS: dict[str, Callable[[np.ndarray, float, int], np.ndarray]] = {
    "pointquilt": _pointquilt,
    "dbscan": _pypi_dbscan,
    "scikit-learn": _scikit_learn,
}
ENVIRONMENT = {"PARLAY_NUM_THREADS": str(THREADS)}


def on_array(tool: str, source: str, target: str, eps: str, min_samples: str, repeats: str) -> None:
    """Print the best time, with imports and compiled code loaded beforehand."""
    points, times = np.load(source), []
    TOOLS[tool](points[:1000], float(eps), int(min_samples))
    for _ in range(int(repeats)):
        started = time.perf_counter()
        labels = TOOLS[tool](points, float(eps), int(min_samples))
        times.append(time.perf_counter() - started)
    np.save(target, labels)
    print(min(times))


def on_file(tool: str, source: str, target: str, eps: str, min_samples: str) -> None:
    import laspy

    las = laspy.read(source)
    las.add_extra_dim(laspy.ExtraBytesParams("ClusterID", np.int32))
    las.ClusterID = TOOLS[tool](np.ascontiguousarray(las.xyz), float(eps), int(min_samples))
    las.write(target)


def copy(target: str, *sources: str) -> None:
    """The floor: every point decoded and encoded once, on all cores, with an empty label."""
    import copy

    import laspy

    for source in sources:
        with laspy.open(source) as reader:
            header = copy.deepcopy(reader.header)
            header.add_extra_dim(laspy.ExtraBytesParams("ClusterID", np.int32))
            with laspy.open(target, "w", header=header) as writer:
                for points in reader.chunk_iterator(1_000_000):
                    labelled = laspy.ScaleAwarePointRecord.zeros(len(points), header=header)
                    for field in points.array.dtype.names:
                        labelled.array[field] = points.array[field]
                    writer.write_points(labelled)


def command(function: Callable[..., None], *arguments: object) -> list[object]:
    return [sys.executable, __file__, function.__name__, *arguments]


if __name__ == "__main__":
    {function.__name__: function for function in (on_array, on_file, copy)}[sys.argv[1]](*sys.argv[2:])
