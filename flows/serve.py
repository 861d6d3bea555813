"""A deployment that this process runs itself, one run at a time."""

import asyncio
import hashlib
import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.runner import Runner
from prefect.schedules import Schedule
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.states import Cancelled
from prefect.types.entrypoint import EntrypointType

from clusterlib.errors import InputError, PointquiltError
from clusterlib.flows import local_server
from clusterlib.flows.cluster import cluster_cloud
from clusterlib.flows.named_cluster import cluster_class
from clusterlib.io.model_file import read_model
from clusterlib.io.output import OutputFolder
from clusterlib.pipeline.run import Run
from clusterlib.pipeline.survey import open_sources
from clusterlib.settings import Settings

_SECONDS_BETWEEN_POLLS = 2
_NOT_IN_NAMES = r"[/%&><]"


def check_servable(inputs: Sequence[str], output: str, settings: Settings) -> None:
    """Refuse now what every run would fail on. A folder may still be empty, and a file half copied."""
    if not inputs:
        raise InputError("No input is given. Set inputs in the config, or name them after it.")
    folder = OutputFolder.at(output)
    folder.check_usable()
    if settings.cluster and not settings.is_local:
        cluster_class(settings.cluster)
    if model := settings.model or settings.start:
        read_model(model)
    readable = []
    for place in inputs:
        try:
            sources, _ = open_sources([place], settings, folder.path)
        except InputError as error:
            if "file is there" not in str(error):
                raise
        else:
            readable += [str(source.path) for source in sources if any(span.count for span in source.spans())]
    if readable:
        Run(readable, output, settings)


def deployment_name(given: str | None, output: str) -> str:
    """By default one for each output folder, so that two configs never replace each other's schedule by chance."""
    if given is None:
        path = OutputFolder.at(output).path
        return f"{re.sub(_NOT_IN_NAMES, '-', path.name)[:60]}-{hashlib.sha256(str(path).encode()).hexdigest()[:6]}"
    if not given.strip() or len(given) > 200 or re.search(_NOT_IN_NAMES, given):
        raise InputError(f"name cannot be {given[:80]!r}. Give up to 200 characters, without / % & > or <.")
    return given


def serve(name: str, parameters: dict[str, Any], schedule: Callable[[], Schedule | None], say: Callable) -> None:
    """Until a signal. With no server of the user's, this process hosts the UI whenever `pointquilt ui` does not."""
    # Files in the user's working folder must not stand in for libraries.
    os.environ["PYTHONSAFEPATH"] = "1"
    with ExitStack() as stack:
        port = None
        if not get_current_settings().api.url:
            port = local_server.running_port() or stack.enter_context(local_server.hosting(None))
            stack.enter_context(temporary_settings({PREFECT_API_URL: f"{local_server.address(port)}/api"}))
        url = str(get_current_settings().api.url)

        def keep_server() -> None:
            if port and not local_server.running_port():
                with suppress(InputError):  # The old server has not let go of the port yet.
                    stack.enter_context(local_server.hosting(port))
                    say(f"`pointquilt ui` has stopped, so this process now serves {local_server.address(port)}.")

        try:
            asyncio.run(_serve(name, parameters, schedule(), keep_server, say))
        except* (httpx.HTTPError, RuntimeError) as errors:
            raise PointquiltError(
                f"The Prefect server at {httpx.URL(url).copy_with(userinfo=b'')} does not answer, or refuses: "
                f"{str(errors.exceptions[0]).partition(chr(10))[0].rstrip('.')}. Start it, or unset PREFECT_API_URL."
            ) from None


async def _serve(
    name: str, parameters: dict[str, Any], schedule: Schedule | None, keep_server: Callable[[], None], say: Callable
) -> None:
    runner = Runner(name, query_seconds=_SECONDS_BETWEEN_POLLS, prefetch_seconds=0, limit=1)
    logging.getLogger("prefect.runner").setLevel(logging.WARNING)
    # It prints a traceback whenever a server restarts, and then carries on.
    logging.getLogger("prefect.FlowRunCancellingObserver").setLevel(logging.ERROR)
    deployment = await runner.aadd_flow(
        cluster_cloud,
        name,
        schedules=[schedule] if schedule else [],
        parameters=parameters,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    # What a killed process left overdue has the settings of that time.
    await _skip_backlog(deployment, keep=0)
    page = get_current_settings().ui_url or str(get_current_settings().api.url).removesuffix("/api")
    say(f"Serving pointquilt/{name} at {page}/deployments/deployment/{deployment}\nStop it with Ctrl-C.")
    local_server.on_stop(runner.handle_sigterm)

    async def tend() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_POLLS)
            await asyncio.to_thread(keep_server)
            with suppress(httpx.HTTPError):  # The runner decides when a server is gone for good.
                await _skip_backlog(deployment, keep=1)

    tending = asyncio.create_task(tend())
    try:
        await runner.start()
    finally:
        tending.cancel()


async def _skip_backlog(deployment: UUID, keep: int) -> None:
    """One overdue run sees every file that the others would.

    Prefect's own limit on a deployment would do, but the slot of a killed run stays taken for minutes.
    """
    async with get_client() as client:
        due = await client.get_scheduled_flow_runs_for_deployments([deployment], scheduled_before=datetime.now(UTC))
        overdue = sorted((run for run in due if run.auto_scheduled), key=lambda run: str(run.expected_start_time))
        for run in overdue[keep:]:
            await client.set_flow_run_state(run.id, Cancelled(name="Skipped", message="Another run does its work."))
