"""Ground, heights, and each preset on a scene with known objects."""

import laspy
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, f1_score

from clusterlib.config import presets, read_config
from clusterlib.pipeline.preparation import ground
from clusterlib.settings import check_settings
from tests.preparation import box_faces, corridor, pdal_pipeline, prepared, room, slope_with_boxes
from tests.support import reference, write_csv, write_las


def in_feet(path, points):
    return write_las(path, points * 3937 / 1200 + [6e6, 2e6, 0], offset=(6e6, 2e6, 0), crs="EPSG:2227")


def in_degrees(path, points):
    degrees = points / [78_847, 111_132, 1] + [5, 45, 0]
    return write_las(path, degrees, offset=(5, 45, 0), scale=(1e-8, 1e-8, 1e-3), crs="EPSG:4326")


def assert_objects(labels, truth):
    assert labels.max() == truth.max()
    assert adjusted_rand_score(truth, labels.clip(-1)) > 0.99


@pytest.mark.parametrize("name", presets())
def test_presets_are_valid_and_in_metres(name):
    values = read_config(name)
    check_settings(values)
    lengths = {"eps", "voxel", "normal_weight", "ground_cell", "ground_window", "ground_threshold"} & set(values)
    assert all(values[key].endswith("m") for key in lengths)


@pytest.mark.parametrize(
    ("write", "metres"),
    [
        (None, 1),
        pytest.param(write_las, 1, marks=pytest.mark.pdal),
        pytest.param(in_feet, 0.3048, marks=pytest.mark.pdal),
        pytest.param(in_degrees, 1, marks=pytest.mark.pdal),
    ],
    ids=["classified", "unclassified", "feet", "degrees"],
)
def test_boxes_on_a_slope_have_their_heights(tmp_path, write, metres):
    points, heights, objects = slope_with_boxes()
    path = tmp_path / "slope.las"
    write(path, points) if write else write_las(path, points, classification=np.where(objects < 0, 2, 6))
    found = prepared(path, tmp_path, "airborne-objects", tile_points=3000 if metres == 1 else 50_000)
    assert_objects(found.labels(), objects)
    np.testing.assert_allclose(found("HeightAboveGround") * metres, heights, atol=0.1)


@pytest.mark.pdal
def test_buildings_in_a_table_without_classes(tmp_path):
    points, _, objects = slope_with_boxes(density=5, wide=20)
    no_data = [[-3.4e38, 0, 0], [1, 1, np.nan]]
    labels = prepared(write_csv(tmp_path / "a.csv", np.vstack([points, no_data])), tmp_path, "buildings").labels()[:-2]
    assert labels.max() == 2 and adjusted_rand_score(objects, labels.clip(-1)) > 0.9


def test_heights_do_not_depend_on_the_tiling(tmp_path):
    points, _, objects = slope_with_boxes(density=0.4)
    points, classes = np.vstack([np.round(points), [5000, 0, 130]]), np.r_[np.where(objects < 0, 2, 1), 1]
    path = write_las(tmp_path / "a.las", points, classification=classes)
    whole, tiled = (prepared(path, tmp_path, write_dims="HeightAboveGround", tile_points=n) for n in (9999, 200))
    np.testing.assert_array_equal(tiled("HeightAboveGround"), whole("HeightAboveGround"))
    assert 16 <= tiled("HeightAboveGround")[-1] <= 20


@pytest.mark.pdal
def test_ground_in_blocks_agrees_with_one_pdal_run(tmp_path, monkeypatch):
    points, _, _ = slope_with_boxes(wide=25)
    points[:, 2] += np.sin(points[:, 0] / 7) + np.random.default_rng(0).exponential(0.2, len(points))
    path = write_las(tmp_path / "a.las", points)
    expected = pdal_pipeline(path, {"type": "filters.smrf"})["Classification"] == 2
    monkeypatch.setattr(ground, "BLOCK_CELLS", 50)
    assert 0.5 < expected.mean() < 0.95
    assert np.mean(prepared(path, tmp_path, write_dims="Ground")("Ground") == expected) >= 0.999


@pytest.mark.pdal
def test_only_files_without_ground_are_classified(tmp_path):
    points, _, objects = slope_with_boxes(density=1, wide=20)
    west = points[:, 0] < 65
    given = np.where(np.arange(west.sum()) % 2, 1, 2)
    paths = [
        write_las(tmp_path / "a.las", points[west], classification=given),
        write_las(tmp_path / "b.las", points[~west]),
    ]
    paths.append(write_las(tmp_path / "stray.las", np.array([[-1e6, 1e6, 0]])))
    found = prepared(paths, tmp_path, ground="auto", reference="Classification")
    np.testing.assert_array_equal(found("Classification"), np.r_[given, np.where(objects[~west] < 0, 2, 0), 2])
    assert not found(found.run.survey.columns.reference)[west.sum() :].any()


def test_planar_segments_of_a_room(tmp_path):
    points, planes = room(density=300)
    labels = prepared(write_las(tmp_path / "a.las", points), tmp_path, "planar-segments", tile_points=9000).labels()
    assert labels.max() == planes.max() and adjusted_rand_score(planes, labels) >= 0.95


@pytest.mark.pdal
def test_power_lines(tmp_path):
    points, wires = corridor()
    assert_objects(prepared(write_las(tmp_path / "a.las", points), tmp_path, "power-lines").labels(), wires)


@pytest.mark.pdal
def test_indoor_objects(tmp_path):
    random = np.random.default_rng(0)
    boxes = [((0, 0, 0), (6, 4, 2.6)), ((1, 1, 0), (2, 1, 0.7)), ((4, 2, 0), (0.5, 0.5, 1))]
    parts = [np.vstack(box_faces(random, np.array(corner), size, 500)) for corner, size in boxes]
    points, truth = np.vstack(parts), np.repeat([0, 1, 2], list(map(len, parts)))
    labels = prepared(write_las(tmp_path / "a.las", points), tmp_path, "indoor-objects").labels()
    between = (points[:, 2] > 0.3) & (points[:, 2] < 2)
    assert_objects(labels[between], truth[between])
    assert (labels[(points[:, 2] < 0.01) | (points[:, 2] > 2.5)] == -2).all()


@pytest.mark.pdal
@pytest.mark.slow
def test_an_urban_survey(data, tmp_path):
    folder = data / "scenes" / "ign_urban_tiles"
    files = [laspy.read(path) for path in sorted(folder.iterdir())]
    points = np.vstack([las.xyz for las in files])
    fields = {
        name: np.concatenate([las[name] for las in files])
        for name in ("return_number", "number_of_returns", "classification")
    }
    classes = fields.pop("classification")
    hidden = write_las(tmp_path / "hidden.las", points, scale=0.01, offset=points[0].round(), **fields)
    found = prepared(hidden, tmp_path, write_dims="Ground")("Ground") == 1
    assert f1_score(classes == 2, found) >= 0.95
    assert np.mean(found == (pdal_pipeline(hidden, {"type": "filters.smrf"})["Classification"] == 2)) >= 0.999
    assert np.mean(classes[prepared(hidden, tmp_path, "buildings").labels() >= 0] == 6) >= 0.9

    for preset in ("airborne-objects", "classified-airborne"):
        labels = prepared(folder, tmp_path, preset).labels()
        table = np.zeros((labels.max() + 1, 256))
        np.add.at(table, (labels[labels >= 0], classes[labels >= 0]), 1)
        assert len(table) <= table.sum() / 100 and np.mean(labels[classes != 2] >= 0) >= 0.8
        # The share that is right on average, when each cluster gets the class of a random one of its points.
        assert ((table**2).sum(axis=1) / table.sum(axis=1)).sum() / table.sum() >= 0.9


@pytest.mark.pdal
@pytest.mark.slow
def test_the_stems_of_a_pine_plot(data, tmp_path):
    found = prepared(data / "scenes" / "tls_pine_plot.laz", tmp_path, "tree-stems")
    labels, points = found.labels(), found("X", "Y", "Z")
    in_slice = (points[:, 2] > 1.3) & (points[:, 2] < 1.5)
    rings, labels = reference(points[in_slice, :2], 0.3, 20), labels[in_slice]
    assert labels.max() == rings.max() == 13
    assert adjusted_rand_score(rings[labels >= 0], labels[labels >= 0]) == 1 and len(set(rings[labels >= 0])) == 14
