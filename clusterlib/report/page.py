"""The report as one HTML file that needs nothing else."""

import datetime
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterlib.report import charts, facts
from clusterlib.report.colours import STABLE
from clusterlib.report.listing import Table
from clusterlib.report.views import Views
from clusterlib.report.wording import percent, shortened
from clusterlib.units import counted

if TYPE_CHECKING:
    from jinja2 import Template

LARGEST_PAGE_BYTES = 15_000_000
_MOST_FILES, _MOST_WARNINGS = 200, 30
_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("common.js", "axes.js", "top-view.js", "scene.js", "table.js", "main.js")


def render(
    summary: Mapping[str, Any],
    method: str,
    length_unit: str | None,
    table: Table,
    views: Views,
    further_charts: Sequence[charts.Chart],
) -> bytes:
    """`summary` is as the client may see it. `length_unit` is that of the clustering's distances, if they have one."""
    has = {name: not np.isnan(table[name]).all() for name in ("stability", "silhouette")}
    figures = [charts.sizes(table, views.dominant)] if summary["clusters"] else []
    figures += [draw(table) for draw in (charts.stability, charts.silhouette) if has[draw.__name__]]
    figures += further_charts
    files = [(shortened(file["input"], 120), f"{file['points']:,}") for file in summary["files"][:_MOST_FILES]]
    others = len(summary["files"]) - 1
    stable = int(np.count_nonzero(table["stability"] >= STABLE)) if has["stability"] else None
    clusters = facts.cluster_rows(table, views.window, summary["unit"], views.dominant)
    context = {
        "summary": summary,
        "title": summary["parameters"].get("title")
        or files[0][0] + f" and {counted(others, 'more file')}" * bool(others),
        "method": shortened(method),
        "crs": shortened(summary["crs"] or "", 120),
        "date": f"{datetime.date.today():%d %B %Y}".lstrip("0"),
        "figures": facts.headline_figures(summary, stable),
        "warnings": list(map(shortened, summary["warnings"][:_MOST_WARNINGS])),
        "views": views,
        "shown": percent(int(views.sample.in_overview.sum()), views.drawn),
        "listed": len(clusters["columns"][0]["values"]),
        "charts": figures,
        "scores": facts.scores(summary),
        "settings": facts.settings(summary["parameters"], length_unit),
        "timings": facts.timings(summary["timings"]),
        "files": files,
        "data": {"view": views.for_page(), "clusters": clusters, "charts": figures},
    }
    # The library and the pictures are too large to pass through the template engine quickly.
    head, tail = _template().render(context).encode().split(b"<!-- scripts -->")
    scripts = b"".join(b"<script>" + path.read_bytes() + b"</script>\n" for path in _script_files())
    room = LARGEST_PAGE_BYTES - len(head) - len(tail) - len(scripts) - 1000
    pictures = "".join(f'<template class="picture" data-url="{url}"></template>' for url in views.top_views(room))
    return b"".join([head, pictures.encode(), scripts, tail])


def _script_files() -> list[Path]:
    # Found without importing plotly, which would take longer than all else here.
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    return [Path(plotly.origin).parent / "package_data" / "plotly.min.js", *(_ASSETS / name for name in _SCRIPTS)]


@cache
def _template() -> "Template":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_ASSETS), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["counted"] = counted
    return environment.get_template("page.html")
