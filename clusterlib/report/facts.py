"""The report's tables: of clusters, scores, settings and timings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clusterlib.classes import class_name
from clusterlib.report.charts import numbers
from clusterlib.report.colours import GRADES, cluster_swatches, grade
from clusterlib.report.listing import Table, choose_rows
from clusterlib.report.window import Window
from clusterlib.report.wording import number, percent, shortened, symbol

# The heading of each column that is shown, and its unit, with {} for that of lengths.
_COLUMNS = {
    "points": ("Points", ""),
    "stability": ("Stability", ""),
    "height": ("Height", "{}"),
    "footprint_area": ("Area", "{}²"),
    "dominant_class": ("Class", ""),
    "silhouette": ("Silhouette", ""),
    "height_above_ground": ("Above ground", "{}"),
    "box_length": ("Length", "{}"),
    "box_width": ("Width", "{}"),
    "hull_volume": ("Hull volume", "{}³"),
    "planarity": ("Planarity", ""),
    "linearity": ("Linearity", ""),
    "dip": ("Dip", "°"),
    "reference": ("Reference", ""),
    "purity": ("Purity", ""),
    "centroid_x": ("Centre X", ""),
    "centroid_y": ("Centre Y", ""),
    "centroid_z": ("Centre Z", ""),
}
_SCORES = {
    "mean_ari": ("Agreement with resamples", "Adjusted Rand index: 1 is the same clusters, 0 is chance"),
    "silhouette": ("Silhouette", "From -1 to 1. Higher is better, for round objects"),
    "davies_bouldin": ("Davies-Bouldin index", "Spread against distance apart. Lower is better"),
    "homogeneity": ("Homogeneity", "Mean distance of points from their cluster's centre"),
    "separation": ("Separation", "Mean distance between the clusters' centres"),
    "ari": ("Agreement with the reference", "Adjusted Rand index"),
    "nmi": ("Information shared with the reference", "Normalised: 1 is all, 0 is none"),
    "instance_f1": ("Objects matched (F1)", "Clusters against reference objects that they overlap by half"),
}
# Settings that start so mean nothing unless another is set.
_SWITCHES = {"ground_": "ground", "filter_": "filters", "resample_": "stability"}
_SWITCHES |= dict.fromkeys(("outlier_neighbours", "outlier_deviations", "outlier_radius"), "outliers")


def cluster_rows(table: Table, window: Window, unit: str, dominant: int | None) -> dict[str, Any]:
    """The listed clusters. Each column has values to sort by, and their text."""
    largest, least_stable = choose_rows(table)
    rows = np.union1d(largest, least_stable)
    ids = table["cluster_id"][rows]
    columns = [{"name": "cluster_id", "heading": "ID", "values": ids.tolist(), "texts": list(map(str, ids))}]
    columns[0]["swatches"] = cluster_swatches(ids, dominant)
    for name, (heading, own_unit) in _COLUMNS.items():
        values = numbers(table[name][rows]) if name in table else []
        if any(value is not None for value in values) and (name != "dominant_class" or any(values)):
            texts = ["" if value is None else _cell(name, value, window) for value in values]
            heading += f" ({own_unit.format(symbol(unit))})" * bool(own_unit)
            columns.append({"name": name, "heading": heading, "values": values, "texts": texts})
            if name == "stability":
                columns[-1]["swatches"] = [GRADES[n][0] if n < len(GRADES) else "" for n in grade(table[name][rows])]
    lists = {"Largest": largest, "Least stable": least_stable}
    ends = [f"{end}_{axis}" for end in ("min", "max") for axis in "xy"] if window.unit else []
    return {
        "columns": columns,
        "bounds": [numbers(table[name][rows]) for name in ends],
        "lists": [
            {"name": name, "rows": np.searchsorted(rows, own).tolist()} for name, own in lists.items() if len(own)
        ],
    }


def _cell(name: str, value: float, window: Window) -> str:
    if name == "dominant_class":
        return class_name(int(value)).capitalize()
    if name in ("points", "reference"):
        return f"{value:,.0f}" if name == "points" else f"{value:.0f}"
    if name.startswith("centroid"):
        in_degrees = window.unit and name != "centroid_z" and window.scales[1] > 1000
        return f"{value:.{7 if in_degrees else 2}f}" if 1e-3 < window.lengths[0] < 1e12 else f"{value:.6g}"
    if _COLUMNS[name][1] and not 0 < value < 0.01 and value < 1e12:
        return f"{value:,.{2 if value < 1000 else 0}f}"
    return f"{value:.2g}" if _COLUMNS[name][1] else f"{value:z.2f}"


def headline_figures(summary: Mapping[str, Any], stable: int | None) -> list[tuple[str, str]]:
    taking_part = summary["points"] - summary["excluded_points"]
    figures = [(f"{summary['points']:,}", "Points"), (f"{summary['clusters']:,}", "Clusters")]
    figures += [] if stable is None else [(f"{stable:,}", "Stable clusters")]
    figures.append((percent(summary["noise_points"], taking_part), "Noise, of the points that took part"))
    if summary["excluded_points"]:
        figures.append((percent(summary["excluded_points"], summary["points"]), "Excluded"))
    return figures


def scores(summary: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each one's name, value and meaning, or why it has no value."""
    figures, rows = summary["metrics"] | summary["stability"], []
    for name, (words, meaning) in _SCORES.items():
        if figures.get(name) is not None:
            rows.append((words, number(figures[name]) if abs(figures[name]) > 1 else f"{figures[name]:.3g}", meaning))
        elif name in figures:
            rows.append((words, "none", shortened(figures.get(f"{name}_reason", ""))))
    return rows


def settings(parameters: Mapping[str, Any], length_unit: str | None) -> list[tuple[str, str]]:
    """Those that are set, under the names of their options."""
    rows = []
    for name, value in parameters.items():
        if name == "title" or value is None or value is False or value in ([], {}):
            continue
        if any(name.startswith(start) and not parameters.get(switch) for start, switch in _SWITCHES.items()):
            continue
        if isinstance(value, dict):
            value = [f"{key} = {own}" for key, own in value.items()]
        text = ", ".join(map(str, value)) if isinstance(value, list) else "yes" if value is True else str(value)
        if name == "eps":
            text = f"{value:.6g} {length_unit or ''}".strip()
        rows.append((name.replace("_", "-"), shortened(text)))
    return rows


def timings(seconds: Mapping[str, float]) -> list[tuple[str, str, float]]:
    """Each stage's name, time, and percentage of the longest."""
    stages = {name: value for name, value in seconds.items() if name != "total"}
    longest = max(stages.values(), default=0) or 1
    rows = [(name.capitalize(), f"{value:,.2f} s", round(100 * value / longest, 1)) for name, value in stages.items()]
    return [*rows, ("Total", f"{seconds['total']:,.2f} s", 0)]
