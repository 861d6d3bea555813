"""A file seen in another CRS, so that files in different ones form one cloud. Its labelled copy is not moved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.crs import Georeference, transformer
from clusterlib.io.source import Batch, LabelledPart, OutputForm, Part, Source, Span
from clusterlib.io.store import key_of
from clusterlib.names import COORDINATES
from clusterlib.units import METRE


@dataclass(frozen=True, kw_only=True)
class Reprojected(Source):
    original: Source
    projection: tuple[str, str]
    z_factor: float

    @classmethod
    def of(cls, source: Source, target: Georeference) -> Reprojected:
        own = source.georeference
        assert own.crs and target.crs and target.unit
        z_factor = (own.vertical_unit or own.unit or METRE).metres / (target.vertical_unit or target.unit).metres
        return cls(
            path=source.path,
            fingerprint=key_of(source.fingerprint, own.crs, target.crs, z_factor),
            points=source.points,
            dimensions=source.dimensions,
            georeference=target,
            notes=source.notes,
            original=source,
            projection=(own.crs, target.crs),
            z_factor=z_factor,
        )

    @property
    def standard_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.original.standard_columns

    def spelling(self, name: str) -> str | None:
        return self.original.spelling(name)

    def check_unchanged(self) -> None:
        self.original.check_unchanged()

    def verify(self, span: Span) -> None:
        self.original.verify(span)

    def spans(self) -> list[Span]:
        return self.original.spans()

    def first_points(self) -> np.ndarray:
        return self._moved(self.original.first_points())

    def read(self, span: Span, columns: Sequence[str], reader: str) -> Iterator[Part]:
        axes = [name for name in COORDINATES if name in self.dimensions]
        names = list(dict.fromkeys([*axes, *columns]))
        for batch, memo in self.original.read(span, names, reader):
            values = batch.values(range(len(names)))
            own = np.zeros((2, 3))
            own[:, : len(axes)] = [end.reduce(values[: len(axes)], axis=1) for end in (np.fmin, np.fmax)]
            values[:2] = self._moved(values[:2])
            values[2 : len(axes)] *= self.z_factor
            moved = Batch.of(values).select([names.index(name) for name in columns])
            yield Part(moved, memo | {"own_bounds": own.tolist() if np.isfinite(own).all() else None})

    def _moved(self, xy: np.ndarray) -> np.ndarray:
        moved = np.array(transformer(*self.projection).transform(*xy))
        if (lost := np.isfinite(xy).all(axis=0) & ~np.isfinite(moved).all(axis=0)).any():
            x, y = xy[:, lost.argmax()]
            raise InputError(
                f"{self.path}: its point at {x:.3f}, {y:.3f} has no place in {self.georeference.name}. "
                "Check the file's CRS, or give --reproject one that covers it."
            )
        return np.where(np.isfinite(moved), moved, np.nan)

    def output_suffix(self, memos: Sequence[dict[str, Any]]) -> str:
        return self.original.output_suffix(memos)

    def write_fragment(self, span: Span, parts: Iterator[LabelledPart], fragment: Path, form: OutputForm) -> Any:
        corners: list[list[float]] = []

        def noted() -> Iterator[LabelledPart]:
            for part in parts:
                corners.extend(part.memo["own_bounds"] or ())
                yield part

        return {"detail": self.original.write_fragment(span, noted(), fragment, form), "corners": corners}

    def assemble(
        self, fragments: Sequence[tuple[Path, Any]], bounds: np.ndarray, target: Path, form: OutputForm
    ) -> None:
        corners = np.array([corner for _, written in fragments for corner in written["corners"]] or [[0.0] * 3])
        own_bounds = np.array([corners.min(axis=0), corners.max(axis=0)])
        self.original.assemble([(path, written["detail"]) for path, written in fragments], own_bounds, target, form)
