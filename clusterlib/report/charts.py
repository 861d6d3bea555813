"""Plotly figures as plain data. Their size does not grow with the cloud or with the number of clusters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clusterlib.report.colours import GRADES, STABLE, cluster_swatches, grade
from clusterlib.report.listing import Table

Chart = dict[str, Any]

_BLUE = "#3b76b8"
# Up to this many, each cluster has a bar of its own.
_FEW_CLUSTERS = 24
_BRANCHES = 40


def sizes(table: Table, dominant: int | None) -> Chart:
    points = table["points"]
    if len(points) <= _FEW_CLUSTERS:
        colours = cluster_swatches(table["cluster_id"], dominant)
        return _each_cluster("Cluster sizes", "The points in each cluster.", table, "points", colours)
    edges = np.array([step * 10**power for power in range(16) for step in (1, 2, 5)])
    counts = np.bincount(np.searchsorted(edges, points, "right") - 1)
    used = range(int(np.flatnonzero(counts)[0]), len(counts))
    bars = {"type": "bar", "x": [number + 0.5 for number in used], "y": counts[used].tolist()}
    bars["hovertext"] = [f"{counts[n]:,} of {edges[n]:,} to {edges[n + 1] - 1:,} points" for n in used]
    ticks = [n for n in range(used.start, used.stop + 1) if n % 3 == 0 or len(used) < 8]
    axis = {"tickvals": ticks, "ticktext": [_brief(edges[tick]) for tick in ticks]}
    traces = [bars | {"hoverinfo": "text", "marker": {"color": _BLUE}}]
    note = f"Half of the clusters have {int(np.ceil(np.median(points))):,} points or fewer."
    return _chart("Cluster sizes", note, traces, "Points in the cluster", "Clusters", axis, _count_axis(counts))


def stability(table: Table) -> Chart:
    note = f"How well each cluster comes back in resamples of the data. From {STABLE} it counts as stable."
    return _scores("Stability", note, table, "stability", 0, [colour for colour, _ in GRADES])


def silhouette(table: Table) -> Chart:
    note = "Near 1, a cluster is round and well apart. Walls, wires and ground score low even when they are right."
    return _scores("Silhouette", note, table, "silhouette", -1, [_BLUE] * len(GRADES))


def k_distances(curve: Sequence[float], eps: float, unit: str | None) -> Chart:
    line = {"x": np.linspace(0, 100, len(curve)).round(1).tolist(), "y": list(curve), "line": {"color": _BLUE}}
    cut = {"x": [0, 100], "y": [eps, eps], "line": {"color": GRADES[0][0], "dash": "dash", "width": 1.5}}
    note = f"How far points reach for enough neighbours. eps ({eps:g}, dashed) was set just above the knee."
    traces = [trace | {"mode": "lines", "hoverinfo": "y"} for trace in (line, cut)]
    title = f"Distance ({unit})" if unit else "Distance"
    return _chart("k-distance curve", note, traces, "Share of the points (%)", title, {}, {"range": [0, 2.5 * eps]})


def dendrogram(merges: np.ndarray, cut: float | None, clusters: int | None) -> Chart:
    """The last of SciPy's `merges`, cut at a distance or into a number of clusters."""
    leaves, shown = len(merges) + 1, min(len(merges), _BRANCHES - 1)
    xs: list[float | None] = []
    ys: list[float | None] = []
    tips: list[int] = []

    def place(node: int) -> tuple[float, float]:
        if node < 2 * leaves - 1 - shown:
            tips.append(node)
            return len(tips), 0
        left, right, height = merges[node - leaves, :3].tolist()
        (x1, y1), (x2, y2) = place(int(left)), place(int(right))
        xs.extend([x1, x1, x2, x2, None])
        ys.extend([y1, height, height, y2, None])
        return (x1 + x2) / 2, height

    place(2 * leaves - 2)
    traces = [{"x": xs, "y": ys, "line": {"color": _BLUE, "width": 1.5}}]
    if clusters and 1 < clusters < leaves:
        cut = float(merges[leaves - clusters - 1 : leaves - clusters + 1, 2].mean())
    if cut is not None:
        line = {"color": GRADES[0][0], "dash": "dash", "width": 1.5}
        traces.append({"x": [0, len(tips) + 1], "y": [cut, cut], "line": line})
    note = f"The last {shown:,} of {len(merges):,} merges.{' The dashed line is the cut.' * (cut is not None)}"
    traces = [trace | {"mode": "lines", "hoverinfo": "y"} for trace in traces]
    return _chart("Dendrogram", note, traces, "", "Distance", {"visible": False})


def projection(name: str, values: np.ndarray, ids: np.ndarray, dominant: int | None) -> Chart:
    title, note = {
        "lda": ("LDA", "A sample of the points, seen from the direction that parts the clusters best."),
        "tsne": ("t-SNE", "A sample of the points, laid out so that neighbours stay together."),
    }[name]
    # Two clusters have one discriminant, and are then spread out at random.
    second = values[1] if len(values) > 1 else np.random.default_rng(0).random(len(ids))
    dots = {"mode": "markers", "x": numbers(values[0]), "y": numbers(second), "customdata": ids.tolist()}
    dots |= {"marker": {"color": cluster_swatches(ids, dominant), "size": 4}}
    dots["hovertemplate"] = "Cluster %{customdata}<extra></extra>"
    axes = ({"showgrid": True}, {"visible": len(values) > 1})
    return _chart(f"{title} projection", note, [dots], f"{title} 1", f"{title} 2", *axes)


def numbers(values: np.ndarray) -> list[float | None]:
    """For JSON, which has no NaN."""
    return [value if np.isfinite(value) else None for value in values.tolist()]


def _scores(title: str, note: str, table: Table, column: str, lowest: float, colours: Sequence[str]) -> Chart:
    values = table[column]
    if len(values) <= _FEW_CLUSTERS:
        chart = _each_cluster(title, note, table, column, [colours[n] for n in grade(np.nan_to_num(values))])
        chart["layout"]["yaxis"]["range"] = [lowest * bool((values < 0).any()), 1.02]
        return chart
    edges = np.linspace(lowest, 1, 21).round(2)
    counts, middles = (
        np.histogram(np.clip(values[~np.isnan(values)], lowest, 1), edges)[0],
        edges[1:] / 2 + edges[:-1] / 2,
    )
    bars = {"type": "bar", "x": middles.tolist(), "y": counts.tolist(), "hovertemplate": "%{y:,}<extra></extra>"}
    bars |= {"marker": {"color": [colours[number] for number in grade(middles)]}}
    return _chart(title, note, [bars], title, "Clusters", {"range": [lowest, 1]}, _count_axis(counts, log=False))


def _each_cluster(title: str, note: str, table: Table, column: str, colours: list[str]) -> Chart:
    bars = {"type": "bar", "x": table["cluster_id"].tolist(), "y": numbers(table[column]), "marker": {"color": colours}}
    bars |= {"hovertemplate": "Cluster %{x}: %{y:,.3~f}<extra></extra>"}
    return _chart(title, note, [bars], "Cluster", column.capitalize(), {"type": "category"})


def _count_axis(counts: np.ndarray, log: bool = True) -> dict[str, Any]:
    if log and counts.max() > 200:
        return {"type": "log", "dtick": 1, "range": [-0.3, float(np.log10(counts.max())) + 0.15], "tickformat": ","}
    return {"tickformat": ","} | ({"dtick": 1} if counts.max() < 8 else {})


def _brief(count: int) -> str:
    return next(
        (f"{count // size}{letter}" for size, letter in ((10**6, "M"), (1000, "k")) if count >= size), f"{count}"
    )


def _chart(title: str, note: str, traces: Sequence[Mapping[str, Any]], x: str, y: str, *axes: dict[str, Any]) -> Chart:
    further = (*axes, {}, {})
    layout = {"xaxis": {"title": {"text": x}} | further[0], "yaxis": {"title": {"text": y}} | further[1]}
    return {"title": title, "note": note, "data": traces, "layout": layout}
