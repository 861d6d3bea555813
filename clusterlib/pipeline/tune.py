"""A sweep over eps or k. Each trial is a whole run, with scores and resamples, on a bounded excerpt of the cloud."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clusterlib.algorithms.sampling import draws
from clusterlib.analysis import tuning
from clusterlib.errors import InputError, TooFewPointsError
from clusterlib.io.pieces import BoxRead, Catalog, Piece, write_piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Record, Store
from clusterlib.pipeline import stability
from clusterlib.pipeline.evaluate import score_against_reference, score_shapes
from clusterlib.pipeline.neighbours import k_distances
from clusterlib.pipeline.regroup import sampled_boxes
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.space import Measured
from clusterlib.pipeline.tiles import Tiling
from clusterlib.prepare.columns import ROW, Selection
from clusterlib.report.tune_picture import draw_sweep
from clusterlib.tiling.boxes import Box
from clusterlib.workers import InProcess, Job, Workers

TUNE_FILES = ("tune.json", "tune.png")
_WINDOWS, _WINDOW_POINTS = 3, 250_000
# A dendrogram costs the square of its points.
_SAMPLE_POINTS = {"hierarchical": 3000}
_DEFAULT_SAMPLE_POINTS = 10_000
_SILHOUETTE_POINTS = 5000
_EPS_VALUES = 10
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Sweep:
    name: str
    values: list[float]
    curve: list[float]
    excerpt: str


def swept_setting(run: Run) -> str:
    return "eps" if run.settings.algorithm == "dbscan" else "k"


def cut_excerpt(run: Run, workers: Workers, cloud: Measured) -> tuple[Tiling, str]:
    """The selected points that the trials run on, in a scratch store, and words for which they are.

    eps depends on density, so it gets whole windows. k does not, and gets a sample of everything.
    """
    catalog, selection, store = cloud.catalog, Selection.of(run.settings), Store(run.output.scratch / "tune.zarr")
    everything, rate, words = Box.everything(len(catalog.axes)), 1.0, "the whole cloud"
    sample = np.concatenate([piece.sample for piece in catalog.pieces], axis=1)
    share = max(float(selection.flags(Batch.of(sample)).sum()), 1) / max(sample.shape[1], 1)
    selected = share * cloud.placed if sample.shape[1] > 100 else cloud.placed
    boxes = [everything]
    if swept_setting(run) == "k":
        rate = _SAMPLE_POINTS.get(run.settings.algorithm, _DEFAULT_SAMPLE_POINTS) / max(selected, 1)
        words = "a seeded sample" if rate < 1 else words
    elif selected > _WINDOWS * _WINDOW_POINTS:
        cuts = sampled_boxes(catalog, int(_WINDOW_POINTS / share))
        boxes = [cuts[at] for at in sorted({(2 * n + 1) * len(cuts) // (2 * _WINDOWS) for n in range(_WINDOWS)})]
        words = f"{len(boxes)} windows spread over the cloud"

    reads = [Catalog(run.store, [piece], catalog.axes).read(box) for box in boxes for piece in catalog.pieces]
    copy = partial(_copy, selection, rate, run.settings.seed)
    jobs = [Job(f"piece {n}", read.decoded_points, partial(copy, read)) for n, read in enumerate(reads) if read.pieces]
    batches = [batch for batch in workers.run("Excerpting", jobs) if batch]
    if not batches:
        raise InputError("No point takes part, so there is nothing to tune. Check the selected classes.")
    store.create()
    joined = Batch.joined(batches)
    piece = Piece.from_record(write_piece(store, "points/excerpt/0", joined, catalog.axes))
    # A tile for each window. Their largest clusters count as one, as the ground would be in the whole cloud.
    tiles = [(box, int(np.count_nonzero(joined.inside(box, catalog.axes)))) for box in boxes]
    return Tiling("excerpt", cloud.space, Catalog(store, [piece], catalog.axes), tiles, in_row_order=True), words


def plan_sweep(run: Run, workers: Workers, tiling: Tiling, excerpt: str) -> Sweep:
    name, values, curve = swept_setting(run), run.settings.values, np.empty(0)
    if name == "eps":
        curve = tiling.space.distance(k_distances(run, workers, tiling, max(run.settings.min_samples, 2)))
        if not values and not curve.any():
            raise InputError("The points are all in one place, so no eps follows from them. Give some with --values.")
        values = values or tuning.eps_candidates(curve, _EPS_VALUES)
        curve = np.quantile(curve, np.linspace(0, 1, _CURVE_POINTS))
    elif not values:
        values = list(range(2, 17))
    elif not all(value == int(value) for value in values):
        raise InputError("values are numbers of clusters here, and must be whole.")
    return Sweep(name, sorted({int(value) if name == "k" else value for value in values}), curve.tolist(), excerpt)


def run_trials(run: Run, workers: Workers, tiling: Tiling, sweep: Sweep) -> list[tuning.Trial]:
    jobs = [
        Job(
            f"{sweep.name} {value:g}",
            sum(tiling.counts),
            partial(_trial, run, tiling, sweep.name, value, workers.memory),
        )
        for value in sweep.values
    ]
    trials = [trial for trial in workers.run("Sweeping", jobs) if trial]
    if not trials:
        raise InputError(f"There are fewer distinct points than any {sweep.name} tried. Give lower ones with --values.")
    return trials


def conclude(run: Run, tiling: Tiling, sweep: Sweep, trials: list[tuning.Trial]) -> dict[str, Any]:
    best, reason = tuning.recommend(sweep.name, trials)
    findings = {
        "recommended": {sweep.name: best[sweep.name]} if best else None,
        "reason": reason,
        "unit": run.survey.frame.unit.name if run.settings.has_lengths else None,
        "excerpt": sweep.excerpt,
        "excerpt_points": sum(tiling.counts),
        "parameters": run.parameters(leave_out={"eps", "k"}),
        "k_distances": sweep.curve,
        "sweep": trials,
        "warnings": run.warnings,
        "timings": {stage: round(seconds, 3) for stage, seconds in run.timings.items()},
    }
    (run.staging / TUNE_FILES[0]).write_text(json.dumps(findings, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    draw_sweep(findings, sweep.name, run.staging / TUNE_FILES[1])
    run.output.publish_beside(TUNE_FILES)
    return findings


def _copy(selection: Selection, rate: float, seed: int, read: BoxRead) -> Batch | None:
    chosen = []
    for batch in read.batches():
        flags = selection.flags(batch) & (draws(batch.values([ROW])[0], seed) < rate)
        if flags.any():
            chosen.append(batch._replace(raw=batch.raw.compress(flags, axis=1)))
    return Batch.joined(chosen) if chosen else None


def _trial(run: Run, excerpt: Tiling, name: str, value: float, memory: int) -> Record | None:
    """None for a k above the distinct points."""
    workers = InProcess(memory)
    # Under a name of its own, so that trials that run at once share no group.
    tiling = excerpt.renamed(f"{name} {value}")
    run = run.variant({name: value}, store=excerpt.catalog.store)
    try:
        labels = run.method.merge(workers, tiling, run.method.cluster(workers, tiling))
    except TooFewPointsError:
        return None
    shapes = score_shapes(run, workers, tiling, labels, _SILHOUETTE_POINTS)
    plans = stability.plan_resamples(run, workers, tiling, labels)
    stable = stability.summarise_stability(
        run, labels, [stability.recluster(run, workers, tiling, labels, p) for p in plans]
    )
    trial: Record = {
        name: value,
        "clusters": labels.clusters,
        "noise_share": labels.noise_points / labels.catalog.count,
    }
    trial |= {"largest_share": None, "effective_clusters": None, "stability": None}
    if geometry := shapes.geometry:
        shares = geometry.sizes / geometry.sizes.sum()
        trial |= {
            "largest_share": geometry.largest / int(geometry.sizes.sum()),
            "effective_clusters": float(np.exp(-shares @ np.log(shares))),
        }
        trial["stability"] = float(np.nan_to_num(stable.columns["stability"][geometry.clusters]) @ shares)
    trial |= {score: shapes.figures[score] for score in ("silhouette", "davies_bouldin", "homogeneity", "separation")}
    if run.settings.reference:
        trial["reference_ari"] = score_against_reference(run, workers, tiling, labels).figures["ari"]
    return trial | {"mean_ari": stable.figures["mean_ari"]}
