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


def class_code(name: str) -> int | None:
    """In any letter case, and with hyphens or underscores for spaces."""
    return _CODES.get(re.sub(r"[\s_-]+", " ", name.strip().casefold()))
