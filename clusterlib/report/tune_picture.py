"""The picture of a sweep."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np

_BLUE, _ORANGE, _GREEN, _GREY = "#2b6cb0", "#dd6b20", "#2f855a", "#718096"


def draw_sweep(findings: dict[str, Any], name: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullLocator

    def series(key: str) -> np.ndarray:
        return np.array([trial[key] for trial in findings["sweep"]], float)

    values, chosen = series(name), (findings["recommended"] or {}).get(name)
    label = f"eps ({findings['unit']})" if name == "eps" and findings["unit"] else name
    panels = {
        "Shares of the points": {"noise_share": ("noise", _ORANGE), "largest_share": ("largest cluster", _BLUE)},
        "Scores (higher is better)": {
            "stability": ("stability", _BLUE),
            "silhouette": ("silhouette", _ORANGE),
            "merit": ("merit", _GREEN),
        },
    }
    if name == "eps":
        panels = {
            "Clusters": {"clusters": ("all", _BLUE), "effective_clusters": ("weighted by size", _ORANGE)}
        } | panels
    else:
        del panels["Shares of the points"]["noise_share"]
        panels["Davies-Bouldin (lower is better)"] = {"davies_bouldin": ("Davies-Bouldin", _BLUE)}

    figure = Figure(figsize=(11, 7.5) if name == "eps" else (13, 4.6), layout="constrained")
    grid = list(figure.subplots(*((2, 2) if name == "eps" else (1, 3))).flat)
    source = f"From {findings['excerpt']} ({findings['excerpt_points']:,} points)."
    figure.suptitle(textwrap.fill(f"{findings['reason']} {source}", 135), x=0.01, ha="left", fontsize=11)
    if name == "eps":
        _draw_k_distances(grid.pop(0), findings, label, chosen)
    for axes, (title, lines) in zip(grid, panels.items(), strict=True):
        for key, (legend, colour) in lines.items():
            axes.plot(values, series(key), "o-", color=colour, label=legend, markersize=4)
        if chosen is not None:
            axes.axvline(chosen, color=_GREY, linestyle="--", label="recommended")
        axes.set(title=title, xlabel=label, xscale="log" if name == "eps" else "linear")
        if title == "Clusters":
            axes.set_yscale("symlog", linthresh=1)
            axes.set_ylim(0, 2 * max(series("clusters").max(), 1))
        if title == "Shares of the points":
            axes.set_ylim(0, 1.03)
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.legend(frameon=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.savefig(path, dpi=110)


def _draw_k_distances(axes: Any, findings: dict[str, Any], label: str, chosen: float | None) -> None:
    curve = findings["k_distances"]
    axes.plot(np.linspace(0, 100, len(curve)), curve, color=_BLUE)
    if chosen is not None:
        axes.axhline(chosen, color=_GREY, linestyle="--")
    top = 1.5 * max(curve[-3], chosen or 0)
    axes.set(title="k-distance curve", xlabel="% of the points that are core", ylabel=label, ylim=(0, top or 1))
