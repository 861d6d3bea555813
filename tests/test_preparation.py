"""Derived dimensions, selection and thinning, against references on the whole cloud."""

import json

import laspy
import numpy as np
import pytest
from scipy.spatial import KDTree

from clusterlib.errors import InputError
from clusterlib.names import FEATURES, NORMAL_PRODUCTS
from clusterlib.prepare.kdtree import build_tree
from clusterlib.prepare.quadrants import nearest_by_quadrant
from tests.preparation import pdal_pipeline, prepared
from tests.support import blobs, read_xyz, reference, write_csv, write_las, written_labels

FAR = [[900, 0, 3], [-40, 70, 1], [-41, 70, 1]]


@pytest.fixture
def awkward(tmp_path):
    """Blobs, a lattice full of ties, a heap of identical points and far strays."""
    lattice = np.indices((9, 9, 3)).reshape(3, -1).T / 2 + [8, 8, 6]
    points = np.vstack([blobs(count=1200), lattice, np.full((60, 3), 5.0), FAR])
    return write_las(tmp_path / "awkward.las", np.random.default_rng(0).permutation(points), scale=2**-7)


def nearest_by_row(points, count):
    squares = ((points[:, None] - points) ** 2).sum(axis=2)
    neighbours = np.argsort(squares, axis=1, kind="stable")[:, :count]
    return neighbours, np.sqrt(np.take_along_axis(squares, neighbours, axis=1))


def first_in_voxel(points, size, *more):
    _, first, inverse = np.unique(np.column_stack([np.floor(points / size), *more]), True, True, axis=0)
    return first[inverse]


@pytest.mark.parametrize("voxel", [None, 0.75])
def test_features_equal_brute_force_at_any_tiling(awkward, tmp_path, voxel):
    names = [*FEATURES, *NORMAL_PRODUCTS]
    whole, tiled = (prepared(awkward, tmp_path, write_dims=names, voxel=voxel, tile_points=n) for n in (9999, 200))
    np.testing.assert_array_equal(tiled(*names), whole(*names))
    points = read_xyz(awkward)
    kept, back = np.unique(first_in_voxel(points, voxel) if voxel else np.arange(len(points)), return_inverse=True)
    around = points[kept][nearest_by_row(points[kept], 11)[0]][back]
    around -= around.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(around.transpose(0, 2, 1) @ around)
    small, middle, large = np.sqrt(values.clip(0)).T
    expected = np.array([large - middle, middle - small, small]) / np.where(large > 0, large, 1)
    np.testing.assert_allclose(tiled("Linearity", "Planarity", "Scattering"), expected.T, atol=1e-6)
    clear = middle - small > 1e-3
    cosines = (tiled("NormalX", "NormalY", "NormalZ") * vectors[:, :, 0]).sum(axis=1)
    np.testing.assert_allclose(np.abs(cosines[clear]), 1, atol=1e-6)


@pytest.mark.pdal
def test_features_and_outliers_equal_pdal(tmp_path):
    path = write_las(tmp_path / "a.las", blobs() + [500_000, 5_400_000, 0], offset=(500_000, 5_400_000, 0), scale=1e-5)
    stages = [
        {"type": "filters.normal", "knn": 10},
        {"type": "filters.covariancefeatures"},
        {"type": "filters.outlier"},
    ]
    expected, found = pdal_pipeline(path, *stages), prepared(path, tmp_path, write_dims=FEATURES, tile_points=900)
    for name in FEATURES:
        np.testing.assert_allclose(found(name), expected[name], atol=1e-4, err_msg=name)
    outliers = prepared(path, tmp_path, outliers="statistical", tile_points=900)("Outlier")
    assert outliers.any()
    np.testing.assert_array_equal(outliers, expected["Classification"] == 7)


def test_quadrant_neighbours_equal_brute_force():
    random = np.random.default_rng(0)
    points, queries = random.integers(0, 30, (2, 500)).astype(float), random.integers(-9, 70, (2, 400)) / 2
    points[:, :40], rows = 7, random.permutation(500)
    found, _ = nearest_by_quadrant(build_tree(points, rows, 4), queries, 5.0)
    dx, dy = points[:, None] - queries[:, :, None]
    for quadrant in range(4):
        keys = np.where(
            ((dx >= 0) + 2 * (dy >= 0) == quadrant) & (dx**2 + dy**2 <= 25), dx**2 + dy**2 + rows / 1e4, np.inf
        )
        np.testing.assert_array_equal(found[:, quadrant], np.where(keys.min(axis=1) < np.inf, keys.argmin(axis=1), -1))


def test_outliers_are_excluded_at_any_tiling(awkward, tmp_path):
    points = read_xyz(awkward)
    lonely = KDTree(points).query_ball_point(points, 0.5, return_length=True) <= 3
    options = {"outliers": "radius", "outlier_neighbours": 3, "outlier_radius": "50cm", "eps": 0.6}
    found = prepared(awkward, tmp_path, tile_points=200, **options)
    np.testing.assert_array_equal(found.labels(), reference(points, 0.6, 5, ~lonely))
    distances = prepared(awkward, tmp_path, outliers="statistical", tile_points=200)("NeighbourDistance")
    np.testing.assert_allclose(distances, nearest_by_row(points, 9)[1][:, 1:].mean(axis=1), rtol=1e-6)


def test_where_and_class_groups_equal_separate_runs(tmp_path):
    points, random = blobs(), np.random.default_rng(1)
    classes, intensity = random.choice([1, 3, 5, 6], len(points)), random.integers(0, 100, len(points))
    path = write_las(tmp_path / "a.las", points, classification=classes, intensity=intensity)
    options = {"where": "intensity >= 20 && !(Z > 12m)", "class_groups": "3,5/6", "eps": 0.5, "tile_points": 400}
    labels, points = prepared(path, tmp_path, **options).labels(), read_xyz(path)
    chosen = (intensity >= 20) & (points[:, 2] <= 12)
    np.testing.assert_array_equal(labels == -2, ~chosen)
    used = []
    for group in ([1], [3, 5], [6]):
        members = chosen & np.isin(classes, group)
        ids = np.unique(labels[members & (labels >= 0)])
        renumbered = np.where(labels[members] < 0, -1, np.searchsorted(ids, labels[members]))
        np.testing.assert_array_equal(renumbered, reference(points[members], 0.5, 5))
        used += ids.tolist()
    assert sorted(used) == list(range(labels.max() + 1))


@pytest.mark.parametrize("dims", ["X,Y,Z", "Z,Intensity"])
def test_every_point_gets_its_voxels_label(tmp_path, dims):
    random = np.random.default_rng(2)
    classes, intensity = random.choice([1, 2], 3000, p=[0.8, 0.2]), random.integers(0, 4, 3000)
    path = write_las(tmp_path / "a.las", blobs(), scale=2**-8, classification=classes, intensity=intensity)
    points = read_xyz(path)
    leaders = first_in_voxel(points, 0.5, classes)
    values = points if dims == "X,Y,Z" else np.column_stack([points[:, 2], intensity])
    expected = reference(values, 0.7, 5, (leaders == np.arange(3000)) & (classes == 1))[leaders]
    found = prepared(path, tmp_path, dims=dims, voxel=0.5, eps=0.7, exclude_classes=[2], tile_points=400)
    np.testing.assert_array_equal(found.labels(), expected)


def test_files_that_share_a_strip(run, tmp_path):
    points = np.round(blobs(count=4000, side=30), 2)
    west, east = np.flatnonzero(points[:, 0] < 20), np.flatnonzero(points[:, 0] >= 10)
    paths = [
        write_las(tmp_path / "a.las", points[west]),
        write_las(tmp_path / "b.las", points[east], offset=(7.3, 1, 1)),
    ]
    (warning,) = prepared(paths, tmp_path).run.warnings
    assert "a.las and b.las overlap" in warning and "--merge-duplicates" in warning
    result = run(paths, eps=0.4037, merge_duplicates=True, tile_points=2500, stability=2, write_dims="Planarity")
    order = np.r_[west, np.setdiff1d(east, west)]
    expected = np.empty(len(points), int)
    expected[order] = reference(points[order], 0.4037, 5)
    expected = expected[np.r_[west, east]]
    np.testing.assert_array_equal(written_labels(result), expected)
    np.testing.assert_array_equal(result.labels.compute(), expected)
    np.testing.assert_array_equal(result.clusters["points"], np.bincount(expected[expected >= 0]))
    assert (result.summary["noise_points"], result.summary["excluded_points"]) == (np.sum(expected == -1), 0)
    assert result.summary["stability"]["mean_ari"] > 0.5
    planarity = prepared(paths, tmp_path, merge_duplicates=True, write_dims="Planarity")("Planarity")
    np.testing.assert_array_equal(np.concatenate([laspy.read(path).Planarity for path in result.files]), planarity)


def test_thinned_points_get_their_leaders_probability(run, tmp_path):
    path = write_las(tmp_path / "a.las", blobs(), scale=2**-8)
    result = run(path, algorithm="gmm", k=6, voxel=1, tile_points=1000, labels_only=True)
    leaders = first_in_voxel(read_xyz(path), 1)
    for values in (result.labels.compute(), result.probabilities.compute()):
        assert len(set(values)) >= 6 and values.min() >= 0
        np.testing.assert_array_equal(values, values[leaders])


def test_files_that_only_touch_do_not_overlap(tmp_path):
    points = np.random.default_rng(0).uniform(0, 30, (4000, 3)) * [1, 1, 0.01]
    above = points[:, 0] > points[:, 1]
    paths = [write_las(tmp_path / "a.las", points[above]), write_las(tmp_path / "b.las", points[~above])]
    assert prepared(paths, tmp_path).run.warnings == []


def test_a_new_eps_repeats_no_preparation(run, out, tmp_path):
    path = write_csv(tmp_path / "a.csv", np.vstack([blobs(count=600), [[np.nan, 0, 0]]]))
    options = {"where": "Linearity < 0.5", "voxel": "0.2m", "write_dims": "linearity", "labels_only": True}

    def stored():
        return {
            file: file.stat().st_mtime_ns for file in (out / "store.zarr" / "prepared").rglob("*") if file.is_file()
        }

    run(path, eps=0.5, **options)
    before = stored()
    result = run(path, eps=0.9, tile_points=300, **options)
    assert before and stored() == before
    assert {"features", "select", "thin"} <= set(result.summary["timings"])
    table = np.genfromtxt(result.files[0], delimiter=",", names=True)
    np.testing.assert_array_equal(table["ClusterID"] == -2, ~(table["Linearity"] < 0.5))


@pytest.mark.pdal
def test_a_users_filters_drop_points_and_add_dimensions(tmp_path):
    path = write_las(tmp_path / "a.las", blobs(), intensity=np.arange(3000) % 7)
    stages = [{"type": "filters.radialdensity", "radius": 0.8}, {"type": "filters.range", "limits": "Intensity[1:]"}]
    options = {"filters": json.dumps(stages), "where": "RadialDensity > 5", "eps": 0.5, "tile_points": 700}
    kept = (pdal_pipeline(path, stages[0])["RadialDensity"] > 5) & (np.arange(3000) % 7 > 0)
    np.testing.assert_array_equal(prepared(path, tmp_path, **options).labels(), reference(read_xyz(path), 0.5, 5, kept))
    for stage, cause in [
        ({"type": "filters.nothing"}, "failed"),
        ({"type": "filters.ferry", "dimensions": "X=>Z"}, "move"),
    ]:
        with pytest.raises(InputError, match=cause):
            prepared(path, tmp_path, filters=[stage])


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"eps": 1}, "--ground auto"),
        ({"eps": 0.01}, "needs 0.2"),
        ({"eps": 0.25, "min_cluster_size": 900}, "Lower --min-cl"),
    ],
)
def test_hints(tmp_path, options, hint):
    found = prepared(
        write_las(tmp_path / "a.las", np.random.default_rng(0).random((2000, 3)) * [10, 10, 0]), tmp_path, **options
    )
    found.labels()
    assert len(found.run.warnings) == 1 and hint in found.run.warnings[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "Z = 2"}, "write =="),
        ({"where": "Planarty > 0"}, "Did you mean Planarity"),
        ({"where": "Outlier == 0"}, "--outliers"),
        ({"where": "HeightAboveGround > 1", "ground": "given"}, "No point is ground"),
        ({"ground": "auto", "ground_cell": "1mm"}, "times ground-cell"),
        ({"voxel": "-1m"}, "must be a length"),
        ({"class_groups": "3,4/4"}, "each class once"),
        ({"class_groups": "3/4", "algorithm": "kmeans", "k": 2}, "means nothing"),
        ({"filters": [{"type": "filters.python"}]}, "runs other programs"),
        ({"filters": [{"type": "writers.las"}]}, "leave out readers and writers"),
    ],
)
def test_mistakes_are_named(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        prepared(write_las(tmp_path / "a.las", blobs(count=50)), tmp_path, **options)


@pytest.mark.parametrize("option", ["log", "plugin", "option_file", "dir"])
def test_filters_write_no_files_and_load_no_code(tmp_path, option):
    path = write_las(tmp_path / "a.las", blobs())
    before = path.read_bytes()
    with pytest.raises(InputError, match=f"option {option} of filters.smrf"):
        prepared(path, tmp_path, filters=[{"type": "filters.smrf", option: str(path)}])
    assert path.read_bytes() == before


@pytest.mark.pdal
def test_filters_run_again_when_a_file_of_theirs_changes(tmp_path):
    path, zone, found = write_las(tmp_path / "a.las", blobs()), tmp_path / "zone.geojson", []
    stage = {"type": "filters.overlay", "datasource": str(zone), "column": "code", "dimension": "Classification"}
    shape = {"type": "Polygon", "coordinates": [[[-1e9, -1e9], [1e9, -1e9], [0, 1e9], [-1e9, -1e9]]]}
    for code in (6, 17):
        zone.write_text(json.dumps({"type": "Feature", "properties": {"code": code}, "geometry": shape}))
        found.append(prepared(path, tmp_path, filters=[stage]))
        assert (found[-1]("Classification") == code).all()
    assert found[0].run.key != found[1].run.key
    assert found[0].cloud.identity != found[1].cloud.identity


@pytest.mark.pdal
def test_filters_after_a_crop_still_add_their_dimensions(tmp_path):
    path = write_las(tmp_path / "a.las", blobs() + 1000)
    stages = [{"type": "filters.crop", "bounds": "([900,2000],[900,2000])"}, {"type": "filters.radialdensity"}]
    found = prepared(path, tmp_path, filters=stages, write_dims=["RadialDensity"])
    np.testing.assert_allclose(found("RadialDensity"), pdal_pipeline(path, *stages)["RadialDensity"])


@pytest.mark.parametrize("reader", ["auto", "laspy"])
def test_conditions_see_the_class_flags(tmp_path, reader):
    flags = np.random.default_rng(0).integers(2, size=(3, 3000))
    path = write_las(tmp_path / "a.laz", blobs(), synthetic=flags[0], key_point=flags[1], overlap=flags[2])
    found = prepared(path, tmp_path, where="Synthetic == 1 && KeyPoint == 1 && Overlap == 0", reader=reader)
    np.testing.assert_array_equal(found("Withheld") == 0, (flags.T == [1, 1, 0]).all(axis=1))


def test_a_files_own_normals_are_announced_and_outlast_the_planes(tmp_path):
    path = write_csv(tmp_path / "a.csv", np.c_[blobs(), np.full(3000, 7)], "X,Y,Z,NormalZ")
    found = prepared(path, tmp_path, dims=["X", "Y", "Z", "Normal"], where="NormalZ == 7")
    assert not found("Withheld").any()
    assert "NormalZ: the files have their own" in found.run.warnings[0]
    plain = prepared(write_csv(tmp_path / "b.csv", blobs()), tmp_path, dims=["X", "Y", "Z", "Normal"])
    np.testing.assert_array_equal(found(*NORMAL_PRODUCTS), plain(*NORMAL_PRODUCTS))
