"""This machine's cores, for work that needs neither Prefect nor a Dask cluster."""

import logging
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing

from clusterlib.errors import InputError, WorkerLostError
from clusterlib.workers import Job, run_jobs

_MEMORY_A_PROCESS = 1_000_000_000
# A process takes about as long to start as to get through this many points.
_POINTS_WORTH_A_PROCESS = 1_000_000
_SECONDS_BETWEEN_LINES = 10
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")


class Processes:
    def __init__(self, points: int, count: int | None = None) -> None:
        import joblib
        import psutil

        if count is not None and not 1 <= count <= 1024:
            raise InputError(f"workers cannot be {count}: give a number from 1 to 1024.")
        fitting = psutil.virtual_memory().available // _MEMORY_A_PROCESS
        self.count = count or max(min(joblib.cpu_count(), fitting, points // _POINTS_WORTH_A_PROCESS), 1)

    def each[Result](self, title: str, jobs: Sequence[Job[Result]]) -> Generator[Result]:
        """The results in order. Jobs run only a little ahead of their reader, so that results do not pile up."""
        shown, done, total = time.monotonic(), 0, max(sum(job.points for job in jobs), 1)
        results = (run_jobs(title, [job]) for job in jobs) if self.count == 1 else self._apart(title, jobs)
        with closing(results):
            for job, (result,) in zip(jobs, results, strict=True):
                done += job.points
                if time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                    logging.getLogger("pointquilt").info(f"{title}: {done / total:.0%}")
                    shown = time.monotonic()
                yield result

    def _apart[Result](self, title: str, jobs: Sequence[Job[Result]]) -> Generator[list[Result]]:
        from joblib.externals.loky import get_reusable_executor

        pool, waiting = get_reusable_executor(self.count, env=_ONE_THREAD), deque[Future[list[Result]]]()
        try:
            for job in jobs:
                waiting.append(pool.submit(run_jobs, title, [job]))
                if len(waiting) > 2 * self.count:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        except BrokenExecutor:
            raise WorkerLostError(f"{title}: a process died, perhaps for lack of memory. Lower --workers.") from None
        finally:
            if waiting:  # They would go on writing after the folder is released.
                pool.shutdown(kill_workers=True)
