"""The ways to colour points. The top view, the 3D view, the charts and notebooks share them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clusterlib.classes import class_name
from clusterlib.names import EXCLUDED, NOISE
from clusterlib.report.raster import Marks

# A cluster's mean Jaccard index with its resamples, at Hennig's customary limits.
STABLE, UNSTABLE = 0.75, 0.5
GRADES = (("#d6453d", f"Unstable (below {UNSTABLE})"), ("#f0b23e", "Doubtful"), ("#2f9e8f", f"Stable (from {STABLE})"))

# Consecutive IDs are often neighbours, so consecutive hues differ widely.
HUES = [
    "#3b82d6",
    "#f28e2b",
    "#45ab5a",
    "#e0524f",
    "#9a6fd0",
    "#edc33a",
    "#27b3b8",
    "#e873b0",
    "#93c13d",
    "#b5714a",
    "#5f63d8",
    "#ff9f80",
    "#1f8f78",
    "#c34a8c",
    "#79bdf0",
    "#c9962b",
    "#c59be8",
    "#7dd6a4",
]
_HEIGHTS = ((52, 58, 140), (41, 120, 190), (43, 174, 168), (128, 201, 104), (240, 214, 80), (240, 140, 60))
_HEIGHT_STEPS = 21
_EXCLUDED, _NOISE, _DOMINANT, _UNKNOWN = "#dcdfe3", "#6f7783", "#b9c4cf", "#a59fb0"
# By LAS class.
_CLASSES = {
    0: "#b9bec6",
    1: "#9aa1ab",
    2: "#d2b98f",
    3: "#bfdc84",
    4: "#7dbf5c",
    5: "#3a9450",
    6: "#dd6650",
    7: "#d048c0",
    9: "#4a9be0",
    10: "#7a5a48",
    11: "#6c7480",
    13: "#f5dc60",
    14: "#f2b01e",
    15: "#7b5fd0",
    16: "#e88a2a",
    17: "#58b8c0",
    18: "#f078d0",
}
_MOST_CLASSES = 20


class Colouring(NamedTuple):
    """At most 21 colours, so that each has 12 shades in a PNG's palette."""

    name: str
    colours: Sequence[str]
    legend: list[tuple[str, Sequence[int]]]  # words, and the colours that they stand for
    choose: Callable[[Marks], np.ndarray]


def by_cluster(dominant: int | None = None, named: Sequence[int] = ()) -> Colouring:
    """`named` clusters each get an entry in the legend."""
    count = len(HUES)

    def choose(marks: Marks) -> np.ndarray:
        chosen = (marks.ids % count).astype(np.uint8)
        for number, label in enumerate((NOISE, EXCLUDED, dominant), count):
            chosen[marks.ids == label] = number
        return chosen

    legend: list[tuple[str, Sequence[int]]] = [(f"Cluster {label}", [label % count]) for label in named]
    legend = legend or [("Clusters", range(count))]
    legend += [(f"Largest cluster ({dominant})", [count + 2]), ("Noise", [count]), ("Excluded", [count + 1])]
    return Colouring("Cluster", [*HUES, _NOISE, _EXCLUDED, _DOMINANT], legend, choose)


def cluster_colours(ids: np.ndarray) -> np.ndarray:
    """Red, green and blue, of shape (n, 3). Noise and excluded points are grey."""
    colouring = by_cluster()
    return np.asarray(as_rgb(colouring.colours)[colouring.choose(Marks(ids, ids, ids))])


def cluster_swatches(ids: np.ndarray, dominant: int | None) -> list[str]:
    colouring = by_cluster(dominant)
    return [colouring.colours[number] for number in colouring.choose(Marks(ids, ids, ids))]


def as_rgb(colours: Sequence[str]) -> np.ndarray:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)


def grade(stability: np.ndarray) -> np.ndarray:
    """Positions in `GRADES`, and the next for a stability that is unknown."""
    return np.where(np.isnan(stability), len(GRADES), np.digitize(stability, [UNSTABLE, STABLE])).astype(np.uint8)


def by_stability(stability: np.ndarray) -> Colouring:
    """`stability` has a value for each cluster ID."""
    entries = [*GRADES, (_UNKNOWN, "Not measured"), (_EXCLUDED, "Excluded"), (_NOISE, "Noise")]
    table = np.append(grade(stability), [4, 5]).astype(np.uint8)  # Negative IDs count from the end.
    legend: list[tuple[str, Sequence[int]]] = [(entries[number][1], [number]) for number in (2, 1, 0, 3, 5, 4)]
    return Colouring("Stability", [colour for colour, _ in entries], legend, lambda marks: table[marks.ids])


def by_class(counts: np.ndarray) -> Colouring:
    """`counts` says how common each of the 256 classes is."""
    shown = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_CLASSES)]).tolist()
    table = np.full(256, len(shown), np.uint8)
    table[shown] = range(len(shown))
    colours = [_CLASSES.get(code, HUES[code % len(HUES)]) for code in shown]
    words = [*(class_name(code).capitalize() for code in shown), "Other classes"]
    legend: list[tuple[str, Sequence[int]]] = [(name, [number]) for number, name in enumerate(words)]
    return Colouring("Class", [*colours, _UNKNOWN], legend, lambda marks: table[marks.classes])


def by_height(low: float, high: float) -> Colouring:
    places = np.linspace(0, len(_HEIGHTS) - 1, _HEIGHT_STEPS)
    steps = np.transpose([np.interp(places, range(len(_HEIGHTS)), channel) for channel in np.transpose(_HEIGHTS)])

    def choose(marks: Marks) -> np.ndarray:
        return np.clip((marks.heights - low) * (_HEIGHT_STEPS / (high - low)), 0, _HEIGHT_STEPS - 1).astype(np.uint8)

    digits = int(np.clip(2 - np.floor(np.log10(high - low)), 0, 9))
    legend: list[tuple[str, Sequence[int]]] = [
        (f"Z from {low:,.{digits}f} to {high:,.{digits}f}", range(_HEIGHT_STEPS))
    ]
    return Colouring("Height", [f"#{bytes(step.astype(np.uint8)).hex()}" for step in steps], legend, choose)
