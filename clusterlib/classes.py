"""The standard classes of LAS."""

import re

_NAMES = {
    0: "never classified",
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
    10: "rail",
    11: "road surface",
    13: "wire guard",
    14: "wire conductor",
    15: "transmission tower",
    16: "wire connector",
    17: "bridge deck",
    18: "high noise",
    19: "overhead structure",
    20: "ignored ground",
    21: "snow",
    22: "temporal exclusion",
}
_CODES = {name: code for code, name in _NAMES.items()}


def class_name(code: int) -> str:
    return _NAMES.get(code, f"class {code}")


def parse_class(text: str) -> int:
    """A number, or a standard name in any letter case. Raises a `ValueError` with the cause and the remedy."""
    code = _CODES.get(re.sub(r"[\s_-]+", " ", text.strip().casefold()), whole_number(text.strip()))
    if code is None or not 0 <= code <= 255:
        raise ValueError(f"{text[:40]!r} is no class; give a number from 0 to 255, or one of: {', '.join(_CODES)}")
    return code


def whole_number(text: str) -> int | None:
    """As a spreadsheet may show it: 6, 6.0 or 6,00. But not 6,000, which may be six thousand."""
    match = re.fullmatch(r"'?([-+]?[0-9]{1,15})(?:[.,](?!000$)0*)?", text)
    return int(match[1]) if match else None
