"""The size and the health of a Dask cluster, so that no run waits for ever."""

import threading
import time
from typing import Any

from distributed import Client
from distributed.comm import CommClosedError

from clusterlib.errors import PointquiltError

_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_FOR_AN_ANSWER = 60


class ClusterWatch:
    def __init__(self, client: Client, name: str, patience: float, most_workers: int | None = None) -> None:
        """`most_workers` is the size that an adaptive cluster may grow to."""
        self.client, self.name, self._patience, self._most_workers = client, name, patience, most_workers or 0
        # A worker's address for each of its threads.
        self.slots: list[str] = []
        self._looked, self._staffed = -_SECONDS_BETWEEN_LOOKS, time.monotonic()
        self._turn = threading.Lock()

    def wait_for_worker(self) -> None:
        while not self._look():
            time.sleep(0.05)

    def capacity(self) -> int:
        """The threads to keep busy. An adaptive cluster grows only as far as it sees work waiting."""
        with self._turn:
            if time.monotonic() - self._looked >= _SECONDS_BETWEEN_LOOKS:
                self._look()
        threads_each = len(self.slots) // len(set(self.slots)) if self.slots else 1
        return max(len(self.slots), self._most_workers * threads_each, 1)

    def lost(self, error: BaseException | None = None) -> PointquiltError:
        cause = f" ({(str(error) or type(error).__name__).splitlines()[0]})" if error else ""
        return PointquiltError(f"The scheduler of {self.name} has stopped answering{cause}. Run again to resume.")

    def _look(self) -> list[str]:
        threads = self._threads()
        now = time.monotonic()
        # Time in which nobody looked does not count as time without workers.
        if threads or self.slots:
            self._staffed = now
        self.slots = [address for address, count in sorted(threads.items()) for _ in range(count)]
        self._looked = now
        if now - self._staffed > self._patience:
            raise PointquiltError(
                f"{self.name[0].upper()}{self.name[1:]} has had no workers for {self._patience:g} s. Start some or "
                "raise --wait, and run again to resume."
            )
        return self.slots

    def _threads(self, tries: int = 3) -> dict[str, int]:
        scheduler: Any = self.client.scheduler
        if self.client.status != "running" or scheduler is None:
            raise self.lost()
        try:
            return dict(self.client.sync(scheduler.ncores, callback_timeout=_SECONDS_FOR_AN_ANSWER))
        except (OSError, RuntimeError) as error:
            if isinstance(error, CommClosedError) and tries > 1:  # One connection of the pool may have broken.
                return self._threads(tries - 1)
            raise self.lost(error) from None
