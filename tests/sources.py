"""Reading and labelling a file without a run around it."""

import numpy as np

from clusterlib.io.formats import open_source
from clusterlib.io.source import LabelledPart, OutputForm
from clusterlib.pipeline.survey import open_survey
from clusterlib.settings import Settings


def survey_of(*inputs, **settings):
    return open_survey(list(map(str, inputs)), inputs[0].parent / "out", Settings(**settings))


def values(path, names=("X", "Y", "Z")):
    source = open_source(path)
    parts = [part for span in source.spans() for part in source.read(span, names, "laspy")]
    return np.hstack([part.batch.values(range(len(names))) for part in parts]).T


def labelled_copy(path, folder):
    """With each point's row as its ClusterID, and a quarter of that as its Height."""
    source, fragments, row = open_source(path), [], 0
    form = OutputForm(source.output_suffix([]), np.dtype([("Height", "f4"), ("ClusterID", "i4")]))
    for span in source.spans():
        parts = []
        for batch, memo in source.read(span, ["X"], "laspy"):
            rows = row + np.arange(batch.raw.shape[1])
            parts.append(LabelledPart(np.rec.fromarrays([rows / 4, rows], form.added), memo))
            row += len(rows)
        fragment = folder / f"fragment-{span.start}"
        fragments.append((fragment, source.write_fragment(span, iter(parts), fragment, form)))
    source.assemble(fragments, np.zeros((2, 3)), copy := folder / f"labelled-{path.stem}{form.suffix}", form)
    return copy
