"""The Prefect server of `pointquilt ui`, and how later runs on this machine find it."""

import json
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from clusterlib.errors import InputError, PointquiltError
from clusterlib.io.storage import write_bytes

DEFAULT_PORT = 4200
_HOST = "127.0.0.1"
_SECONDS_TO_STOP = 15
# A write for each task's event keeps SQLite locked, and the next run to start then waits two seconds to try again.
BATCHED_TASK_RECORDS = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "1000",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


def prepare_environment() -> None:
    """For a process that may host the server. Prefect reads these when it is first imported."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    for name, value in {
        "UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # Prefect would copy the page into its own package, which may be read-only.
        "UI_STATIC_DIRECTORY": str(home / "ui"),
        # The API has no login, so other sites in the user's browser must not reach it.
        "UI_API_URL": "/api",
        "CORS_ALLOWED_ORIGINS": "",
        # Leases in memory are lost in a restart, and their deployments would stay full for good.
        "CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    }.items():
        os.environ.setdefault(f"PREFECT_SERVER_{name}", value)
    for name, value in BATCHED_TASK_RECORDS.items():
        os.environ.setdefault(name, value)


def on_stop(handler: Callable[..., None]) -> None:
    """For Ctrl-C, SIGTERM, and the closing of the terminal unless `nohup` has said otherwise."""
    hangs_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hangs_up else [])):
        signal.signal(number, handler)


def address(port: int) -> str:
    return f"http://{_HOST}:{port}"


def running_port() -> int | None:
    """A killed server leaves its record, so that counts only while its own process listens on its port."""
    with suppress(OSError, ValueError, KeyError, TypeError, psutil.Error):
        record = json.loads(_record_path().read_bytes())
        process = psutil.Process(record["pid"])
        listening = [each.laddr for each in process.net_connections("tcp4") if each.status == psutil.CONN_LISTEN]
        if (_HOST, record["port"]) in listening and process.status() != psutil.STATUS_STOPPED:
            return int(record["port"])
    return None


def api_url() -> str | None:
    """The server that a run would report to now: the user's own, or else that of `pointquilt ui`."""
    from prefect.settings import get_current_settings

    if own := get_current_settings().api.url:
        return own
    port = running_port()
    return f"{address(port)}/api" if port else None


@contextmanager
def hosting(port: int | None) -> Iterator[int]:
    """The server with its UI, for every run to find. No port means the usual one, or else any that is free."""
    with _serving(port, ephemeral=False) as port:
        write_bytes(_record_path(), json.dumps({"pid": os.getpid(), "port": port}).encode())
        try:
            yield port
        finally:
            if running_port() == port:
                _record_path().unlink(missing_ok=True)


@contextmanager
def temporary_server() -> Iterator[None]:
    """For the one flow of a command. Prefect's own temporary server is a process that outlives a killed run."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with _serving(0, ephemeral=True) as port, temporary_settings({PREFECT_API_URL: f"{address(port)}/api"}):
        try:
            yield
        finally:
            APILogWorker.drain_all(_SECONDS_TO_STOP)
            EventsWorker.drain_all(_SECONDS_TO_STOP)


@contextmanager
def _serving(port: int | None, ephemeral: bool) -> Iterator[int]:
    """From a thread, so that the server cannot outlive this process."""
    with _bound(port) as listener:
        import uvicorn
        from prefect.server.api.server import create_app
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        app = TrustedHostMiddleware(create_app(ephemeral=ephemeral, final=True), [_HOST, "localhost"])
        # Its own logging set-up would close the handlers of this process.
        config = uvicorn.Config(app, log_config=None, log_level="error", lifespan="on", timeout_graceful_shutdown=2)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="pointquilt-server", daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.05)
                if not thread.is_alive():
                    raise PointquiltError(
                        f"The Prefect server did not start. If its database in {_record_path().parent} is read-only, "
                        "damaged or from a newer Prefect, set PREFECT_HOME to another folder."
                    )
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join(_SECONDS_TO_STOP)


def _bound(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_HOST, DEFAULT_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _bound(0)
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "ports go up to 65535"
        raise InputError(f"port cannot be {port}: {cause}. Give another, or leave --port out.") from None


def _record_path() -> Path:
    from prefect.settings import get_current_settings

    # Hosts can share a home folder.
    return Path(get_current_settings().home) / f"pointquilt-ui-{socket.gethostname()}.json"
