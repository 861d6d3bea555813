"""Schedules as users type them."""

import asyncio
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from prefect.schedules import Cron, Interval, Schedule
from prefect.server.schemas import schedules as calendars
from tzlocal import get_localzone_name

from clusterlib.errors import InputError

_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_LONGEST_INTERVAL = timedelta(days=366)
# The server needs some seconds to notice a new deployment.
_BEFORE_THE_FIRST_RUN = timedelta(seconds=15)
_LONGEST_CRON = 1000


def parse_schedule(cron: str | None, interval: str | None, timezone: str | None) -> Schedule | None:
    if cron is not None:
        return _cron(cron, _zone(timezone))
    if interval is not None:
        return Interval(_duration(interval), datetime.now(UTC) + _BEFORE_THE_FIRST_RUN, _zone(timezone))
    if timezone is not None:
        raise InputError("timezone means nothing without a schedule. Add --cron or --interval.")
    return None


def next_times(schedule: Schedule, count: int) -> list[datetime]:
    """As the server will work them out, in the schedule's time zone."""
    calendar: calendars.CronSchedule | calendars.IntervalSchedule
    if schedule.interval:
        anchor: object = schedule.anchor_date
        calendar = calendars.IntervalSchedule.model_validate(
            {"interval": schedule.interval, "anchor_date": anchor, "timezone": schedule.timezone}
        )
    else:
        calendar = calendars.CronSchedule(cron=str(schedule.cron), timezone=schedule.timezone)
    return [time.astimezone(ZoneInfo(str(schedule.timezone))) for time in asyncio.run(calendar.get_dates(count))]


def _cron(text: str, zone: str) -> Schedule:
    try:
        if len(text) <= _LONGEST_CRON and next_times(schedule := Cron(" ".join(text.split()), timezone=zone), 1):
            return schedule
    except ValueError:
        pass
    raise InputError(
        f"cron cannot be {text[:80]!r}: it names no time that will come. Give minute, hour, day, month and weekday in "
        'quotes, such as "30 2 * * 1-5".'
    )


def _duration(text: str) -> timedelta:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(s|m|min|h|d|)", text.strip())
    seconds = float(match[1]) * _SECONDS[match[2]] if match else 0
    if not 1 <= seconds <= _LONGEST_INTERVAL.total_seconds():
        raise InputError(f"interval cannot be {text[:80]!r}. Give from 1 s to 366 days, such as 90, 10m, 6h or 1d.")
    return timedelta(seconds=seconds)


def _zone(name: str | None) -> str:
    try:
        return ZoneInfo((get_localzone_name() or "UTC") if name is None else name).key
    except ZoneInfoNotFoundError, ValueError, OSError:
        wrong = "This machine's time zone is unknown" if name is None else f"timezone cannot be {name[:80]!r}"
        raise InputError(f"{wrong}. Give --timezone a name such as Europe/Oslo or UTC.") from None
