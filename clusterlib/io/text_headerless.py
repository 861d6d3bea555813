"""Text without a header, whose first columns of numbers are X, Y and Z unless something speaks against it."""

import re
from collections.abc import Sequence
from itertools import pairwise

# Fewer rows than this may follow a pattern by chance.
PATTERN_ROWS = 10


def doubt_about(rows: Sequence[Sequence[str]], numeric: Sequence[int], delimiter: str) -> str | None:
    """The cause and the remedy. `numeric` are the positions of the columns of numbers."""
    columns = [[row[column] for row in rows] for column in numeric[:8]]
    if len(columns) > 2 and all(map(_is_measured, columns[1:3])) and _are_point_numbers(columns[0], len(columns)):
        return "its first column may be X or a point number. Add a first line such as Point,Y,X,Z or X,Y,Z,Code"
    if len(columns) > 3 and all(map(_is_measured, columns[1:4])) and _is_scan_number(columns[0]):
        return "its first column may be X or the number of a scan. Add a first line such as Scan,X,Y,Z"
    if delimiter == "," and len(columns) > 3 and _are_split_decimals(columns):
        return "its commas may be decimal marks as well as delimiters. Save it with semicolons between the fields"
    if numeric and not all(any(row[at] for row in rows) for at in range(numeric[0], numeric[:3][-1])):
        return "its first columns of numbers have an empty one between them. Add a first line that names X, Y and Z"
    return None


def _is_scan_number(texts: Sequence[str]) -> bool:
    return len(texts) >= PATTERN_ROWS and all(text.isdecimal() for text in texts)


def _are_point_numbers(texts: Sequence[str], columns: int) -> bool:
    """Surveyors shoot a point twice or call one 12a, and NumPy saves a row's number as 1.000."""
    whole = [text for text in texts if text.isdecimal()]
    if columns == 3 and len(whole) < len(texts):
        return False
    if columns > 3 and 2 * len(set(whole)) > len(texts) and not _is_measured(texts):
        return True
    counted = [float(text) for text in texts if re.fullmatch(r"\d+(?:\.\d*)?(?:[eE][-+]?\d+)?", text)]
    return len(counted) >= PATTERN_ROWS and all(b - a == 1 for a, b in pairwise(counted))


def _is_measured(texts: Sequence[str]) -> bool:
    return len(set(texts)) > 1 and any(re.search("[.,]", text) for text in texts)


def _are_split_decimals(columns: Sequence[Sequence[str]]) -> bool:
    """Only the digits after a decimal mark start with a needless zero."""
    padded = [any(re.fullmatch(r"0\d+", text) for text in texts) for texts in columns]
    return any(padded[1::2]) and not any(padded[::2]) and not any("." in text for texts in columns for text in texts)
