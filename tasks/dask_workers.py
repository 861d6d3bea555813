"""Jobs on a Dask cluster. They are plain functions, so workers never import Prefect."""

import copy
import itertools
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed

from clusterlib.errors import PointquiltError, WorkerLostError
from clusterlib.tasks.progress import Meter, announce
from clusterlib.workers import Job, Result, bundle, run_jobs

# Enough to keep every thread busy, and few enough that 100,000 tiles never weigh on the scheduler.
_TASKS_A_THREAD = 3
_SECONDS_BETWEEN_PASS_LINES = 5


class DaskWorkers:
    def __init__(self, client: Client, memory: int) -> None:
        self.client, self.memory = client, memory
        self._passes: Counter[str] = Counter()
        self._announced, self._reports = 0.0, True
        self._stopped = threading.Event()
        self._queues: set[as_completed] = set()

    def quiet(self) -> "DaskWorkers":
        """The same workers without progress, for tasks that run at the same time."""
        other = copy.copy(self)
        other._reports = False
        return other

    def stop(self) -> None:
        """End the waiting of every task that still has jobs out."""
        self._stopped.set()
        for queue in list(self._queues):
            queue.clear()
            with queue.thread_condition:
                queue.thread_condition.notify_all()

    def run(self, title: str, jobs: Sequence[Job[Result]], pinned: bool = False) -> list[Result]:
        return self._run(
            title, jobs, pinned, Meter(title, [job.points for job in jobs]) if self._reports and jobs else None
        )

    def run_pass(self, title: str, jobs: Sequence[Job[Result]]) -> list[Result]:
        if not self._reports:
            return self._run(title, jobs, True, None)
        self._passes[title] += 1
        if self._passes[title] == 1 or time.monotonic() - self._announced > _SECONDS_BETWEEN_PASS_LINES:
            announce(title if self._passes[title] == 1 else f"{title}: pass {self._passes[title]}")
            self._announced = time.monotonic()
        return self._run(title, jobs, True, None)

    def everywhere(self, call: Callable[[], None]) -> None:
        with suppress(OSError, RuntimeError):  # The client may be closed already.
            self.client.run(call, on_error="ignore")

    def _run(self, title: str, jobs: Sequence[Job[Result]], pinned: bool, meter: Meter | None) -> list[Result]:
        self._check_running()
        results: list[Any] = [None] * len(jobs)
        slots = [address for address, count in sorted(self.client.nthreads().items()) for _ in range(count)]
        threads = max(len(slots), 1)
        waiting = enumerate(bundle(jobs, threads))
        running: dict[Future, list[int]] = {}
        finished = as_completed(loop=self.client.loop)

        def submit(count: int) -> None:
            self._check_running()
            for position, numbers in itertools.islice(waiting, count):
                # As one callable, so that Dask does not search the arguments for futures.
                call = partial(run_jobs, title, [jobs[number] for number in numbers])
                # A preference only, so that the loss of a worker strands nothing.
                home: Any = (
                    {"workers": slots[position % threads], "allow_other_workers": True} if pinned and slots else {}
                )
                future = self.client.submit(call, key=f"{title.split()[0].lower()}-{uuid.uuid4().hex}", **home)
                running[future] = numbers
                finished.add(future)

        self._queues.add(finished)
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
                if meter:
                    meter.advance([jobs[number].points for number in numbers])
            self._check_running()
        finally:
            self._queues.discard(finished)
            if running and self.client.status == "running":
                self.client.cancel(list(running))
        return results

    def _check_running(self) -> None:
        if self._stopped.is_set():
            raise PointquiltError("The run has ended, so this task was stopped.")


def _outcomes(future: Future, title: str, names: list[str]) -> Any:
    try:
        return future.result()
    except KilledWorker:
        raise WorkerLostError(
            f"{title} {' or '.join(dict.fromkeys(names))} killed every worker that tried it, most likely for lack of "
            "memory. Raise --memory or lower --tile-points, and run again to resume."
        ) from None
