"""The report of a run. It goes to people outside, so it names files but no folder, bucket or scheduler."""

import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from clusterlib.paths import is_url
from clusterlib.pipeline.run import Run
from clusterlib.report import REPORT, charts
from clusterlib.report.listing import Table
from clusterlib.report.page import render
from clusterlib.report.views import Views
from clusterlib.report.wording import symbol
from clusterlib.settings.machinery import MachinerySettings


def write_report(
    run: Run, summary: Mapping[str, Any], table: Table, views: Views, projected: Mapping[str, np.ndarray]
) -> str:
    unit = symbol(summary["unit"]) if run.settings.has_lengths and views.window.unit else None
    further = []
    if run.eps and len(run.method.k_distances):
        further.append(charts.k_distances(run.method.k_distances, run.eps, unit))
    if run.model and (run.model.get("leaves") or 0) > 1:
        merges = np.loadtxt(run.staging / run.model["dendrogram"], delimiter=",", skiprows=1, usecols=range(3), ndmin=2)
        further.append(charts.dendrogram(merges, run.eps, run.settings.k))
    for name in ("lda", "tsne"):
        if len(projected.get(name, ())):
            further.append(charts.projection(name, projected[name], projected[f"{name}_ids"], views.dominant))
    page = render(_for_client(run, summary), run.method.description, unit, table, views, further)
    (run.staging / REPORT).write_bytes(page)
    return REPORT


def _for_client(run: Run, summary: Mapping[str, Any]) -> dict[str, Any]:
    parameters = {
        name: value for name, value in summary["parameters"].items() if name not in MachinerySettings.model_fields
    }
    places = {name: value for name, value in parameters.items() if name != "title" and _is_place(value)}
    parameters |= {name: PurePath(place).name for name, place in places.items()}
    for name in ("neighbours", "normal_weight"):  # Most runs have no use for them.
        if name not in run.settings.model_dump(exclude_defaults=True):
            del parameters[name]
    # Their options may name files.
    parameters["filters"] = [stage.get("type") for stage in run.settings.filters]
    paths = [*(file["input"] for file in summary["files"]), *places.values(), str(run.output.store)]
    folders = sorted({path.removesuffix(PurePath(path).name) for path in paths} - {"", "/"}, key=len, reverse=True)
    warnings = list(summary["warnings"])
    for folder in folders:
        warnings = [warning.replace(folder, "") for warning in warnings]
    files = [file | {"input": PurePath(file["input"]).name} for file in summary["files"]]
    return {**summary, "parameters": parameters, "warnings": warnings, "files": files}


def _is_place(value: Any) -> bool:
    return isinstance(value, str) and (is_url(value) or os.path.exists(os.path.expanduser(value)))  # noqa: PTH110, PTH111
