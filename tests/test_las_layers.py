"""Labels added to LAZ chunks without decoding them."""

import laspy
import numpy as np
import pytest

from clusterlib.io import las as las_source
from clusterlib.io.formats import open_source
from clusterlib.io.source import LabelledPart, OutputForm
from tests.support import assert_lossless, blobs, make_las

ADDED = np.dtype([("ClusterID", "<i4")])


def labelled_copy(path, target, labels):
    source, form = open_source(path), OutputForm(".laz", ADDED)
    (span,) = source.spans()
    (part,) = source.read(span, ["X", "Y", "Z"], "laspy")
    fragment = target.with_suffix(".fragment")
    detail = source.write_fragment(span, iter([LabelledPart(labels.view(ADDED), part.memo)]), fragment, form)
    source.assemble([(fragment, detail)], source.bounds, target, form)
    return target.read_bytes()


@pytest.mark.parametrize(
    ("point_format", "count", "channels", "constant", "extended"),
    [
        (6, 50_001, [0], False, True),
        (7, 1, [0], False, True),
        (8, 700, [2], True, True),
        (9, 700, [3], False, True),
        (10, 700, [1], False, True),
        (6, 700, [0, 1, 3], False, False),
    ],
)
def test_it_equals_coding_everything_again(point_format, count, channels, constant, extended, tmp_path, monkeypatch):
    random, path = np.random.default_rng(0), tmp_path / "a.laz"
    extras = [laspy.ExtraBytesParams("Range", "f4")] * (point_format % 2)
    las = make_las(blobs(count=count), point_format, extras=extras, scanner_channel=random.choice(channels, count))
    for name in {"intensity", "red", "nir", "gps_time", "Range"} & set(las.point_format.dimension_names):
        las[name] = random.integers(0, 999, count)
    las.write(path)
    labels = random.integers(-2, -1 if constant else 70_000, count, dtype=np.int32)

    used, write_extended = [], las_source.write_extended
    monkeypatch.setattr(las_source, "write_extended", lambda *given: used.append(1) or write_extended(*given))
    quick = labelled_copy(path, tmp_path / "quick.laz", labels)
    assert bool(used) == extended
    monkeypatch.setattr(las_source, "can_extend", lambda *_: False)
    assert quick == labelled_copy(path, tmp_path / "slow.laz", labels)
    assert_lossless(path, tmp_path / "quick.laz")
    np.testing.assert_array_equal(laspy.read(tmp_path / "quick.laz").ClusterID, labels)
