"""The cluster table and its GIS layers, against NumPy, Qhull and GEOS on whole clusters."""

import laspy
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import pytest
import shapely
from pyarrow import parquet
from scipy.spatial import ConvexHull

from clusterlib.pipeline import waves
from clusterlib.workers import InProcess, Job
from tests.support import blobs, write_csv, write_las, written_labels

ORIGIN = np.array([650_000, 6_860_000, 30])


def layer(out, name):
    facts, _, geometry, fields = pyogrio.raw.read(out / "clusters.gpkg", layer=name)
    return facts["crs"], shapely.from_wkb(geometry), dict(zip(facts["fields"], fields, strict=True))


def directly(points):
    """The shape columns of one solid cluster."""
    steps = points - points.mean(axis=0)
    variances, vectors = np.linalg.eigh(np.cov(steps.T, bias=True))
    (small, middle, large), (normal, second, first) = variances, (vectors * np.sign(vectors[2])).T
    box = shapely.oriented_envelope(shapely.multipoints(steps[:, :2]))
    return {
        "height": np.ptp(steps[:, 2]),
        "footprint_area": ConvexHull(steps[:, :2]).volume,
        "hull_volume": ConvexHull(steps).volume,
        "box_area": box.area,
        **dict(zip(("extent_3", "extent_2", "extent_1"), np.ptp(steps @ vectors, axis=0), strict=True)),
        **{
            f"{name}_{axis}": value
            for name, vector in (("axis1", first), ("axis2", second), ("normal", normal))
            for axis, value in zip("xyz", vector, strict=True)
        },
        "sigma_1": large**0.5,
        "sigma_2": middle**0.5,
        "plane_residual": np.sqrt(np.mean((steps @ normal) ** 2)),
        "dip": np.degrees(np.arccos(normal[2])),
        "dip_direction": np.degrees(np.arctan2(*normal[:2])) % 360,
        "linearity": 1 - middle / large,
        "planarity": (middle - small) / large,
        "sphericity": small / large,
    }


def test_every_column_is_that_of_the_whole_cluster_at_any_tiling(run, tmp_path, out, monkeypatch):
    random = np.random.default_rng(0)
    fields = {name: random.integers(0, 2**16, 6000) for name in ("intensity", "red", "green", "blue")}
    fields["classification"] = random.integers(3, 7, 6000)
    options = {"point_format": 7, "offset": ORIGIN, "crs": "EPSG:2154"}
    paths = [
        write_las(tmp_path / f"{n}.laz", part + ORIGIN, **options, **{k: v[n::2] for k, v in fields.items()})
        for n, part in enumerate((blobs(1), blobs(2)))
    ]
    result = run(paths, eps=0.4, min_samples=8, min_cluster_size=5, tile_points=300)
    table, labels, files = result.clusters, written_labels(result), [laspy.read(path) for path in paths]
    points = np.vstack([las.xyz for las in files])
    crs, shapes, attributes = layer(out, "footprints")
    assert crs == "EPSG:2154" and len(table) > 15 and result.summary["tiles"] >= 20
    for row, shape in zip(table.assign(box_area=table.box_length * table.box_width).itertuples(), shapes, strict=True):
        rows = np.flatnonzero(labels == row.cluster_id)
        own = points[rows] - ORIGIN
        expected = directly(own)
        for name in ("intensity", "red", "green", "blue"):
            expected[f"mean_{name}"] = np.concatenate([las[name] for las in files])[rows].mean()
        classes = np.bincount(np.concatenate([las.classification for las in files])[rows])
        expected |= {"dominant_class": classes.argmax(), "dominant_class_share": classes.max() / len(rows)}
        assert {name: getattr(row, name) for name in expected} == pytest.approx(expected, rel=1e-7, abs=1e-7)
        assert row.representative_row == rows[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()]
        assert [row.representative_x, row.representative_y, row.representative_z] == [*points[row.representative_row]]
        assert shape.equals(shapely.multipoints(points[rows, :2]).convex_hull)
    pd.testing.assert_frame_equal(pd.DataFrame(attributes), table)
    centres = shapely.get_coordinates(layer(out, "centres")[1], include_z=True)
    np.testing.assert_array_equal(centres, table[["centroid_x", "centroid_y", "centroid_z"]])
    assert parquet.read_schema(out / "clusters.parquet").field("hull_volume").metadata == {b"unit": b"cubic metre"}

    monkeypatch.setattr("clusterlib.pipeline.shapes._CLUSTERS_A_JOB", 7)
    untiled = run(paths, eps=0.4, min_samples=8, min_cluster_size=5).clusters
    pd.testing.assert_frame_equal(untiled, table, rtol=1e-12, atol=1e-6)


def test_points_lines_and_planes(run, tmp_path, out):
    steps = np.indices((9, 5)).reshape(2, -1).T * 0.5
    groups = [
        np.zeros((1, 3)),
        np.arange(12)[:, None] * [0.3, 0.4, 0],
        np.arange(12)[:, None] * [0, 0, 0.5],
        steps @ [[1, 0, 0], [0, 1, 0]],
        steps @ [[0, 1, 0], [0.8, 0, -0.6]],
        steps @ [[0.6, 0.8, 0], [0, 0, 1]],
    ]
    points = np.vstack([group + ORIGIN + [30 * n, 0, 0] for n, group in enumerate(groups)])
    path = write_las(tmp_path / "a.laz", points, offset=ORIGIN, scale=0.01)
    table = run(path, eps=0.6, min_samples=1, tile_points=20).clusters
    nan, slope = np.nan, np.degrees(np.arctan2(3, 4))
    expected = {
        "hull_volume": [0] * 6,
        "plane_residual": [0] * 6,
        "footprint_area": [0, 0, 0, 8, 6.4, 0],
        "box_length": [0, 5.5, 0, 4, 4, 4],
        "box_width": [0, 0, 0, 2, 1.6, 0],
        "box_azimuth": [nan, slope, nan, 90, 0, slope],
        "dip": [nan, nan, nan, 0, slope, 90],
        "dip_direction": [nan, nan, nan, nan, 90, 270 + slope],
        "linearity": [nan, 1, 1, 0.7, 0.7, 0.7],
        "representative_row": [0, 6, 18, 47, 92, 137],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, rtol=1e-6, atol=1e-6 * ("azimuth" in name), err_msg=name)
    shapes = layer(out, "footprints")[1]
    assert shapely.is_valid(shapes).all() and shapely.union_all(shapes).buffer(1e-6).covers(shapely.multipoints(points))


@pytest.mark.parametrize("footprints", [pytest.param("convex", marks=pytest.mark.slow), "concave"])
def test_a_cloud_in_degrees_and_feet_has_true_lengths_and_its_own_positions(run, tmp_path, out, footprints):
    x, y, z = np.indices((41, 21, 4)).reshape(3, -1) * 0.5
    x, y, z = (values[(x <= 10) | (y <= 5)] for values in (x, y, z))
    plane = "+proj=tmerc +lon_0=-93 +lat_0=45 +ellps=GRS80"
    points = np.column_stack([*pyproj.Proj(plane)(x, y, inverse=True), z / 0.3048])
    path = write_las(tmp_path / "a.laz", points, scale=(1e-9, 1e-9, 1e-4), offset=(-93, 45, 0), crs="EPSG:4269+8228")
    detail = {"footprint_detail": "60cm"} if footprints == "concave" else {}
    (row,) = run(
        path, eps="0.6m", min_samples=2, tile_points=500, footprints=footprints, **detail
    ).clusters.itertuples()
    assert (row.box_length, row.box_width, row.height, row.hull_volume) == pytest.approx((20, 10, 1.5, 262.5), rel=1e-3)
    assert row.footprint_area == pytest.approx(150 if detail else 175, rel=5e-3)
    assert (row.box_x, row.box_y) == pytest.approx(pyproj.Proj(plane)(10, 5, inverse=True), abs=1e-8)
    crs, (shape,), _ = layer(out, "footprints")
    assert pyproj.CRS(crs).sub_crs_list[0].to_epsg() == 4269
    assert shape.bounds == pytest.approx((row.min_x, row.min_y, row.max_x, row.max_y), abs=1e-8)


@pytest.mark.slow
def test_tables_with_gaps_words_or_too_few_coordinates(run, tmp_path, out):
    path = tmp_path / "a.csv"
    path.write_text("X,Y,Z,Intensity,Classification\n0,0,0,1,oak\n1,0,,3,oak\n1,1,2,,elm\n9,9,,5,elm\n")
    result = run(path, eps=1.5, min_samples=1, dims="X,Y")
    expected = {"mean_intensity": [2, 5], "height": [2, np.nan], "representative_row": [0, -1], "max_x": [1, 9]}
    np.testing.assert_array_equal(result.clusters[list(expected)].T, list(expected.values()))
    assert "dominant_class" not in result.clusters and "not numbers" in result.summary["warnings"][-1]

    square = [[0, 0], [1, 0], [1, 1], [0, 1]]
    flat = run(write_csv(path, square, "X,Y"), eps=1, min_samples=1).clusters
    assert flat.footprint_area.tolist() == [1] and not {"height", "dip", "hull_volume"} & set(flat)
    bare = run(write_csv(path, square, "age,mass"), eps=1, min_samples=1, dims="age,mass").clusters
    assert list(bare)[:3] == ["cluster_id", "points", "representative_row"] and not (out / "clusters.gpkg").exists()


def test_waves_grow_while_results_are_small(monkeypatch):
    monkeypatch.setattr(waves, "_WAVE_BYTES", 100)
    sizes = []

    class Counting(InProcess):
        def run(self, title, jobs, pinned=False):
            sizes.append(len(jobs))
            return super().run(title, jobs)

    jobs = [Job("", 1, lambda n=n: n) for n in range(30)]
    assert list(waves.in_waves(Counting(0), "", jobs, [50] * 30, lambda _: 10)) == list(range(30))
    assert sizes == [2, 11, 10, 7]


def test_a_roof_has_its_height_above_the_ground(run, tmp_path):
    ground = np.indices((40, 40)).reshape(2, -1).T @ [[0.5, 0, 0], [0, 0.5, 0]]
    points = np.vstack(
        [ground, ground[ground[:, :2].max(axis=1) < 5] @ [[1, 0, 0.2], [0, 1, 0], [0, 0, 0]] + [4, 4, 6]]
    )
    path = write_las(tmp_path / "a.laz", points + ORIGIN, offset=ORIGIN, classification=np.where(points[:, 2], 1, 2))
    (row,) = run(path, eps=0.6, min_samples=2, where="HeightAboveGround > 1", tile_points=400).clusters.itertuples()
    assert (row.height, row.height_above_ground) == pytest.approx((0.9, 6.9), abs=1e-5)
