"""What our flows add to Prefect's: they find `pointquilt ui`, and a scheduled run gives way instead of failing."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from prefect import Flow
from prefect.context import FlowRunContext, TaskRunContext
from prefect.events.worker import EventsWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.states import Cancelled

from clusterlib.errors import BusyError, PointquiltError
from clusterlib.flows.local_server import api_url
from clusterlib.io.arrivals import UnfinishedError
from clusterlib.paths import check_place
from clusterlib.settings import Settings
from clusterlib.settings.machinery import check_no_secret

_last_url: str | None = None


class _WatchedFlow(Flow):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        _refuse_secrets(dict(zip(("inputs", "output", "settings"), arguments, strict=False)) | named)
        with _reporting():
            return super().__call__(*arguments, **named)

    def with_options(self, **options: Any) -> Flow:
        other = super().with_options(**options)
        other.__class__ = _WatchedFlow
        return other


def watched[AnyFlow: Flow](flow: AnyFlow) -> AnyFlow:
    # Prefect's decorator cannot make a subclass.
    flow.__class__ = cast(Any, _WatchedFlow)
    flow.fn = _giving_way(flow.fn)
    for name in ("flow_runs", "task_runs", "engine"):
        logging.getLogger(f"prefect.{name}").addFilter(_without_traceback)
    return flow


def _refuse_secrets(parameters: dict[str, Any]) -> None:
    """Prefect records the parameters before anything validates them."""
    inputs, settings = parameters.get("inputs"), parameters.get("settings")
    given = dict(settings) if isinstance(settings, dict | Settings) else {}
    places = inputs if isinstance(inputs, list | tuple | set) else [inputs]
    for place in (*places, parameters.get("output"), given.get("model"), given.get("start")):
        check_place(str(place))
    check_no_secret([given.get("cluster_options"), given.get("cluster-options")])


def _without_traceback(record: logging.LogRecord) -> bool:
    """The message of an expected failure says it all, in the UI's log as on the command line."""
    if record.exc_info and isinstance(record.exc_info[1], PointquiltError):
        record.exc_info = None
    return True


@contextmanager
def _reporting() -> Iterator[None]:
    """Looked up at each call, as a notebook can outlast the UI. A subflow stays on its parent's server."""
    global _last_url
    url = None if get_current_settings().api.url or FlowRunContext.get() or TaskRunContext.get() else api_url()
    if not url:
        yield
        return
    if _last_url not in (None, url):
        # It carries the stages' states, and would keep sending them to the port of an earlier UI.
        EventsWorker.drain_all(timeout=0)
    _last_url = url
    with temporary_settings({PREFECT_API_URL: url}):
        yield


def _giving_way(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def attempt(*arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except (BusyError, UnfinishedError) as error:
            context = FlowRunContext.get()
            if not (context and context.flow_run and context.flow_run.auto_scheduled):
                raise
            return Cancelled(name="Skipped", message=str(error))

    return attempt
