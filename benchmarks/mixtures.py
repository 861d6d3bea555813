"""EM and k-means beside scikit-learn on the same two cores, and each algorithm end to end."""

import argparse
import shutil
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.cluster
import sklearn.mixture

import clusterlib
from benchmarks import scenes
from benchmarks.measure import POINTQUILT, gigabytes, measure, prefect_server, print_table
from benchmarks.peers import THREADS
from clusterlib.algorithms.mixture.in_memory import statistics_in_threads
from clusterlib.algorithms.mixture.models import Centres, fit

RUNS = {
    "GMM for each tile": ["--algorithm", "gmm"],
    "Global GMM, k 16": ["--algorithm", "gmm", "--k", 16],
    "Global GMM, k by BIC": ["--algorithm", "gmm", "--scope", "global"],
    "k-means, k 16": ["--algorithm", "kmeans", "--k", 16],
    "Ward on micro-clusters, k 16": ["--algorithm", "hierarchical", "--k", 16],
    "DBSCAN, Manhattan": ["--eps", 4.5, "--metric", "manhattan"],
    "DBSCAN, Z weighted": ["--eps", 3.2837, "--weights", "Z=0.5"],
}


def one_iteration(fit_with: Callable[[int], np.ndarray], many: int) -> tuple[float, int, np.ndarray]:
    """Seconds for one more iteration, so that no one's start-up counts; the peak of arrays; and the fitted means."""
    seconds = dict.fromkeys((1, many), np.inf)
    for iterations in [1, many] * 3:
        started = time.perf_counter()
        means = fit_with(iterations)
        seconds[iterations] = min(seconds[iterations], time.perf_counter() - started)
    tracemalloc.start()
    fit_with(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (seconds[many] - seconds[1]) / (many - 1), peak, means


def compare_iterations() -> bool:
    random = np.random.default_rng(0)
    points = random.permutation(scenes.MAIN[1].load())[:1_000_000]
    points -= points.mean(axis=0)
    rows, agree = [], True
    for kind, count in (("EM", 16), ("EM", 64), ("k-means", 16), ("k-means", 64)):
        # Off the scan's lattice, where exact ties would be left to rounding.
        means = points[:count] + random.normal(0, 0.01, (count, 3))
        fitters = _em(points, means) if kind == "EM" else _k_means(points, means)
        ours, theirs = (one_iteration(fitter, 3 if kind == "EM" else 21) for fitter in fitters)
        agree &= np.allclose(ours[2], theirs[2], rtol=1e-6, atol=1e-8)
        cells = [f"{seconds * 1e3:.1f} ms, {peak / 1e6:.0f} MB" for seconds, peak, _ in (ours, theirs)]
        rows.append([kind, count, *cells, f"{theirs[0] / ours[0]:.1f}x"])
    print_table(["One iteration, 1 M points", "Components", "pointquilt", "scikit-learn", "Ratio"], rows)
    return agree


def _em(points: np.ndarray, means: np.ndarray) -> list[Callable[[int], np.ndarray]]:
    count = len(means)
    start: dict[str, Any] = {"n_components": count, "tol": 0, "means_init": means}
    start |= {"weights_init": np.full(count, 1 / count), "precisions_init": np.array([np.eye(3)] * count)}
    return [
        lambda n: clusterlib.GaussianMixture(**start, max_iter=n, n_jobs=THREADS).fit(points).means_,
        lambda n: (
            sklearn.mixture.GaussianMixture(**start, max_iter=n, init_params="random_from_data").fit(points).means_
        ),
    ]


def _k_means(points: np.ndarray, means: np.ndarray) -> list[Callable[[int], np.ndarray]]:
    def ours(iterations: int) -> np.ndarray:
        with ThreadPoolExecutor(THREADS) as pool:
            return fit(Centres(means), statistics_in_threads(points, pool), 0, iterations)[0].means

    return [
        ours,
        lambda n: sklearn.cluster.KMeans(len(means), init=means, tol=0, max_iter=n).fit(points).cluster_centers_,
    ]


def time_runs(folder: Path) -> None:
    rows = []
    with prefect_server(folder / "prefect") as server:
        for name, options in RUNS.items():
            command = [
                POINTQUILT,
                "run",
                scenes.AUTZEN.path,
                "-o",
                folder / "out",
                "--labels-only",
                "--workers",
                THREADS,
            ]
            cost = measure([*command, *options], server)
            clusters = clusterlib.open_result(folder / "out").summary["clusters"]
            rows.append([name, f"{clusters:,}", f"{cost.seconds:.1f}", gigabytes(cost.peak_bytes)])
            shutil.rmtree(folder / "out")
    print_table([scenes.AUTZEN.file, "Clusters", "Seconds", "Peak memory"], rows)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)
    if not compare_iterations():
        sys.exit("The fitted means differ from scikit-learn's.")
    with tempfile.TemporaryDirectory() as folder:
        time_runs(Path(folder))


if __name__ == "__main__":
    main()
