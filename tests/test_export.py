"""Exports, read back by laspy, PDAL and trimesh, and one cluster's points from Python."""

import subprocess

import laspy
import numpy as np
import pyproj
import pytest
import trimesh
from scipy.spatial import ConvexHull

from clusterlib import InputError, open_result
from clusterlib.errors import BusyError
from clusterlib.flows.cli import main
from clusterlib.handover import copc, spill
from clusterlib.handover.formats import EXPORT_NAMES
from clusterlib.io.output import OutputFolder
from clusterlib.io.store import Store
from tests.services import BUCKET
from tests.support import blobs, write_csv, write_las

ORIGIN = np.array([650_000, 6_860_000, 30])
FIELDS = ("intensity", "classification", "red", "return_number", "key_point", "ClusterID")


@pytest.fixture(scope="module")
def result(server, scheduler, tmp_path_factory):
    """Blobs, a sloping roof and a wire, in two files of different versions, scales and extra dimensions."""
    from clusterlib.flows import cluster_cloud

    folder, random = tmp_path_factory.mktemp("export"), np.random.default_rng(0)
    roof = np.indices((220, 200)).reshape(2, -1).T @ [[0.2, 0, 0.1], [0, 0.2, 0]] + [40, 0, 0]
    wire = np.arange(40)[:, None] * [0, 0.05, 0] + [30, 0, 0]
    points = np.vstack([blobs(), roof, wire]) + ORIGIN
    amplitude = laspy.ExtraBytesParams("Amplitude", "u2", scales=[0.1], offsets=[0])
    kinds = ({"point_format": 3, "scale": 0.01, "offset": ORIGIN - 7}, {"point_format": 7, "offset": ORIGIN})
    for number, kind in enumerate(kinds):
        count = len(points[number::2])
        fields = {
            name: random.integers(0, top, count) for name, top in zip(FIELDS, (9999, 9, 9999, 5, 2), strict=False)
        }
        fields["gps_time"] = np.arange(count) + number * 1e6
        extra = {"extras": [amplitude], "Amplitude": np.arange(count) % 50 * 0.1} if number else {}
        write_las(folder / "in" / f"{number}.laz", points[number::2], crs="EPSG:2154", **kind, **fields, **extra)
    cluster_cloud(folder / "in", folder / "out", {"eps": 0.4, "stability": 0, "scheduler": scheduler})
    return open_result(folder / "out")


def by_time(*paths):
    """The points of some files, in input order, which is that of their times."""
    files = [laspy.read(path) for path in paths]
    columns = {name: np.concatenate([las[name] for las in files]) for name in ("gps_time", *"xyz", *FIELDS)}
    columns["Amplitude"] = np.concatenate([getattr(las, "Amplitude", np.zeros(len(las))) for las in files])
    return {name: values[np.argsort(columns["gps_time"])] for name, values in columns.items()}


def assert_holds(paths, expected, rows=slice(None)):
    for name, values in by_time(*paths).items():
        np.testing.assert_allclose(values, expected[name][rows], rtol=0, atol=1e-8, err_msg=name)


def test_laz_representatives_and_a_file_for_each_cluster(result, monkeypatch):
    monkeypatch.setattr(spill, "POINTS_A_JOB", 1000)
    expected, table = by_time(*result.files), result.clusters
    whole = result.export("laz").path
    assert_holds([whole], expected)
    header = laspy.read(whole).header
    assert header.parse_crs().to_epsg() == 2154 and header.mins[0] == pytest.approx(expected["x"].min(), abs=1e-8)
    assert header.number_of_points_by_return[:4].tolist() == np.bincount(expected["return_number"])[1:].tolist()
    assert_holds([result.export("representatives").path], expected, np.sort(table.representative_row))

    folder = result.export("per-cluster").path
    for cluster in table.cluster_id:
        assert_holds([folder / f"cluster_{cluster}.laz"], expected, expected["ClusterID"] == cluster)
    result.export("per-cluster", where="points > 100 and height > 5ft")
    chosen = table.query("points > 100 and height > 1.524").cluster_id
    assert 0 < len(chosen) < len(table)
    assert {path.name for path in folder.iterdir()} == {f"cluster_{cluster}.laz" for cluster in chosen}


def test_copc_is_an_octree_of_every_point(result, monkeypatch):
    monkeypatch.setattr(copc, "_LEAF_POINTS", 300)
    monkeypatch.setattr(copc, "_BRANCH_POINTS", 6000)
    path, expected = result.export("copc").path, by_time(*result.files)
    assert_holds([path], expected)
    points = np.column_stack([expected[name] for name in "xyz"])
    with laspy.CopcReader.open(path) as reader:
        assert max(key.level for key in reader.root_page.entries) >= 2
        assert 1000 < len(reader.query(level=0)) < len(points) / 2
        for corner in ([45.005, 3.005, -50], [2.005, 2.005, -50], [70.005, 25.005, -50]):
            low, high = ORIGIN + corner, ORIGIN + corner + [8.0002, 8.0002, 100]
            found = reader.query(laspy.Bounds(low + 1e-4, high))
            assert len(found) == ((points >= low - 1e-6) & (points <= high)).all(axis=1).sum() > 0


@pytest.mark.pdal
@pytest.mark.parametrize("form", ["copc", "laz", "ply", "per-cluster", "representatives"])
def test_pdal_reads_the_counts_and_ids(result, form):
    import pdal

    path, labels = result.export(form, where="points > 10").path, result.labels.compute()
    chosen = result.clusters.query("points > 10").cluster_id
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    ids = []
    for each in paths:
        (pipeline := pdal.Reader(str(each)).pipeline()).execute()
        ids += pipeline.arrays[0]["ClusterID"].tolist()
    assert sorted(ids) == sorted(chosen if form == "representatives" else labels[np.isin(labels, chosen)])


@pytest.mark.pdal
def test_ogrinfo_opens_both_layers(result):
    command = ["ogrinfo", "-so", "-al", result.path / "clusters.gpkg"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert shown.stdout.count(f"Feature Count: {len(result.clusters)}") == shown.stdout.count('"EPSG",2154') == 2


def test_ply_has_a_colour_for_each_cluster(result):
    cloud, labels = trimesh.load(result.export("ply").path), result.labels.compute()
    np.testing.assert_array_equal(cloud.vertices, result.points.compute())
    assert len(np.unique(np.column_stack([labels, cloud.colors]), axis=0)) == len(set(labels))
    assert len(np.unique(cloud.colors, axis=0)) > 10


def test_the_mesh_has_hulls_and_polygons(result):
    done, table = result.export("mesh"), result.clusters
    scene = trimesh.load(done.path, split_objects=True, group_material=False, process=False)
    points, labels = result.points.compute() - ORIGIN, result.labels.compute()
    assert len(scene.geometry) == len(table) - 1 and "1 cluster without a surface" in done.notes[0]
    for row in table.query("points > 50").itertuples():
        mesh = scene.geometry[f"cluster_{row.cluster_id}"].apply_translation(-ORIGIN)
        if row.points == 44_000:
            assert len(mesh.faces) == 2 and mesh.area == pytest.approx(43.8 * 1.25**0.5 * 39.8)
            assert (mesh.face_normals[:, 2] > 0).all()
        else:
            assert mesh.is_watertight and mesh.volume == pytest.approx(
                ConvexHull(points[labels == row.cluster_id]).volume
            )


def test_one_cluster_is_read_from_a_few_blocks_and_plotted(result, monkeypatch):
    points, labels, decoded = result.points.compute(), result.labels.compute(), []
    for cluster in result.clusters.nlargest(3, "points").cluster_id:
        found = result.cluster_points(cluster)
        np.testing.assert_array_equal(found.index, np.flatnonzero(labels == cluster))
        np.testing.assert_array_equal(found[["X", "Y", "Z"]], points[labels == cluster])
    read_ranges = Store.read_ranges

    def counted(store, name, ranges):
        decoded.extend(stop - start for start, stop in ranges if name.startswith("points/"))
        return read_ranges(store, name, ranges)

    monkeypatch.setattr(Store, "read_ranges", counted)
    assert sum(len(trace.x) for trace in result.plot([cluster]).data) == (labels == cluster).sum()
    assert 0 < sum(decoded) < 0.8 * len(points)
    monkeypatch.undo()
    assert sum(len(trace.x) for trace in result.plot().data) == len(points)


def test_refusals(result, tmp_path, capsys):
    for options, message in (
        ({"where": "hieght > 3"}, "Did you mean height"),
        ({"where": "height > 1e9"}, "No cluster"),
    ):
        with pytest.raises(InputError, match=message):
            result.export("ply", **options)
    with OutputFolder.at(result.path).claimed(), pytest.raises(BusyError):
        result.export("ply")
    assert main(["export", str(tmp_path), "--format", "ply"]) == 2 and not any(tmp_path.iterdir())
    assert "no finished run" in capsys.readouterr().err


def test_a_table_becomes_laz_and_a_new_run_withdraws_it(run, tmp_path, out):
    path, points = tmp_path / "a.csv", blobs(count=400) * 0.123456789 + ORIGIN
    rows = [f"{x!r},{y!r},{z!r},{n % 7},{n / 400},oak,{n}" for n, (x, y, z) in enumerate(points.tolist())]
    path.write_text("\n".join(["X,Y,Z,Classification,Intensity,species,tree no.", *rows, "650001,,31,0,0,elm,0"]))
    result = run(path, eps=0.06, crs="EPSG:2154")
    done = result.export("laz")
    las = laspy.read(done.path)
    np.testing.assert_allclose(las.xyz, points, rtol=0, atol=1e-8)
    assert list(las.classification) == [n % 7 for n in range(400)] and las.tree_no_.tolist() == list(range(400))
    assert las.Intensity_2[1] == 1 / 400 and las.ClusterID.tolist() == result.labels.compute()[:400].tolist()
    assert (
        las.header.parse_crs().to_epsg() == 2154 and "species" in done.notes[0] and "1 point without" in done.notes[1]
    )
    ids = laspy.read(result.export("representatives").path).ClusterID
    assert sorted(ids) == result.clusters.cluster_id.tolist()

    flat = run(write_csv(path, points[:, :2], "X,Y"), eps=0.06)
    assert not (out / "exports").exists()
    assert trimesh.load(flat.export("mesh").path).area == pytest.approx(flat.clusters.footprint_area.sum(), rel=1e-6)


@pytest.mark.slow
def test_the_command_joins_files_in_two_crss_on_two_processes(run, command, tmp_path, out):
    points = blobs() + ORIGIN
    moved = np.column_stack([*pyproj.Transformer.from_crs(2154, 25831).transform(*points.T[:2]), points[:, 2]])
    write_las(tmp_path / "in" / "a.laz", points[:1500], offset=ORIGIN, crs="EPSG:2154")
    write_las(tmp_path / "in" / "b.laz", moved[1500:], offset=moved[0].round(), crs="EPSG:25831")
    result = run(tmp_path / "in", eps=0.4, reproject="EPSG:2154", labels_only=True)
    done = command("export", out, "--format", "laz", "--workers", 2)
    assert done.returncode == 0 and "3,000 points" in done.stdout
    las = laspy.read(out / "exports" / "points.laz")
    np.testing.assert_allclose(las.xyz, points, rtol=0, atol=0.002)
    np.testing.assert_array_equal(las.ClusterID, result.labels.compute())


@pytest.mark.slow
def test_exports_and_classes_on_object_storage(s3, run, tmp_path):
    path, out = write_las(tmp_path / "a.laz", blobs()), f"s3://{BUCKET}/exported"
    remote, local = run(path, out, eps=0.4), run(path, eps=0.4)
    (tmp_path / "classes.csv").write_text("cluster_id,class\n0,6\n")
    for result in (remote, local):
        for form in EXPORT_NAMES:
            result.export(form)
        result.label(tmp_path / "classes.csv", majority="UserData", rules=["5: height > 1"])
    made = {str(path.relative_to(local.path)): path.read_bytes() for path in local.path.glob("exports/**/*.*")}
    assert len(made) > 10 and {name: (remote.path / name).read_bytes() for name in made} == made
    assert main(["label", out]) == 0 and remote.cluster_points(0).equals(local.cluster_points(0))
    run(path, out, eps=0.5)
    # SeaweedFS lists an emptied folder for a while.
    assert not any(s3.size(name) for name in s3.find(f"{BUCKET}/exported/exports"))
