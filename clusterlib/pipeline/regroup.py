"""A copy of scattered points in compact pieces.

Survey files keep nearby points together, so a box meets few pieces. Points in random order, or tiles along an
attribute, would make every box read from every piece. Each round here merges a bounded number of overlapping pieces and
cuts them apart in space, so reads and objects grow as n log n, and not as n squared.
"""

from functools import partial

import numpy as np

from clusterlib.io.pieces import SAMPLE_STEP, BoxRead, Catalog, Piece, write_piece
from clusterlib.io.source import Batch
from clusterlib.io.store import Record
from clusterlib.pipeline.run import Run, check_count
from clusterlib.tiling.boxes import Box, compact_order, cut_to_size
from clusterlib.workers import Job, Workers

PIECE_POINTS = 1_000_000
_MERGED_PIECES = 8
# Opening a piece takes as long as decoding this many points.
_OPENING_POINTS = 50_000
# A round takes about as long as this many reads of everything, and pays off over two or three stages.
_WORST_OVERHEAD = 4
_MOST_BOXES_TRIED = 2000
# Sampled points, beyond which a sample is thinned before it is cut.
_PLENTY_IN_ALL, _PLENTY_A_BOX = 2_000_000, 100


def regroup(run: Run, workers: Workers, title: str, identity: object, catalog: Catalog, expected: int) -> Catalog:
    """A catalog of the same `expected` finite points that is cheap to read by boxes: often `catalog` itself."""
    cost, previous, round_number = overhead(catalog), np.inf, 0
    # Identical points cannot be parted, so a round that gains little is the last.
    while _WORST_OVERHEAD < cost < 0.75 * previous:
        group = run.group("regrouped", identity, catalog.axes, round_number)
        reads = [
            merged.read(box) for merged in _overlapping_sets(catalog) for box in sampled_boxes(merged, PIECE_POINTS)
        ]
        jobs = {}
        for number, read in enumerate(reads):
            call = partial(_copy_box, read, f"{group}/{number}/0")
            jobs[f"{group}/{number}"] = Job(f"piece {number}", expected // len(reads), call)
        pieces = [Piece.from_record(record) for record in run.run_once(workers, title, jobs) if record]
        catalog = Catalog(run.store, pieces, catalog.axes)
        check_count("The regrouped pieces", catalog.count, expected)
        cost, previous, round_number = overhead(catalog), cost, round_number + 1
    return catalog


def sampled_boxes(catalog: Catalog, points: int) -> list[Box]:
    """Boxes that fill space and hold up to about `points` each, judged by the catalog's sample."""
    whole = Box.everything(len(catalog.axes))
    plenty = min(catalog.count // (SAMPLE_STEP * _PLENTY_IN_ALL), points // (SAMPLE_STEP * _PLENTY_A_BOX))
    thinning = max(plenty, 1)
    sample = catalog.sample(thinning=thinning)
    return [box for box, _ in cut_to_size(whole, sample, max(points // (SAMPLE_STEP * thinning), 1))]


def overhead(catalog: Catalog) -> float:
    """What reading everything box by box costs on top of reading each piece once, in units of the points alone."""
    boxes = sampled_boxes(catalog, PIECE_POINTS)
    chosen = np.random.default_rng(0).permutation(len(boxes))[:_MOST_BOXES_TRIED]
    reads = [catalog.read(boxes[number]) for number in chosen]
    cost = sum(read.decoded_points + len(read.pieces) * _OPENING_POINTS for read in reads) * len(boxes) / len(reads)
    return (cost - len(catalog.pieces) * _OPENING_POINTS) / max(catalog.count, 1) - 1


def _overlapping_sets(catalog: Catalog) -> list[Catalog]:
    sets = -(-catalog.count // (_MERGED_PIECES * PIECE_POINTS))
    size = -(-len(catalog.pieces) // sets)
    order = compact_order(np.nan_to_num(catalog.bounds.reshape(len(catalog.pieces), -1).T), size)
    return [
        Catalog(catalog.store, [catalog.pieces[index] for index in np.sort(order[start : start + size])], catalog.axes)
        for start in range(0, len(order), size)
    ]


def _copy_box(read: BoxRead, name: str) -> Record:
    batches = list(read.batches())
    return write_piece(read.store, name, Batch.joined(batches), read.axes) if batches else {}
