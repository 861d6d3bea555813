"""Time and peak memory of whole process trees, and a Prefect server to run against."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import clusterlib.tasks  # noqa: F401 - turns Prefect's telemetry off, for child processes too

POINTQUILT = str(Path(sys.executable).with_name("pointquilt"))
_POLL_SECONDS = 0.1


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int  # the resident memory of all processes together, shared libraries counted in each
    largest_process_bytes: int
    printed: str


class Server(NamedTuple):
    environment: dict[str, str]
    process: psutil.Process


def measure(command: Sequence[object], server: Server | None = None, environment: Mapping[str, str] = {}) -> Cost:
    """Run a command. The server's memory counts as the command's."""
    variables = os.environ | (server.environment if server else {}) | dict(environment)
    started, peak, largest = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile("w+") as printed:
        process = psutil.Popen(list(map(str, command)), stdout=printed, stderr=subprocess.STDOUT, env=variables)
        members, polls = [process], 0
        while True:
            with suppress(psutil.Error):
                if polls % 5 == 0:  # Listing processes is the costly part.
                    members = [process, *process.children(recursive=True), *([server.process] if server else [])]
                sizes = [member.memory_info().rss for member in members if member.is_running()]
                peak, largest = max(peak, sum(sizes)), max([largest, *sizes])
            polls += 1
            with suppress(psutil.TimeoutExpired):
                status = process.wait(_POLL_SECONDS)
                break
        seconds = time.perf_counter() - started
        printed.seek(0)
        if status:
            raise RuntimeError(f"{command} failed:\n{printed.read()}")
        return Cost(seconds, peak, largest, printed.read())


@contextmanager
def prefect_server(home: Path, settings: Mapping[str, str] = {}) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {"PREFECT_HOME": str(home), "PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    command = [
        sys.executable,
        "-m",
        "prefect",
        "server",
        "start",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--no-ui",
    ]
    variables = os.environ | environment | dict(settings)
    process = psutil.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        for _ in range(600):
            with suppress(OSError), urllib.request.urlopen(f"{environment['PREFECT_API_URL']}/health", timeout=5):
                break
            time.sleep(0.2)
        else:
            raise RuntimeError("The Prefect server did not start.")
        yield Server(environment, process)
    finally:
        process.terminate()
        process.wait(60)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def gigabytes(size: int) -> str:
    return f"{size / 1e9:.2f} GB"
