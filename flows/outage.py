"""A Prefect server that goes away holds up neither the work nor the end of the command."""

import functools
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Longer than Prefect's retries, which bridge a restart of the server.
SECONDS_FOR_THE_SERVER = 75


def no_answer(server: str) -> str:
    return (
        f"No Prefect server answers at {re.sub('//.*@', '//', server)}. Start it, or unset PREFECT_API_URL to run "
        "without one. Finished work is kept."
    )


@contextmanager
def impatient(flow: Any, server: str) -> Iterator[None]:
    """End the process if Prefect takes too long before or after the flow's own work, when nothing is held.

    Left alone, it retries each waiting event in turn, and the interpreter cannot exit until it is through.
    """
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    work, timers, failures = flow.fn, list[threading.Timer](), list[Exception]()

    def leave() -> None:
        for message in (*failures, no_answer(server)):
            sys.stderr.write(f"pointquilt: {message}\n")
        os._exit(1)

    def count_down() -> None:
        timers.append(threading.Timer(SECONDS_FOR_THE_SERVER, leave))
        timers[-1].daemon = True
        timers[-1].start()

    @functools.wraps(work)
    def without_limit(*arguments: Any, **named: Any) -> Any:
        timers[-1].cancel()
        try:
            return work(*arguments, **named)
        except Exception as error:
            failures.append(error)
            raise
        finally:
            count_down()

    # Prefect would print each batch of logs that it could not send.
    flow.fn, logging.raiseExceptions = without_limit, False
    count_down()
    try:
        yield
    finally:
        APILogWorker.drain_all()
        EventsWorker.drain_all()
        timers[-1].cancel()
