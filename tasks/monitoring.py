"""The artifacts on a run's page in the Prefect UI. No run fails for want of one."""

import base64
import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import artifacts
from prefect.context import SettingsContext, get_settings_context

from clusterlib.io import storage
from clusterlib.io.largest import largest_clusters
from clusterlib.pipeline.run import Run
from clusterlib.tasks.progress import announce

_LARGEST = 20
_COLUMNS = ("cluster_id", "points", "centroid_x", "centroid_y", "centroid_z", "height", "stability", "silhouette")
_MOST_WARNINGS = 20
# The picture goes into the server's database, once for every run.
_PREVIEW_PIXELS = (1200, 1200)


def link_dashboard(url: str) -> None:
    with _optional("The link to the Dask dashboard"):
        artifacts.create_link_artifact(
            url,
            "Dask dashboard",
            key="dask-dashboard",
            description=f"[Open it]({url}) while the run goes on",
        )


def show_results(run: Run, summary: dict[str, Any]) -> None:
    """Call it once the results are published, while the output folder is still claimed."""
    with _optional("The results"):
        artifacts.create_markdown_artifact(_overview(run, summary), key="summary", description="Summary")
        if run.settings.labels_only:
            return
        artifacts.create_table_artifact(_scores(summary), key="scores", description="Scores")
        if rows := largest_clusters(run.output.path, _LARGEST, _COLUMNS):
            # Seven decimals are a centimetre in degrees.
            decimals = dict.fromkeys(("centroid_x", "centroid_y"), 7 if summary["measured_in"] else 3)
            table = [{name: _rounded(value, decimals.get(name, 3)) for name, value in row.items()} for row in rows]
            artifacts.create_table_artifact(table, key="largest-clusters", description="Largest clusters")
        if storage.file_size(picture := run.output.path / "preview.png"):
            artifacts.create_image_artifact(_data_url(storage.read_bytes(picture)), "preview", "Preview")


def as_text(words: object) -> str:
    """Markdown that shows these words as they are, on one line."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(words).splitlines()))


@contextmanager
def _optional(what: str) -> Iterator[None]:
    # Prefect's temporary_settings would read every source of settings again, which takes longer than a small stage.
    context = get_settings_context()
    client = context.settings.client.model_copy(update={"max_retries": 2})
    try:
        with SettingsContext(profile=context.profile, settings=context.settings.model_copy(update={"client": client})):
            yield
    except Exception as error:
        announce(f"{what} could not be shown in the Prefect UI: {error!r}", logging.WARNING)


def _overview(run: Run, summary: dict[str, Any]) -> str:
    counts = {name: summary[name] for name in ("clusters", "points", "noise_points", "excluded_points", "tiles")}
    facts = {name.replace("_", " ").capitalize(): f"{count:,}" for name, count in counts.items()} | {
        "Files": f"{len(summary['files']):,}",
        "Method": run.method.description,
        "CRS": summary["crs"] or "none",
        "Unit": summary["unit"],
        "Time": f"{summary['timings']['total']:,.1f} s",
        "Results": run.output.path,
    }
    lines = ["| Run | |", "|---|---|", *(f"| {name} | {as_text(value)} |" for name, value in facts.items()), ""]
    if verdict := summary.get("verdict"):
        lines = [f"**{as_text(verdict['headline'])}**", "", *lines, *(f"- {as_text(f)}" for f in verdict["findings"])]
    lines += [f"- **Warning:** {as_text(warning)}" for warning in summary["warnings"][:_MOST_WARNINGS]]
    if summary["warnings"][_MOST_WARNINGS:]:
        lines.append("- More warnings are in `summary.json`.")
    return "\n".join(lines)


def _scores(summary: dict[str, Any]) -> list[dict[str, Any]]:
    figures = summary["metrics"] | summary["stability"]
    return [
        {"score": name, "value": _rounded(value), "note": figures.get(f"{name}_reason", "")}
        for name, value in figures.items()
        if value is None or isinstance(value, int | float) or name.endswith("_interval")
    ]


def _rounded(value: Any, decimals: int = 3) -> Any:
    if isinstance(value, list | tuple):
        return " to ".join(str(_rounded(end)) for end in value)
    return round(value, decimals) if isinstance(value, float) else value


def _data_url(png: bytes) -> str:
    from PIL import Image

    picture, packed = Image.open(io.BytesIO(png)).convert("RGB"), io.BytesIO()
    picture.thumbnail(_PREVIEW_PIXELS)
    picture.save(packed, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(packed.getvalue()).decode()}"
