"""Everything that can be checked from the settings and the files' headers, before any long work."""

from collections.abc import Sequence
from pathlib import Path

from clusterlib.errors import InputError
from clusterlib.io import storage
from clusterlib.io.discover import find_files, output_stems
from clusterlib.io.formats import open_source
from clusterlib.io.pdal_reader import pdal_installed
from clusterlib.io.source import Source
from clusterlib.limits import MOST_TILES
from clusterlib.names import ADDED_FIELDS, CLUSTER_ID
from clusterlib.prepare.columns import choose_columns
from clusterlib.prepare.frame import choose_frame
from clusterlib.settings import Settings

_MOST_PROBLEMS_SHOWN = 10


class Survey:
    """The input files in cloud order, and how they will be read."""

    def __init__(self, sources: Sequence[Source], settings: Settings) -> None:
        sources, self.frame, self.notes = choose_frame(sources, settings)
        self.sources = sources
        self.stems = output_stems([source.path for source in sources])
        self.points = sum(span.count for source in sources for span in source.spans())  # estimated for text
        if settings.dims == ["auto"]:
            settings = self._with_selected_dims(settings)
        self.settings = settings
        self.columns = choose_columns(sources, self.frame, settings)
        self.columns.weights(settings.weights)
        self.reader = _choose_reader(settings)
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

    def opened(path: Path) -> Source | str:
        try:
            return open_source(path)
        except InputError as error:
            return str(error)

    paths = find_files(inputs, output)
    found = storage.each(paths[-1], opened, paths)
    return [each for each in found if isinstance(each, Source)], [each for each in found if isinstance(each, str)]


def open_survey(inputs: Sequence[str], output: Path, settings: Settings) -> Survey:
    sources, problems = open_sources(inputs, settings, output)
    if problems:
        unseen = len(problems) - _MOST_PROBLEMS_SHOWN
        more = [f"{unseen} more files have problems; `pointquilt info` lists them."] * (unseen > 0)
        raise InputError("\n".join(problems[:_MOST_PROBLEMS_SHOWN] + more))
    survey = Survey(sources, settings)
    if survey.points == 0:
        where = sources[0].path if len(sources) == 1 else f"{sources[0].path} and the other inputs"
        raise InputError(f"{where}: there are no points to cluster. Give a file that has some.")
    return survey


def _choose_reader(settings: Settings) -> str:
    if settings.reader == "pdal" and not pdal_installed():
        raise InputError(
            "reader is pdal, but PDAL is not installed. Install python-pdal from conda-forge, or use auto."
        )
    return "pdal" if settings.reader != "laspy" and pdal_installed() else "laspy"
