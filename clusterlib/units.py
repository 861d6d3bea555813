"""Lengths and sizes as users type them."""

import re
from typing import NamedTuple


class Unit(NamedTuple):
    name: str
    metres: float


METRE = Unit("metre", 1.0)
FOOT = Unit("foot", 0.3048)
US_FOOT = Unit("US survey foot", 1200 / 3937)
_SPELLINGS = {
    METRE: ("m", "metre", "metres", "meter", "meters"),
    Unit("centimetre", 0.01): ("cm",),
    Unit("millimetre", 0.001): ("mm",),
    Unit("kilometre", 1000.0): ("km",),
    FOOT: ("ft", "foot", "feet", "ift", "intl ft"),
    US_FOOT: ("usft", "us-ft", "ftus", "sft", "us ft", "ft us", "us feet", "us survey ft", "us survey feet"),
    Unit("inch", 0.0254): ("in",),
}
_LENGTH = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z-]*)", re.IGNORECASE)


def parse_unit(text: str) -> Unit:
    for unit, spellings in _SPELLINGS.items():
        if text.casefold() in (*spellings, unit.name.casefold()):
            return unit
    raise ValueError(f"{text!r} is not a unit; use one of {', '.join(names[0] for names in _SPELLINGS.values())}")


def parse_length(length: float | str) -> tuple[float, Unit | None]:
    if not isinstance(length, str):
        return length, None
    match = _LENGTH.fullmatch(length.strip())
    if not match:
        raise ValueError(f"{length!r} is not a length; write it as 0.5, 0.5m or 2ft, with a decimal point")
    return float(match[1]), parse_unit(match[2]) if match[2] else None


def length_in(unit: Unit, length: float | str) -> float:
    """`length` as a number of `unit`. A bare number is in that unit already."""
    number, own_unit = parse_length(length)
    return number if own_unit is None else number * (own_unit.metres / unit.metres)


def format_bytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
