"""Copies of labelled files with a new Classification."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from clusterlib.io.las import LasSource
from clusterlib.io.las_records import LasSpan, read_records
from clusterlib.io.las_writer import LabelledCopy
from clusterlib.io.source import LabelledPart, OutputForm, Source, Span
from clusterlib.io.tabular import TypedSource
from clusterlib.names import ADDED_FIELDS, CLASSIFICATION, CLUSTER_ID

NO_CLASS = -1
HIGHEST_CLASS = 255


def highest_class(source: Source) -> int:
    return 31 if isinstance(source, LasSource) and source.layout.point_format < 6 else HIGHEST_CLASS


def classified_form(source: Source) -> OutputForm:
    fields: list[tuple[str, Any]] = [(name, "<i4" if name == CLUSTER_ID else "<f4") for name in ADDED_FIELDS]
    fields = [field for field in fields if source.spelling(field[0])]
    if not isinstance(source, LasSource):
        fields.insert(0, (CLASSIFICATION, _class_type(source)))
    return OutputForm(source.path.suffix, np.dtype(fields))


def write_classified(source: Source, span: Span, classes: np.ndarray, fragment: Path) -> Any:
    """As `Source.write_fragment`. `classes` has a class or `NO_CLASS` for each cluster ID, and then two more."""
    form = classified_form(source)
    if not isinstance(source, LasSource):
        return source.write_fragment(span, _classified_parts(source, span, classes, form.added), fragment, form)
    assert isinstance(span, LasSpan)
    records = np.concatenate(list(read_records(source.path, source.layout, source.laszip, span)))
    added, kind = (
        records[:, -form.added.itemsize :].view(form.added)[:, 0],
        laspy.PointFormat(source.layout.point_format),
    )
    points, new = (
        laspy.PackedPointRecord(records[:, : kind.size].view(kind.dtype())[:, 0], kind),
        classes[added[CLUSTER_ID]],
    )
    points["classification"] = np.where(new == NO_CLASS, np.asarray(points["classification"]), new).astype(np.uint8)
    return LabelledCopy(source.layout, source.extras, form).write_points([records], added, fragment)


def _class_type(source: Source) -> np.dtype:
    """One that holds the file's own values too."""
    if not source.spelling(CLASSIFICATION):
        return np.dtype(np.uint8)
    if isinstance(source, TypedSource):
        return np.promote_types(source.schema.field(source.position(CLASSIFICATION)).type.to_pandas_dtype(), np.uint8)
    return np.dtype(np.float64)


def _classified_parts(source: Source, span: Span, classes: np.ndarray, dtype: np.dtype) -> Iterator[LabelledPart]:
    names = [name for name in dtype.names or () if source.spelling(name)]
    for batch, memo in source.read(span, [source.spelling(name) or name for name in names], "laspy"):
        added = np.zeros(batch.raw.shape[1], dtype)
        for name, values in zip(names, batch.values(range(len(names))), strict=True):
            added[name] = values if dtype[name].kind == "f" else np.nan_to_num(values)
        new = classes[added[CLUSTER_ID]]
        added[CLASSIFICATION][new != NO_CLASS] = new[new != NO_CLASS]
        yield LabelledPart(added, memo)
