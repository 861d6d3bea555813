"""What a run found and how far to trust it, in plain words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clusterlib.report.colours import STABLE
from clusterlib.report.listing import Table
from clusterlib.report.wording import percent
from clusterlib.units import counted

_MOST_NOISE, _MUCH_NOISE = 0.5, 0.25
# Of the clustered points.
_FUSED_SHARE = 0.5
_GOOD_SHARE, _POOR_SHARE = 0.8, 0.5
_LEVELS = ("good", "review", "poor")

# A level, the words that follow the number of clusters in a headline, and a sentence.
_Finding = tuple[str, str, str]


def judge(summary: Mapping[str, Any], table: Table) -> dict[str, Any]:
    """The `level` and `headline` of the gravest finding, and all `findings`."""
    taking_part, clusters = summary["points"] - summary["excluded_points"], summary["clusters"]
    if taking_part == 0:
        finding = "Every point was excluded. Check the selection of classes and dimensions."
        return {"level": "poor", "headline": "Nothing was clustered", "findings": [finding]}
    if clusters == 0:
        finding = f"Of {counted(taking_part, 'point')} that took part, none is in a cluster. {_remedy(summary)}"
        return {"level": "poor", "headline": "No clusters were found", "findings": [finding]}
    findings = [_noise(summary, taking_part), *_fusion(summary, table, taking_part), _stability(summary, table)]
    findings += _reference(summary["metrics"])
    level, words, _ = max(findings, key=_gravity)
    headline = f"{counted(clusters, 'cluster')} found, {words}"
    return {"level": level, "headline": headline, "findings": [sentence for _, _, sentence in findings]}


def _gravity(finding: _Finding) -> tuple[int, bool]:
    return _LEVELS.index(finding[0]), bool(finding[1])


def _remedy(summary: Mapping[str, Any]) -> str:
    if summary["parameters"]["algorithm"] == "dbscan":
        return "A larger eps, a smaller min-samples or wider limits on size would take in more."
    return "Wider limits on size or on outliers would take in more."


def _noise(summary: Mapping[str, Any], taking_part: int) -> _Finding:
    noise = summary["noise_points"]
    sentence = f"The clusters hold {percent(taking_part - noise, taking_part)} of the {counted(taking_part, 'point')}"
    sentence += f" that took part{', and the rest is noise' * bool(noise)}."
    if excluded := summary["excluded_points"]:
        sentence += f" Another {excluded:,} {'was' if excluded == 1 else 'were'} excluded beforehand."
    if noise <= _MUCH_NOISE * taking_part:
        return "good", "", sentence
    most = noise > _MOST_NOISE * taking_part
    words = f"but {'most' if most else 'many'} points are noise"
    return "poor" if most else "review", words, f"{sentence} {_remedy(summary)}"


def _fusion(summary: Mapping[str, Any], table: Table, taking_part: int) -> list[_Finding]:
    """Where the number of clusters was asked for, uneven sizes are no warning sign."""
    sizes, parameters = table["points"], summary["parameters"]
    # Of two or three clusters one holds over half quite naturally.
    if parameters.get("k") or sizes.max() <= max(_FUSED_SHARE, min(2 / len(sizes), 0.9)) * sizes.sum():
        return []
    sentence = (
        f"Cluster {table['cluster_id'][sizes.argmax()]} alone holds {percent(sizes.max(), taking_part)} of the points, "
        "so it may be several objects joined"
    )
    if "Z" in parameters["dims"]:
        sentence += ", as happens when they stand on the ground or a floor that took part"
    words = "but one may join several objects" if len(sizes) > 1 else "which may join several objects"
    return [("review", words, f"{sentence}.")]


def _stability(summary: Mapping[str, Any], table: Table) -> _Finding:
    sizes, values = table["points"], table["stability"]
    if np.isnan(values).all():
        return "review", "not tested for stability", "Stability was not measured, so judge the clusters by eye."
    stable = values >= STABLE
    share, count = sizes[stable].sum() / sizes.sum(), int(stable.sum())
    resamples = counted(len(summary["stability"]["resamples"]), "trial")
    test = f"when the data is changed slightly and clustered anew ({resamples})"
    if stable.all():
        subject = "The cluster comes" if count == 1 else "Every cluster comes"
        return "good", "and it is stable" if count == 1 else "all of them stable", f"{subject} back {test}."
    sentence = f"No cluster comes back reliably {test}."
    if count:
        sentence = (
            f"{count:,} of the {len(sizes):,} clusters, with {percent(share)} of the clustered points, "
            f"{'comes' if count == 1 else 'come'} back {test}. Review the other {len(sizes) - count:,}, "
            "starting from the least stable in the table."
        )
    if share >= _GOOD_SHARE:
        return "good", "most of them stable" if 2 * count > len(sizes) else "with most points in stable ones", sentence
    if share >= _POOR_SHARE:
        return "review", "some of which need review", sentence
    return "poor", "but most points are in unstable ones" if len(sizes) > 1 else "but it is unstable", sentence


def _reference(metrics: Mapping[str, Any]) -> list[_Finding]:
    """Told but not judged: a reference of classes has no objects that clusters should match."""
    if not metrics.get("reference_objects") or metrics.get("ari") is None:
        return []
    sentence = (
        f"Clusters match {metrics['matched_objects']:,} of the {counted(metrics['reference_objects'], 'label')} "
        f"in the reference. The agreement over all points is {metrics['ari']:.2f}, where 1 is perfect."
    )
    return [("good", "", sentence)]
