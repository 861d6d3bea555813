"""Distances are true lengths, whatever the files' units."""

import laspy
import numpy as np
import pyproj
import pytest

from clusterlib import InputError, Settings
from clusterlib.io.crs import from_geotiff_keys
from clusterlib.pipeline.survey import open_survey
from tests.sources import survey_of
from tests.support import assert_lossless, blobs, read_xyz, reference, write_csv, write_las, written_labels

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
def test_a_metre_is_a_metre(options, metres, unit, axis, label, tmp_path):
    points = np.vstack([two_blobs(0.6, axis), two_blobs(1.2, axis) + np.array([0, 30, 0])]) / metres
    result = label(write_las(tmp_path / "a.laz", points, **options), eps="1m", unit=unit, tile_points=30)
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


def test_degrees_over_map_coordinates_are_set_aside(label, tmp_path):
    path = write_las(tmp_path / "a.laz", blobs() + 515_000, offset=[515_000] * 3, crs="EPSG:4326")
    result = label(path, eps=0.5)
    np.testing.assert_array_equal(written_labels(result), reference(read_xyz(path), 0.5, 5))
    assert "set aside" in result.summary["warnings"][0]


def test_files_must_share_a_crs_however_it_is_written(label, tmp_path):
    keys = write_las(tmp_path / "keys.laz", blobs(), crs="EPSG:25832", point_format=1)
    wkt = write_las(tmp_path / "wkt.laz", blobs(), crs="EPSG:25832+7837")
    assert survey_of(keys, wkt).notes == []
    other = write_las(tmp_path / "other.laz", blobs(), crs="EPSG:25833")
    with pytest.raises(InputError, match=r"keys\.laz.*zone 32N.*other\.laz.*zone 33N.*--reproject EPSG:25832"):
        label([keys, other], eps=0.5)
    with pytest.raises(InputError, match="unit is foot"):
        label(keys, eps=0.5, unit="ft")


def moved(points, source, target):
    x, y = pyproj.Transformer.from_crs(source, target, always_xy=True).transform(*points.T[:2])
    return np.column_stack([x, y, points[:, 2]])


def test_files_in_different_crss_are_measured_in_one_and_written_in_their_own(run, tmp_path):
    points = np.vstack([two_blobs(0.6, 0), two_blobs(1.2, 2) + [0, 30, 0]]) + [585_000, 4_510_000, 100]
    feet = moved(points[1::3], "EPSG:26918", "EPSG:2263") / [1, 1, US_FOOT]
    paths = [
        write_las(tmp_path / "a.laz", points[::3], crs="EPSG:26918", offset=points[0]),
        write_las(tmp_path / "b.laz", feet, crs="EPSG:2263", offset=feet[0]),
        write_csv(tmp_path / "c.csv", moved(points[2::3], "EPSG:26918", "EPSG:4269")),
    ]
    with pytest.raises(InputError, match=r"c\.csv: it states no CRS.*--crs"):
        survey_of(*paths, reproject=26918)
    result = run(paths, eps="1m", crs="EPSG:4269", reproject="EPSG:26918")
    np.testing.assert_array_equal(written_labels(result), np.tile(np.repeat([0, 0, 1, 2], 9), 3))
    centroids = result.clusters[["centroid_x", "centroid_y", "centroid_z"]]
    np.testing.assert_allclose(centroids, [part.mean(axis=0) for part in np.split(points, [54, 81])], 0, 1e-3)
    assert_lossless(paths[1], result.files[1])
    np.testing.assert_allclose(laspy.read(result.files[1]).header.mins, feet.min(axis=0), 0, 1e-3)
    assert [line.rpartition(",")[0] for line in result.files[2].read_text().split()] == paths[2].read_text().split()


def test_one_crs_is_measured_in_another(run, tmp_path):
    points = np.vstack([two_blobs(0.9, 0), two_blobs(1.1, 2) + [0, 30, 0]]) + [585_000, 4_510_000, 0]
    result = run(write_csv(tmp_path / "a.csv", points), eps=1 / US_FOOT, crs=26918, reproject="EPSG:2263")
    np.testing.assert_array_equal(written_labels(result), np.repeat([0, 0, 1, 2], 27))
    assert (result.summary["unit"], result.summary["measured_in"]) == ("US survey foot", "EPSG:2263")
    assert result.clusters["min_x"].min() == 585_000


def test_an_assigned_crs_fills_in_or_overrules(tmp_path):
    bare, stated = write_las(tmp_path / "a.las", blobs()), write_las(tmp_path / "b.las", blobs(), crs="EPSG:25832")
    assert survey_of(bare).frame.crs is None
    for path, notes in ((bare, 0), (stated, 1)):
        survey = survey_of(path, crs="EPSG:2263+5703")
        assert (pyproj.CRS(survey.frame.crs), len(survey.notes)) == (pyproj.CRS("EPSG:2263+5703"), notes)
        assert survey.frame.z_factor == pytest.approx(1 / US_FOOT)
    with pytest.raises(InputError, match="different CRSs"):
        survey_of(bare, stated, crs="EPSG:2263")


def test_a_unit_key_changes_the_crs_that_is_handed_on():
    feet = from_geotiff_keys({3072: 26918, 3076: 9003})
    in_metres = moved(np.array([[585_000, 4_510_000, 0]]) / US_FOOT, feet.whole, "EPSG:26918")
    np.testing.assert_allclose(in_metres, [[585_000, 4_510_000, 0]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crs": "EPSG:1"}, "crs cannot be 'EPSG:1'"),
        ({"crs": "EPSG:5703"}, "no CRS with an X and a Y"),
        ({"crs": "EPSG:4326"}, "no longitude and latitude"),
        ({"reproject": "EPSG:25832"}, "states no CRS"),
        ({"crs": 25832, "reproject": "EPSG:4326"}, "not true lengths"),
        ({"crs": 25832, "reproject": "EPSG:3857"}, "not true lengths"),
        ({"crs": 25832, "reproject": "EPSG:32618"}, "off by over 1%"),
        ({"crs": 'LOCAL_CS["site",UNIT["metre",1]]', "reproject": 25832}, "no way from its CRS"),
    ],
)
def test_a_crs_that_cannot_be_right_is_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        survey_of(write_csv(tmp_path / "a.csv", [[515_000, 5_400_000, 0]]), **options)


@pytest.mark.parametrize("stated", [None, "EPSG:4326"])
def test_map_coordinates_beside_degrees_are_refused(stated, tmp_path):
    (tmp_path / "a.csv").write_text("lon,lat,Z\n9,48,0\n")
    write_las(tmp_path / "b.laz", blobs() + 515_000, offset=[515_000] * 3, crs=stated)
    with pytest.raises(InputError, match=r"b\.laz: its X and Y are no longitude"):
        survey_of(tmp_path / "a.csv", tmp_path / "b.laz")


@pytest.mark.parametrize(("crs", "is_local"), [("3785", True), ("3395", True), ("4087", True), ("25832", False)])
def test_world_maps_are_measured_in_true_metres(crs, is_local, tmp_path):
    assert survey_of(write_csv(tmp_path / "a.csv", blobs() + 5e6), crs=crs).frame.is_local == is_local


def test_zeros_at_the_start_do_not_place_a_cloud_in_degrees(tmp_path):

    points = np.vstack([np.zeros((300, 3)), np.full((30, 3), [10.7, 59.9, 0])])
    path = write_las(tmp_path / "a.laz", points, scale=1e-7, crs="EPSG:4326")
    assert "+lon_0=10.7 +lat_0=59.9" in open_survey([str(path)], tmp_path / "out", Settings()).frame.plane
