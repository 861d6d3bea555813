"""The top view and the 3D view of a run."""

import base64
import zlib
from functools import cached_property
from typing import Any

import numpy as np

from clusterlib.report import colours, pictures
from clusterlib.report.listing import Table
from clusterlib.report.sketch import Plan, Sketch
from clusterlib.report.wording import plot_text, shortened, symbol

MOST_OUTLINES = 5000
_MOST_NAMED = 9
# Between the four shades of the 3D view, from the darkest.
_SHADE_LIMITS = (0.42, 0.62, 0.82)


class Views:
    def __init__(self, plan: Plan, sketch: Sketch, table: Table, has_seams: bool) -> None:
        self.window, self.dominant, self.drawn = plan.window, plan.dominant, sketch.drawn
        self.raster, self._table = sketch.raster(plan.window), table
        # By cluster, so that it compresses well.
        self.sample = sketch.sample.take(np.argsort(sketch.sample.ids, kind="stable"))
        self.outlines = sketch.outlines[: len(sketch.outlines) * (has_seams and len(sketch.outlines) <= MOST_OUTLINES)]

    @cached_property
    def colourings(self) -> list[colours.Colouring]:
        """Those that the run has something to show for."""
        table, sample = self._table, self.sample
        few = table["cluster_id"].max(initial=0) < _MOST_NAMED
        found = [colours.by_cluster(self.dominant, table["cluster_id"].tolist() if few else ())]
        if not np.isnan(table["stability"]).all():
            stability = np.full(table["cluster_id"].max() + 1, np.nan)
            stability[table["cluster_id"]] = table["stability"]
            found.append(colours.by_stability(stability))
        if sample.classes.any():
            found.append(colours.by_class(np.bincount(sample.classes, minlength=256)))
        if self.window.has_relief and sample.in_overview.any():
            low, high = np.quantile(sample.values[2, sample.in_overview], [0.005, 0.998])
            found += [colours.by_height(low, high)] if high > low else []
        return found

    def preview(self, caption: str) -> bytes:
        return pictures.preview(self.raster, colours.by_cluster(self.dominant), caption)

    def top_views(self, most_bytes: int) -> list[str]:
        """One picture for each colouring, as URLs that together keep within a size."""
        raster = self.raster
        while True:
            images = pictures.paint(raster, self.colourings)
            urls = [f"data:image/png;base64,{base64.b64encode(pictures.png(image)).decode()}" for image in images]
            if sum(map(len, urls)) <= most_bytes or raster.keys.size == 1:
                return urls
            raster = raster.halved()

    def for_page(self) -> dict[str, Any]:
        window, sample = self.window, self.sample
        spans = window.high - window.low
        return {
            "names": [shortened(name, 60) for name in window.names],
            "titles": [plot_text(name) for name in window.names],
            "solidTitles": [plot_text(name, in_3d=True) for name in window.names],
            "unit": window.unit and symbol(window.unit),
            "low": window.low.tolist(),
            "high": window.high.tolist(),
            "scales": window.scales.tolist(),
            "pixels": self.raster.keys.size,
            "columns": window.shape[1],
            "wraps": window.wraps,
            "dominant": self.dominant,
            "hues": len(colours.HUES),
            "outlines": self.outlines.reshape(-1, 4).tolist(),
            # As shares of the window, since float32 cannot hold map coordinates.
            "shares": [
                _packed(np.clip((axis - low) / span, -1e30, 1e30).astype("<f4"))
                for axis, low, span in zip(sample.values, window.low, spans, strict=True)
            ],
            "ids": _packed(sample.ids.astype("<i4")),
            "shades": _packed(np.digitize(self.raster.filled.light_at(sample.values), _SHADE_LIMITS).astype(np.uint8)),
            "inOverview": _packed(sample.in_overview),
            "colourings": [self._colouring(colouring) for colouring in self.colourings],
        }

    def _colouring(self, colouring: colours.Colouring) -> dict[str, Any]:
        chosen = colouring.choose(self.sample.marks())
        used = np.bincount(chosen, minlength=len(colouring.colours)) > 0
        legend = [{"words": words, "colours": list(own)} for words, own in colouring.legend if used[list(own)].any()]
        return {"name": colouring.name, "colours": colouring.colours, "legend": legend, "chosen": _packed(chosen)}


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.tobytes(), 1)).decode()
