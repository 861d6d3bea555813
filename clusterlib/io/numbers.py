"""The dimensions of a file that hold numbers."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from clusterlib.errors import InputError
from clusterlib.io.source import Source, Span

Values = dict[str, np.ndarray]


def read_values(source: Source, span: Span, names: Sequence[str]) -> Iterator[Values]:
    """The span's parts, as float64 under the names that were asked for."""
    for part in source.read(span, [source.spelling(name) or name for name in names], "laspy") if names else ():
        yield dict(zip(names, part.batch.values(range(len(names))), strict=True))


def on_numbers[Result](
    source: Source, span: Span, names: Sequence[str], work: Callable[[Iterator[Values]], Result]
) -> tuple[Result, list[str]]:
    """`work` on the span's parts, and the names that it had to do without, because their columns hold words."""
    try:
        return work(read_values(source, span, names)), []
    except InputError:
        source.check_unchanged()
    numbers = [name for name in names if _holds_numbers(source, span, name)]
    return work(read_values(source, span, numbers)), [name for name in names if name not in numbers]


def _holds_numbers(source: Source, span: Span, name: str) -> bool:
    try:
        return all(read_values(source, span, [name]))
    except InputError:
        return False
