"""Jobs on a Dask cluster. They are plain functions, so workers never import Prefect."""

import copy
import itertools
import operator
import pickle
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle
from dask.task_spec import Task
from distributed import Client, Future, KilledWorker, as_completed

from clusterlib.errors import PointquiltError, WorkerLostError
from clusterlib.pipeline.admission import Admission, run_admitted
from clusterlib.tasks.cluster_watch import ClusterWatch
from clusterlib.tasks.progress import Meter, announce
from clusterlib.workers import Job, bundle, run_jobs

# Enough to keep every thread busy, and few enough that 100,000 tiles never weigh on the scheduler.
TASKS_A_THREAD = 3
_SECONDS_BETWEEN_PASS_LINES = 5
_SECONDS_BETWEEN_LOOKS = 0.25


class DaskWorkers:
    def __init__(self, watch: ClusterWatch, memory: int, admission: Admission | None = None) -> None:
        self.client: Client = watch.client
        self.memory, self._watch, self._admission = memory, watch, admission
        self._passes: Counter[str] = Counter()
        self._announced, self._reports = 0.0, True
        self._stopped = threading.Event()

    def quiet(self) -> DaskWorkers:
        """The same workers without progress, for tasks that run at the same time."""
        other = copy.copy(self)
        other._reports = False
        return other

    def stop(self) -> None:
        """End the waiting of every task that still has jobs out."""
        self._stopped.set()

    def run[Result](self, title: str, jobs: Sequence[Job[Result]], pinned: bool = False) -> list[Result]:
        return self._run(
            title, jobs, pinned, Meter(title, [job.points for job in jobs]) if self._reports and jobs else None
        )

    def run_pass[Result](self, title: str, jobs: Sequence[Job[Result]]) -> list[Result]:
        if not self._reports:
            return self._run(title, jobs, True, None)
        self._passes[title] += 1
        if self._passes[title] == 1 or time.monotonic() - self._announced > _SECONDS_BETWEEN_PASS_LINES:
            announce(title if self._passes[title] == 1 else f"{title}: pass {self._passes[title]}")
            self._announced = time.monotonic()
        return self._run(title, jobs, True, None)

    def everywhere(self, call: Callable[[], None]) -> None:
        if self.client.status == "running":
            with suppress(OSError, RuntimeError):  # The client may close meanwhile.
                self.client.run(call, on_error="ignore")

    def _run[Result](self, title: str, jobs: Sequence[Job[Result]], pinned: bool, meter: Meter | None) -> list[Result]:
        results: list[Any] = [None] * len(jobs)
        for numbers, outcomes in self._outcomes(title, jobs, pinned) if jobs else ():
            for number, outcome in zip(numbers, outcomes, strict=True):
                results[number] = outcome
            if meter:
                meter.advance([jobs[number].points for number in numbers])
        return results

    def _outcomes[Result](
        self, title: str, jobs: Sequence[Job[Result]], pinned: bool
    ) -> Iterator[tuple[list[int], Any]]:
        """The positions and the results of each bundle of jobs, as it finishes."""
        waiting = enumerate(bundle(jobs, self._watch.capacity()))
        running: dict[Future, list[int]] = {}
        finished = as_completed(loop=self.client.loop)

        def top_up() -> None:
            if self._stopped.is_set():
                raise PointquiltError("The run has ended, so this task was stopped.")
            room, slots = TASKS_A_THREAD * self._watch.capacity() - len(running), self._watch.slots
            for position, numbers in itertools.islice(waiting, max(room, 0)):
                home = slots[position % len(slots)] if pinned and slots else None
                future = self._submit(title, [jobs[number] for number in numbers], home)
                running[future] = numbers
                finished.add(future)

        try:
            top_up()
            while running:
                with finished.thread_condition:
                    finished.thread_condition.wait_for(finished.has_ready, _SECONDS_BETWEEN_LOOKS)
                done = []
                for future in finished.next_batch(block=False):
                    done.append((running[future], self._result(future, title, [jobs[n].name for n in running[future]])))
                    # A future that is still held would run again if its worker died.
                    del running[future]
                    future.release()
                top_up()
                yield from done
        finally:
            # The scheduler drops what nobody holds, and this needs no answer from it.
            for future in running:
                future.release()

    def _submit[Result](self, title: str, jobs: Sequence[Job[Result]], home: str | None) -> Future:
        call = cloudpickle.dumps(partial(run_jobs, title, jobs))
        if self._admission:
            call = pickle.dumps(partial(run_admitted, tuple(self._admission), call))  # type: ignore[arg-type]
        # As bytes, so that the scheduler needs neither pointquilt nor the time to unpack jobs. The home is a preference
        # only, so that the loss of a worker strands nothing.
        where: Any = {"workers": home, "allow_other_workers": True} if home else {}
        key = f"{title.split()[0].lower()}-{uuid.uuid4().hex}"
        return self.client.submit(operator.call, Task(None, pickle.loads, call), key=key, **where)

    def _result(self, future: Future, title: str, names: list[str]) -> Any:
        try:
            return future.result()
        except KilledWorker:
            raise WorkerLostError(
                f"{title} {' or '.join(dict.fromkeys(names))} killed every worker that tried it, most likely for lack "
                "of memory. Raise --memory or lower --tile-points, and run again to resume."
            ) from None
        except CancelledError:
            raise self._watch.lost() from None
        except ModuleNotFoundError as error:
            raise PointquiltError(
                f"{title} {names[0]} failed: a worker lacks {error.name}. Install the same packages everywhere."
            ) from None
