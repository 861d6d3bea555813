"""Distances are true lengths, whatever the files' units."""

import numpy as np
import pyproj
import pytest

from clusterlib import InputError
from tests.support import assert_lossless, blobs, read_xyz, reference, write_las, written_labels

US_FOOT = 1200 / 3937


def two_blobs(gap, axis):
    blob = np.indices((3, 3, 3)).reshape(3, -1).T * 0.05
    return np.vstack([blob, blob + np.eye(3)[axis] * (gap + 0.1)])


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize(
    ("options", "metres", "unit"),
    [
        ({"crs": "EPSG:25832"}, [1, 1, 1], None),
        ({"crs": "EPSG:2263", "point_format": 1}, [US_FOOT] * 3, None),
        ({"crs": "EPSG:2263+5703"}, [US_FOOT, US_FOOT, 1], None),
        ({}, [0.3048] * 3, "ft"),
    ],
)
def test_a_metre_is_a_metre(options, metres, unit, axis, run, tmp_path):
    points = np.vstack([two_blobs(0.6, axis), two_blobs(1.2, axis) + np.array([0, 30, 0])]) / metres
    result = run(write_las(tmp_path / "a.laz", points, **options), eps="1m", unit=unit, tile_points=30)
    np.testing.assert_array_equal(written_labels(result), np.repeat([0, 0, 1, 2], 27))
    assert result.summary["parameters"]["eps"] == pytest.approx(1 / metres[0], rel=1e-12)


@pytest.mark.parametrize(("gap", "clusters"), [(0.9, 1), (1.1, 2), (50, 2)])
@pytest.mark.parametrize(("crs", "scale"), [("EPSG:4326", 1e-8), ("EPSG:3857", 1e-3)])
def test_degrees_and_web_mercator_are_measured_in_true_metres(crs, scale, gap, clusters, run, tmp_path):
    east, north, up = two_blobs(gap, 0).T
    ellipsoid, start = pyproj.Geod(ellps="WGS84"), np.ones(len(east))
    degrees = ellipsoid.fwd(7.04 * start, 45.04 * start, np.degrees(np.arctan2(east, north)), np.hypot(east, north))[:2]
    x, y = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(*degrees)
    options = {"crs": crs, "scale": (scale, scale, 0.001), "offset": (x[0], y[0], 0)}
    path = write_las(tmp_path / "a.laz", np.column_stack([x, y, up]), **options)
    result = run(path, eps="1m")
    assert (result.summary["clusters"], result.summary["unit"]) == (clusters, "metre")
    assert_lossless(path, result.files[0])
    assert result.clusters["min_x"].min() == read_xyz(path)[:, 0].min()


def test_degrees_over_map_coordinates_are_set_aside(run, tmp_path):
    path = write_las(tmp_path / "a.laz", blobs() + 515_000, offset=[515_000] * 3, crs="EPSG:4326")
    result = run(path, eps=0.5)
    np.testing.assert_array_equal(written_labels(result), reference(read_xyz(path), 0.5, 5))
    assert "set aside" in result.summary["warnings"][0]


def test_files_must_share_a_crs_however_it_is_written(run, tmp_path):
    keys = write_las(tmp_path / "keys.laz", blobs(), crs="EPSG:25832", point_format=1)
    wkt = write_las(tmp_path / "wkt.laz", blobs(), crs="EPSG:25832+7837")
    assert run([keys, wkt], eps=0.5).summary["warnings"] == []
    other = write_las(tmp_path / "other.laz", blobs(), crs="EPSG:25833")
    with pytest.raises(InputError, match=r"keys\.laz.*zone 32N.*other\.laz.*zone 33N.*--reproject EPSG:25832"):
        run([keys, other], eps=0.5)
    with pytest.raises(InputError, match="unit is foot"):
        run(keys, eps=0.5, unit="ft")
