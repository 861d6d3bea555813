"""Jobs on a Dask cluster. They are plain functions, so workers never import Prefect."""

import itertools
import uuid
from collections.abc import Sequence
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed

from clusterlib.errors import PointquiltError, WorkerLostError
from clusterlib.tasks.progress import Meter
from clusterlib.workers import Job, Result

# Enough to keep every thread busy, and few enough that 100,000 tiles never weigh on the scheduler.
_JOBS_A_THREAD = 3


class DaskWorkers:
    def __init__(self, client: Client, memory: int) -> None:
        self.client, self.memory = client, memory

    def run(self, title: str, jobs: Sequence[Job[Result]]) -> list[Result]:
        if not jobs:
            return []
        meter = Meter(title, [job.points for job in jobs])
        results: list[Any] = [None] * len(jobs)
        # The largest go first, so that no worker is left with a long job at the end.
        waiting = iter(sorted(range(len(jobs)), key=lambda number: -jobs[number].points))
        running: dict[Future, int] = {}
        finished = as_completed(loop=self.client.loop)

        def submit(count: int) -> None:
            for number in itertools.islice(waiting, count):
                future = self.client.submit(jobs[number].call, key=f"{title.lower()}-{uuid.uuid4().hex}")
                running[future] = number
                finished.add(future)

        try:
            submit(_JOBS_A_THREAD * max(sum(self.client.nthreads().values()), 1))
            for future in finished:
                number = running.pop(future)
                results[number] = _result(future, title, jobs[number])
                # A future that is still held would run again if its worker died.
                future.release()
                submit(1)
                meter.advance(jobs[number].points)
        finally:
            if running:
                self.client.cancel(list(running))
        return results


def _result(future: Future, title: str, job: Job[Result]) -> Any:
    try:
        return future.result()
    except KilledWorker:
        raise WorkerLostError(
            f"{title} {job.name} killed every worker that tried it, most likely for lack of memory. "
            "Raise --memory or lower --tile-points, and run again to resume."
        ) from None
    except PointquiltError:
        raise
    except Exception as error:
        error.add_note(f"While {title.lower()} {job.name}.")
        raise
