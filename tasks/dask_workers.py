"""Jobs on a Dask cluster. They are plain functions, so workers never import Prefect."""

import itertools
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed

from clusterlib.errors import WorkerLostError
from clusterlib.tasks.progress import Meter
from clusterlib.workers import Job, Result, bundle, run_jobs

# Enough to keep every thread busy, and few enough that 100,000 tiles never weigh on the scheduler.
_TASKS_A_THREAD = 3


class DaskWorkers:
    def __init__(self, client: Client, memory: int) -> None:
        self.client, self.memory = client, memory

    def run(self, title: str, jobs: Sequence[Job[Result]]) -> list[Result]:
        if not jobs:
            return []
        meter = Meter(title, [job.points for job in jobs])
        results: list[Any] = [None] * len(jobs)
        threads = max(sum(self.client.nthreads().values()), 1)
        waiting = iter(bundle(jobs, threads))
        running: dict[Future, list[int]] = {}
        finished = as_completed(loop=self.client.loop)

        def submit(count: int) -> None:
            for numbers in itertools.islice(waiting, count):
                # As one callable, so that Dask does not search the arguments for futures.
                call = partial(run_jobs, title, [jobs[number] for number in numbers])
                future = self.client.submit(call, key=f"{title.lower()}-{uuid.uuid4().hex}")
                running[future] = numbers
                finished.add(future)

        try:
            submit(_TASKS_A_THREAD * threads)
            for future in finished:
                numbers = running.pop(future)
                outcomes = _outcomes(future, title, [jobs[number].name for number in numbers])
                # A future that is still held would run again if its worker died.
                future.release()
                submit(1)
                for number, outcome in zip(numbers, outcomes, strict=True):
                    results[number] = outcome
                meter.advance([jobs[number].points for number in numbers])
        finally:
            if running:
                self.client.cancel(list(running))
        return results


def _outcomes(future: Future, title: str, names: list[str]) -> Any:
    try:
        return future.result()
    except KilledWorker:
        raise WorkerLostError(
            f"{title} {' or '.join(dict.fromkeys(names))} killed every worker that tried it, most likely for lack of "
            "memory. Raise --memory or lower --tile-points, and run again to resume."
        ) from None
