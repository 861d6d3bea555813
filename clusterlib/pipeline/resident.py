"""Many passes over the tiles. A worker keeps the tiles that fit in its memory, and reads the others again each time."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from clusterlib.algorithms.mixture.starts import in_compact_blocks, sample_size, stray_limits, strays, with_strays
from clusterlib.algorithms.moments import Moments
from clusterlib.algorithms.sampling import draws
from clusterlib.io.store import Record, Store
from clusterlib.pipeline.labels import write_local_labels
from clusterlib.pipeline.memory import spare_bytes
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.tiles import TileRead, Tiling
from clusterlib.prepare.columns import Selection
from clusterlib.workers import Job, Workers

# The rest is for what the allocator holds back.
_SHARE_OF_SPARE = 0.8
# A few passes do not repay memory that grows with the cloud.
_ROOM_FOR_FEW_PASSES = 200_000_000


class TilePoints(NamedTuple):
    """The owned points that take part."""

    points: np.ndarray
    rows: np.ndarray
    order: np.ndarray | None  # where each was in the tile, if they have been reordered

    def write_labels(
        self, store: Store, group: str, labels: np.ndarray, count: int, probabilities: np.ndarray | None = None
    ) -> Record:
        back: Any = slice(None) if self.order is None else np.argsort(self.order)
        stored = None if probabilities is None else probabilities[back]
        return write_local_labels(store, group, self.rows[back], labels[back], count, stored)


# In each worker's process: the tiles that it keeps, for each set of passes.
_KEPT: dict[str, dict[int, TilePoints]] = {}


class _Loader(NamedTuple):
    token: str
    tile: int
    read: TileRead
    compact: bool
    room: int

    def apply[Result](self, function: Callable[[TilePoints], Result]) -> Result:
        kept = _KEPT.setdefault(self.token, {})
        loaded = kept.get(self.tile)
        if loaded is None:
            points, rows, _ = self.read.load_for_clustering()
            loaded = TilePoints(np.ascontiguousarray(points), rows, None)
            if self.compact:
                order = in_compact_blocks(points)
                loaded = TilePoints(points.take(order, axis=1), rows[order], order.astype(np.int32))
            # First come, first kept: passes go round, so evicting the oldest tile would evict the next one needed.
            held = [tile for tiles in list(_KEPT.values()) for tile in list(tiles.values())]
            if sum(tile.points.nbytes + 12 * len(tile.rows) for tile in [loaded, *held]) <= self.room:
                kept[self.tile] = loaded
        return function(loaded)


class Passes:
    def __init__(self, run: Run, workers: Workers, tiling: Tiling, compact: bool, few: bool) -> None:
        self._run, self._workers, self._counts, self.token = run, workers, tiling.counts, uuid.uuid4().hex
        room = int(_SHARE_OF_SPARE * spare_bytes(workers.memory, max(tiling.counts), len(tiling.catalog.axes)))
        room = min(room, _ROOM_FOR_FEW_PASSES) if few else room
        reads = [tiling.read(tile, Selection.of(run.settings)) for tile in range(len(tiling.boxes))]
        self._loaders = [_Loader(self.token, tile, read, compact, room) for tile, read in enumerate(reads)]

    def each[Result](self, title: str, functions: Sequence[Callable[[TilePoints], Result]]) -> list[Result]:
        """Apply each tile's own function to it."""
        return self._workers.run_pass(title, self._jobs(functions))

    def all[Result](self, title: str, function: Callable[[TilePoints], Result]) -> list[Result]:
        return self.each(title, [function] * len(self._loaders))

    def label(self, group: str, functions: Callable[[int], Callable[[Store, str, TilePoints], Record]]) -> list[Record]:
        """Have each tile's function store its local labels, unless an earlier run did."""
        groups = [f"{group}/{tile}" for tile in range(len(self._loaders))]
        jobs = self._jobs([partial(functions(tile), self._run.store, name) for tile, name in enumerate(groups)])
        return self._run.run_once(self._workers, "Labelling", dict(zip(groups, jobs, strict=True)), pinned=True)

    @cached_property
    def tile_moments(self) -> list[Moments]:
        return self.all("Loading", _moments)

    @cached_property
    def moments(self) -> Moments:
        return Moments.merged(self.tile_moments)

    def sample(self, size: int) -> np.ndarray:
        """About `size` points in row order, or all if there are fewer. The tiling has no say in which."""
        parts = self.all("Sampling", partial(_sample, size / self.moments.points, self._run.settings.seed))
        points, rows = (np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))
        return np.ascontiguousarray(points[:, np.argsort(rows)])

    def start_sample(self, components: int) -> np.ndarray:
        """A sample to start a fit on, with the cloud's strays."""
        sample = self.sample(sample_size(components))
        return with_strays(sample, np.hstack(self.all("Finding strays", partial(_strays, *stray_limits(sample)))))

    def _jobs[Result](self, functions: Sequence[Callable[[TilePoints], Result]]) -> list[Job[Result]]:
        return [
            Job(f"tile {loader.tile}", count, partial(loader.apply, function))
            for loader, count, function in zip(self._loaders, self._counts, functions, strict=True)
        ]


@contextmanager
def passes_over(
    run: Run, workers: Workers, tiling: Tiling, compact: bool = False, few: bool = False
) -> Iterator[Passes]:
    """With `compact`, each tile's points are put in the order in which a mixture can skip most of its components."""
    passes = Passes(run, workers, tiling, compact, few)
    try:
        yield passes
    finally:
        workers.everywhere(partial(_forget, passes.token))


def _forget(token: str) -> None:
    _KEPT.pop(token, None)


def _moments(tile: TilePoints) -> Moments:
    return Moments.of(tile.points)


def _strays(centre: np.ndarray, limit: float, tile: TilePoints) -> np.ndarray:
    return strays(tile.points, centre, limit)


def _sample(rate: float, seed: int, tile: TilePoints) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.flatnonzero(draws(tile.rows, seed) < rate)
    return tile.points[:, chosen], tile.rows[chosen]
