"""The commands that stay running: `ui` and `serve`."""

import sys
import time
from functools import partial
from typing import Any

from clusterlib.errors import InputError
from clusterlib.flows.commands import resolve

_say = partial(print, flush=True)


def ui(options: dict[str, Any]) -> None:
    from clusterlib.flows import local_server

    _prepare()
    from prefect.settings import get_current_settings

    if port := local_server.running_port():
        if options.get("port") not in (None, 0, port):
            raise InputError(f"The UI is already running at {local_server.address(port)}. Stop it to change its port.")
        _say(f"The UI is already running at {local_server.address(port)}")
        return
    with local_server.hosting(options.get("port")) as port:
        _say(f"The UI is at {local_server.address(port)}")
        if get_current_settings().api.url in (None, "", f"{local_server.address(port)}/api"):
            _say("Your runs on this machine show up in it. Stop it with Ctrl-C.")
        else:
            _say("Warning: PREFECT_API_URL or your Prefect profile names another server, and runs go there instead.")
        while True:
            time.sleep(3600)


def serve(options: dict[str, Any]) -> None:
    timing = [options.pop(key, None) for key in ("cron", "interval", "timezone")]
    given_name = options.pop("name", None)
    inputs, output, settings = resolve(options)
    if output is None:
        raise InputError("No output folder is given. Set output in the config, or name one with -o.")
    _prepare()
    from clusterlib.flows.schedule import next_times, parse_schedule

    parse_schedule(*timing)
    from clusterlib.flows import serve as serving

    name = serving.deployment_name(given_name, output)
    serving.check_servable(inputs, output, settings)

    def schedule() -> Any:
        """Made once the server is up, as an interval counts from then."""
        if made := parse_schedule(*timing):
            times = ", ".join(f"{moment:%a %Y-%m-%d %H:%M:%S}" for moment in next_times(made, 3))
            _say(f"The next runs are on {times} ({made.timezone}).")
        else:
            _say("There is no --cron or --interval, so runs start only from the UI.")
        return made

    parameters = {"inputs": inputs, "output": output, "settings": settings.model_dump(mode="json", exclude_unset=True)}
    serving.serve(name, parameters, schedule, _say)


def _prepare() -> None:
    from clusterlib.flows import local_server

    local_server.prepare_environment()
    local_server.on_stop(lambda *_: sys.exit(0))
