"""What each command does with its parsed options."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from clusterlib.config import read_config
from clusterlib.errors import InputError
from clusterlib.paths import is_url, user_path
from clusterlib.registry import ALGORITHMS, foreign_settings
from clusterlib.settings import Settings, check_settings
from clusterlib.units import counted, format_bytes

_OPTIONAL_FILES = {
    "clusters.csv": "one row a cluster, with its shape and stability (also as Parquet)",
    "clusters.gpkg": "footprints and centres, for a GIS",
    "model.json": "the fitted model, for --model",
    "dendrogram.csv": "every merge",
    "report.html": "the report: open it in a browser",
}
_CONTRADICTIONS = (
    ({"scheduler"}, {"workers", "cluster", "cluster_options", "min_workers", "max_workers"}),
    ({"workers"}, {"min_workers", "max_workers"}),
    ({"k"}, {"eps"}),
)


def run(options: dict[str, Any]) -> None:
    summary, output = _launch(options, tuning=False)
    _show_results(summary, output)


def tune(options: dict[str, Any]) -> None:
    findings, output = _launch(options, tuning=True)
    name = next(iter(findings["sweep"][0]))
    columns = {name: "g", "clusters": ",", "noise_share": ".1%", "largest_share": ".1%", "silhouette": ".2f"}
    columns |= {"stability": ".2f", "merit": ".2f"}
    print(*(f"{column.replace('_', ' '):>13}" for column in columns))
    for trial in findings["sweep"]:
        cells = ("-" if trial[column] is None else format(trial[column], form) for column, form in columns.items())
        print(*(f"{cell:>13}" for cell in cells))
    if findings["recommended"]:
        print(f"Recommended: --{name} {findings['recommended'][name]:g}")
    print(f"{findings['reason']}\nThe curves are in {output / 'tune.png'} and {output / 'tune.json'}.")


def _launch(options: dict[str, Any], tuning: bool) -> tuple[dict[str, Any], Path]:
    inputs, output, settings = resolve(options)
    if output is None:
        raise InputError("No output folder is given. Name one with -o.")
    from clusterlib.flows.launch import launch

    return launch(inputs, output, settings, tuning), user_path(output) if is_url(output) else Path(output)


def attributes(options: dict[str, Any]) -> None:
    from clusterlib.pipeline.attributes import rank_attributes
    from clusterlib.pipeline.survey import open_sources

    as_json = options.pop("json", False)
    inputs, _, settings = resolve(options)
    sources, problems = open_sources(inputs, settings)
    if problems:
        raise InputError("\n".join(problems))
    found = rank_attributes(sources, settings, list(filter(None, [settings.reference])))
    if as_json:
        print(json.dumps(found, indent=2))
        return
    width = max(len("Attribute"), *(len(entry["name"]) for entry in found["ranking"]))
    print(f"{'Attribute':<{width}}  Entropy with those above (1 is no structure)")
    for entry in found["ranking"]:
        entropy = "-" if entry["entropy"] is None else f"{entry['entropy']:.3f}"
        print(f"{entry['name']:<{width}}  {entropy}{'  selected' * entry['selected']}")
    for reason in dict.fromkeys(found["skipped"].values()):
        print(f"Skipped ({reason}): {', '.join(name for name, own in found['skipped'].items() if own == reason)}")
    for warning in found["warnings"]:
        print(f"Warning: {warning}")
    print(f"Selected: --dims {shlex.quote(','.join(found['selected']))} --standardise")


def info(options: dict[str, Any]) -> None:
    from clusterlib.pipeline.info import describe

    as_json = options.pop("json", False)
    inputs, _, settings = resolve(options)
    facts = describe(inputs, settings)
    if as_json:
        print(json.dumps(facts, indent=2))
    elif facts["files"]:
        _show_facts(facts)
    if facts["problems"]:
        raise InputError("\n".join(facts["problems"]))


def demo(options: dict[str, Any]) -> None:
    from clusterlib.demo import workspace
    from clusterlib.flows.launch import launch

    if is_url(options["output"]):
        raise InputError("The demo writes to a folder on a disk. Give one with -o.")
    output, points = Path(options.pop("output")), options.pop("points")
    settings = check_settings(workspace.SETTINGS | options)
    print(f"Generating a survey of about {counted(points, 'point')}", file=sys.stderr)
    survey = workspace.prepare(output, points, settings.seed)
    summary = launch([str(survey)], str(output), settings)
    _show_results(summary, output)
    found, objects = summary["metrics"].get("matched_objects", 0), summary["metrics"].get("reference_objects", 0)
    print(f"{found} of the survey's {counted(objects, 'true object')} (ObjectID) match a cluster at an IoU of 0.5.")


def resolve(options: dict[str, Any]) -> tuple[list[str], str | None, Settings]:
    config = options.pop("config", None)
    values = {} if config is None else read_config(config)
    configured_cluster, values = values.get("cluster"), values | options
    inputs, output = values.pop("inputs", []), values.pop("output", None)
    # The command line wins, also over a key that contradicts it.
    for one, other in _CONTRADICTIONS:
        for given, contradicted in ((one, other), (other, one)):
            if options.keys() & given:
                values = {name: value for name, value in values.items() if name in options or name not in contradicted}
    if "classes" in options and "exclude_classes" not in options:
        values.pop("exclude_classes", None)
    if "cluster" in options and options["cluster"] != configured_cluster and "cluster_options" not in options:
        values.pop("cluster_options", None)
    if options.get("algorithm") in ALGORITHMS:
        for name in foreign_settings(options["algorithm"]) - options.keys():
            values.pop(name, None)
    return inputs, output, check_settings(values)


def _show_results(summary: dict[str, Any], output: Path) -> None:
    print(f"{counted(summary['clusters'], 'cluster')} in {counted(summary['points'], 'point')}. The results:")
    listed = {
        "points": f"{counted(len(summary['files']), 'file')} with ClusterID",
        "summary.json": "counts, scores and settings",
    }
    listed |= {name: content for name, content in _OPTIONAL_FILES.items() if (output / name).exists()}
    for name, content in listed.items():
        print(f"  {output / name!s:<{len(str(output)) + 15}} {content}")
    if verdict := summary.get("verdict"):
        print(verdict["headline"])


def _show_facts(facts: dict[str, Any]) -> None:
    lines = {"Files": f"{len(facts['files']):,}", "Points": f"{facts['points']:,}"}
    if bounds := facts["bounds"]:
        lines |= {name: f"{low:.10g} to {high:.10g}" for name, low, high in zip("XYZ", *bounds.values(), strict=True)}
    if facts["unit"]:
        lines |= {"CRS": facts["crs"] or "none", "Unit": facts["unit"] + ("" if facts["crs"] else " (assumed)")}
    lines["Dimensions"] = ", ".join(facts["dimensions"])
    memory = format_bytes(facts["memory_per_worker_bytes"])
    lines["Plan"] = f"{counted(facts['planned_tiles'], 'tile')} or a few more, and about {memory} for each worker"
    for name, value in [*lines.items(), *(("Warning", warning) for warning in facts["warnings"])]:
        print(f"{name + ':':<12}{value}")
