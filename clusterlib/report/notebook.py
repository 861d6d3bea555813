"""Clustered points as a figure that a notebook shows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clusterlib.report.colours import by_cluster
from clusterlib.report.raster import Marks
from clusterlib.report.sketch import OVERVIEW_POINTS
from clusterlib.report.wording import plot_text

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def plot_points(
    points: np.ndarray, ids: np.ndarray, names: Sequence[str] = ("X", "Y", "Z"), scales: Sequence[float] | None = None
) -> "Figure":
    """Points of shape (2 or 3, n) in the report's colours, thinned to what a browser turns smoothly.

    `scales` are the lengths of one step along each axis, where those differ as they do for degrees.
    """
    from plotly.graph_objects import Figure

    shown = np.flatnonzero(np.isfinite(points).all(axis=0))
    if len(shown) > OVERVIEW_POINTS:
        shown = np.sort(np.random.default_rng(0).choice(shown, OVERVIEW_POINTS, replace=False))
    points, ids, colouring = points[:, shown], ids[shown], by_cluster()
    steps = np.ones(len(points)) if scales is None else np.array(scales[: len(points)])
    chosen, axes, in_3d = colouring.choose(Marks(ids, ids, ids)), "xyz"[: len(points)], len(points) == 3
    # WebGL has float32 only, so the axes start near the points.
    lows, spans = (points.min(axis=1), np.ptp(points, axis=1)) if len(shown) else np.zeros((2, len(points)))
    powers = 10 ** np.ceil(np.log10(np.where(spans > 0, spans, 1)))
    origins = np.where(np.abs(lows) > 100 * powers, np.floor(lows / powers) * powers, 0)
    traces = []
    for number in np.unique(chosen):
        own = chosen == number
        trace = dict(zip(axes, points[:, own] - origins[:, None], strict=True))
        marker = {"color": colouring.colours[number], "size": 2 if in_3d else 4}
        trace |= {"customdata": ids[own], "hovertemplate": "ClusterID %{customdata}<extra></extra>"}
        traces.append(trace | {"type": "scatter3d" if in_3d else "scattergl", "mode": "markers", "marker": marker})
    titles = [
        plot_text(name, in_3d) + (f" from {origin:.12g}" if origin else "")
        for name, origin in zip(names, origins, strict=False)
    ]
    layout: dict = {f"{axis}axis": {"title": {"text": title}} for axis, title in zip(axes, titles, strict=True)}
    if in_3d:
        lengths = np.maximum(spans * steps / ((spans * steps).max() or 1), 0.02)
        layout = {"scene": layout | {"aspectratio": dict(zip(axes, 1.6 * lengths, strict=True))}}
    else:
        layout["yaxis"] |= {"scaleanchor": "x", "scaleratio": steps[1] / steps[0]}
    margin = dict.fromkeys("lrtb", 10)
    return Figure(traces, layout | {"template": "plotly_white", "showlegend": False, "height": 600, "margin": margin})
