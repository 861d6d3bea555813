"""A CSV of classes for clusters, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clusterlib.classes import parse_class, whole_number
from clusterlib.errors import InputError
from clusterlib.io.source import reading
from clusterlib.io.tables import FINGERPRINT
from clusterlib.names import plain

LARGEST_LIST_BYTES = 2**31
_DELIMITERS = ",;\t|"
_HEADER_LINES = 50
_ALIASES = {"id": "clusterid", "cluster": "clusterid", "classification": "class", "label": "class"}
_PLACE = ("representativex", "representativey", "representativez")
_RUN = plain(FINGERPRINT)
_TEMPLATE_NAME = re.compile(r"label-template-(\d{11})")


class ClassList(NamedTuple):
    """The rows that have a class. What a row does not state is NaN."""

    lines: np.ndarray
    ids: np.ndarray
    classes: np.ndarray
    fingerprints: np.ndarray
    sizes: np.ndarray
    places: np.ndarray  # (3, n): the representative points


def read_class_list(path: Path) -> ClassList:
    with reading(path), path.open("rb") as binary:
        if binary.seek(0, io.SEEK_END) > LARGEST_LIST_BYTES:
            raise InputError(f"{path}: it is over 2 GiB, which is the limit. Keep only the template's columns.")
        binary.seek(0)
        file = io.TextIOWrapper(binary, "utf-8-sig", errors="replace", newline="")
        rows = np.fromiter(_rows(path, file), np.dtype((float, 8))).T
    return ClassList(*rows[:3].astype(np.int64), *rows[3:5], rows[5:])  # type: ignore[call-arg]


def _header(path: Path, file: io.TextIOWrapper) -> tuple[int, str, list[str]]:
    """Its line, its delimiter and its plain names."""
    for number in range(1, _HEADER_LINES + 1):
        line = file.readline(2**16)
        for delimiter in _DELIMITERS:
            names = [plain(name.strip().strip('"#').replace("-", "").strip()) for name in line.split(delimiter)]
            names = [name if _ALIASES.get(name) in names else _ALIASES.get(name, name) for name in names]
            if {"clusterid", "class"} <= set(names):
                if twice := [name for name in ("clusterid", "class") if names.count(name) > 1]:
                    raise InputError(f"{path}: row {number} has two columns for the {twice[0]}. Remove one.")
                return number, delimiter, names
    raise InputError(
        f"{path}: it has no header with the columns cluster_id and class. Add one, and save the file as UTF-8 CSV."
    )


def _rows(path: Path, file: io.TextIOWrapper) -> Iterator[tuple[float, ...]]:
    number, delimiter, names = _header(path, file)
    # A row of only an ID and a class belongs to the run that the rows above it name, or else the file's name.
    named = _TEMPLATE_NAME.search(path.name)
    above = named[1] if named else ""
    try:
        for fields in csv.reader(file, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True):
            number += 1
            if any(map(str.strip, fields[len(names) :])):
                raise ValueError(f"it has {len(fields)} fields, and the header {len(names)}; put quotes around text")
            row = dict(zip(names, map(str.strip, fields), strict=False))
            above = row.get(_RUN) or above
            if not any(map(row.get, _PLACE)):
                row[_RUN] = above
            if not row.get("class") or row.get("clusterid", "").startswith("#"):
                continue
            if (cluster := whole_number(row.get("clusterid", ""))) is None:
                raise ValueError(f"{row.get('clusterid', '')[:40]!r} is no cluster_id; write it in digits only")
            places = (_number(row.get(name, "")) for name in _PLACE)
            counts = (_count(row.get(name, "")) for name in (_RUN, "points"))
            yield number, cluster, parse_class(row["class"]), *counts, *places
    except csv.Error as error:
        raise InputError(f"{path}: row {number + 1:,}: {error}. Close each quote in its own field.") from None
    except ValueError as error:
        raise InputError(f"{path}: row {number:,}: {error}.") from None


def _count(text: str) -> float:
    """With or without marks between thousands. Here and in `_number`, a misread value can only fail to match."""
    return _number(re.sub(r"\D", "", re.sub(r"[.,]00?$", "", text)))


def _number(text: str) -> float:
    """The last point or comma is the decimal mark."""
    try:
        return float(re.sub(r"[\s']|[.,](?=.*[.,])", "", text).replace(",", "."))
    except ValueError:
        return np.nan
