"""Everything that can be checked from the settings and the files' headers, before any long work."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from clusterlib.errors import InputError
from clusterlib.io import storage
from clusterlib.io.discover import find_files, output_stems
from clusterlib.io.formats import open_source
from clusterlib.io.pdal_reader import pdal_installed
from clusterlib.io.source import Source
from clusterlib.limits import MOST_TILES
from clusterlib.names import ADDED_FIELDS, CLUSTER_ID, DERIVED, plain
from clusterlib.paths import user_path
from clusterlib.pipeline.sidecars import sidecars
from clusterlib.prepare.columns import choose_columns
from clusterlib.prepare.frame import choose_frame
from clusterlib.settings import Settings
from clusterlib.units import counted

_MOST_SHOWN = 10
# PDAL takes as long to open a file as to decode such a small one.
_MANY_FILES, _SMALL_FILE_POINTS = 100, 50_000


class Survey:
    """The input files in cloud order, and how they will be read."""

    def __init__(self, sources: Sequence[Source], settings: Settings) -> None:
        sources, self.frame, self.notes = choose_frame(sources, settings)
        self.sources = sources = _with_empty_files_matched(sources)
        notes = [note for source in sources for note in source.notes]
        self.notes += _first_few(notes, "more files have such notes.")
        self.stems = output_stems([source.path for source in sources])
        self.points = sum(span.count for source in sources for span in source.spans())  # estimated for text
        if settings.dims == ["auto"]:
            settings = self._with_selected_dims(settings)
        self.settings = settings
        if not settings.dims:
            _check_placed(sources)
            if not any(source.spelling("Z") for source in sources) and len(sources[0].dimensions) > 2:
                self.notes.append(
                    f"{sources[0].path.name} has no Z, so heights do not count. If a column holds them, head it Z."
                )
        self.columns = choose_columns(sources, self.frame, settings)
        self.columns.weights(settings.weights)
        if own := [name for name in self.columns.read if plain(name) in map(plain, DERIVED)]:
            self.notes.append(f"{', '.join(own)}: the files have their own values, which are used, not derived anew.")
        self.reader = _choose_reader(settings, len(sources), self.points)
        if relabelled := [source.path.name for source in sources if any(map(source.spelling, ADDED_FIELDS))]:
            others = f" and {len(relabelled) - 1} more" if relabelled[1:] else ""
            self.notes.append(f"{relabelled[0]}{others}: the labels of an earlier run ({CLUSTER_ID}) are replaced.")
        if self.points > MOST_TILES * settings.tile_points:
            raise InputError(f"tile-points {settings.tile_points} would make over {MOST_TILES:,} tiles. Raise it.")

    def _with_selected_dims(self, settings: Settings) -> Settings:
        from clusterlib.pipeline.attributes import rank_attributes

        found = rank_attributes(self.sources, settings, list(filter(None, [settings.reference])))
        self.notes += found["warnings"]
        # Attributes come in any units.
        return settings.model_copy(update={"dims": found["selected"], "standardise": settings.metric != "mahalanobis"})


def open_sources(
    inputs: Sequence[str], settings: Settings, output: Path | None = None
) -> tuple[list[Source], list[str]]:
    """The files that open, and the problem of each that does not."""

    def opened(path: Path) -> Source | InputError:
        try:
            return open_source(path)
        except InputError as error:
            return error

    paths = find_files(inputs, output)
    found = dict(zip(paths, storage.each(paths[-1], opened, paths), strict=True))
    passed = sidecars(found, set(map(user_path, inputs)), settings.dims)
    for path in passed:
        del found[path]
    sources = [each for each in found.values() if isinstance(each, Source)]
    if passed and sources:
        names = ", ".join(path.name for path in passed[:_MOST_SHOWN]) + ", ..." * (len(passed) > _MOST_SHOWN)
        note = f"Passed over {counted(len(passed), 'file')} without a readable table of points: {names}."
        sources[0] = replace(sources[0], notes=(note, *sources[0].notes))
    return sources, [str(each) for each in found.values() if isinstance(each, InputError)]


def open_survey(inputs: Sequence[str], output: Path, settings: Settings) -> Survey:
    sources, problems = open_sources(inputs, settings, output)
    if problems:
        raise InputError("\n".join(_first_few(problems, "more files have problems; `pointquilt info` lists them.")))
    if all(source.points == 0 for source in sources):
        where = sources[0].path if len(sources) == 1 else f"{sources[0].path} and the other inputs"
        raise InputError(f"{where}: there are no points to cluster. Give a file that has some.")
    return Survey(sources, settings)


def _first_few(lines: list[str], rest: str) -> list[str]:
    return lines[:_MOST_SHOWN] + [f"{len(lines) - _MOST_SHOWN:,} {rest}"] * (len(lines) > _MOST_SHOWN)


def _with_empty_files_matched(sources: list[Source]) -> list[Source]:
    """A file without points has whatever dimensions are asked of the others."""
    full = next((source for source in sources if source.points != 0), sources[0])
    return [replace(source, dimensions=full.dimensions) if source.points == 0 else source for source in sources]


def _check_placed(sources: Sequence[Source]) -> None:
    for source in sources:
        if source.points != 0 and not (source.spelling("X") and source.spelling("Y")):
            found = ", ".join(source.dimensions)[:300] or "text"
            raise InputError(
                f"{source.path}: it has no dimensions X and Y, only {found}. "
                "Name the dimensions to cluster with --dims, or head the coordinates' columns X, Y and Z."
            )


def _choose_reader(settings: Settings, files: int, points: int) -> str:
    if settings.reader == "pdal" and not pdal_installed():
        raise InputError(
            "reader is pdal, but PDAL is not installed. Install python-pdal from conda-forge, or use auto."
        )
    if settings.reader == "auto" and files >= _MANY_FILES and points < files * _SMALL_FILE_POINTS:
        return "laspy"
    return "pdal" if settings.reader != "laspy" and pdal_installed() else "laspy"
