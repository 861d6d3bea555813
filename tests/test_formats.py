"""PLY, PCD, PTS, PTX, E57, EPT and Parquet in and out, and what else lies in a survey's folder."""

import csv
import struct
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clusterlib import InputError
from clusterlib.io import source, tabular
from clusterlib.io.formats import open_source
from clusterlib.io.storage import write_bytes
from clusterlib.paths import user_path
from clusterlib.pipeline.survey import open_sources
from clusterlib.settings import Settings
from tests.format_files import write_bare_e57, write_e57, write_ept, write_pcd, write_ply
from tests.services import BUCKET, seaweedfs
from tests.sources import labelled_copy, survey_of, values
from tests.support import blobs, patch, reference, write_csv, write_las

XYZ = np.round(blobs(count=300, centres=3) * 64) / 64
RECORDS = np.rec.fromarrays(
    [*(XYZ + [515_000.1, 0, 0]).T, np.arange(300) % 256, 2**60 + np.arange(300)],
    [("x", "f8"), ("y", "f4"), ("z", "f4"), ("intensity", "u1"), ("tag", "i8")],
)
ENCODINGS = [
    *((write_ply, "ply", name) for name in ("ascii", "binary_little_endian", "binary_big_endian")),
    *((write_pcd, "pcd", name) for name in ("ascii", "binary", "binary_compressed")),
]
CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
UPRIGHT = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"


@pytest.fixture
def small_parts(monkeypatch):
    for name in ("las", "text"):  # Loaded later, they would keep the small size for every test that follows.
        import_module(f"clusterlib.io.{name}")
    for module in (source, tabular):
        monkeypatch.setattr(module, "PART_POINTS", 70)


def samples(data):
    with (data / "SOURCES.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {data / row["path"]: int(row["points"]) for row in rows if row["path"].startswith("formats/")}


@pytest.mark.parametrize(("write", "suffix", "encoding"), ENCODINGS)
def test_records_keep_every_value(write, suffix, encoding, small_parts, tmp_path):
    copy = labelled_copy(write(tmp_path / f"a.{suffix}", RECORDS, encoding), tmp_path)
    for table in map(pd.read_parquet, (copy, labelled_copy(copy, tmp_path))):
        assert list(table) == ["X", "Y", "Z", "Intensity", "tag", "Height", "ClusterID"]
        for name, own in zip(table, RECORDS.dtype.names, strict=False):
            assert table[name].tolist() == RECORDS[own].tolist()
        assert table["ClusterID"].tolist() == (4 * table["Height"]).tolist() == list(range(300))


@pytest.mark.parametrize(("write", "suffix", "encoding"), ENCODINGS)
@pytest.mark.parametrize("count", [290, 301, 10**15])
def test_a_wrong_count_is_refused(write, suffix, encoding, count, tmp_path):
    with pytest.raises(InputError, match=rf"a\.{suffix}: .*counts {count:,} points"):
        values(write(tmp_path / f"a.{suffix}", RECORDS, encoding, count))


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
def test_a_mesh_gives_its_vertices_and_says_so(encoding, tmp_path):
    path = write_ply(tmp_path / "a.ply", RECORDS, encoding, faces=50)
    assert values(path, ["X"])[:, 0].tolist() == RECORDS["x"].tolist()
    assert "50 face" in survey_of(path).notes[0]


@pytest.mark.parametrize("encoding", ["binary", "binary_compressed"])
def test_pcd_colours_padding_and_arrays(encoding, tmp_path):
    records = np.zeros(50, [("x", "f4"), ("y", "f4"), ("_", "u1", 4), ("rgb", "f4"), ("bins", "i4", 2)])
    records["rgb"] = np.uint32(0xFF8A0B0C).view("f4")  # As a float, this is a NaN.
    records["bins"] = np.arange(100).reshape(50, 2)
    copy = labelled_copy(write_pcd(tmp_path / "a.pcd", records, encoding), tmp_path)
    assert values(copy, ["Red", "Green", "Blue", "bins__0001"]).tolist() == [[138, 11, 12, n] for n in range(1, 100, 2)]
    assert pd.read_parquet(copy)["rgb"].to_numpy().tobytes() == records["rgb"].tobytes()


def test_pts_of_several_scans_or_without_a_count(tmp_path):
    (path := tmp_path / "a.pts").write_text("2\n1 2 3 -7\n\n4 5 6 8\n0\n1\n7 8 9.5 0\n")
    copy = labelled_copy(path, tmp_path)
    assert values(copy, ["Z", "Intensity", "Scan"]).tolist() == [[3, -7, 0], [6, 8, 0], [9.5, 0, 2]]
    path.write_text("1\n1,250 2,500 3,125\n")
    assert values(path).tolist() == [[1.25, 2.5, 3.125]]
    path.write_text("1 2 3\n4 5 6\n")
    assert values(path).tolist() == [[1, 2, 3], [4, 5, 6]]
    for count, message in ((1, "line 3 should be part of a scan's header"), (3, "counts 3 points, and 2 follow")):
        path.write_text(f"{count}\n1.00 2.00 3.00\n4.00 5.00 6.00\n")
        with pytest.raises(InputError, match=message):
            values(path)


def test_ptx_scans_are_registered_and_empty_cells_excluded(tmp_path):
    turned = "10 20 30\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n"
    (path := tmp_path / "a.ptx").write_text(f"2\n1\n{turned}1 2 3 0.25\n0 0 0 0.5\n1\n1\n{UPRIGHT}1 2 3 0.75")
    expected = [[8, 21, 33, 1, 0.25], [np.nan, np.nan, np.nan, 0, 0.5], [1, 2, 3, 1, 0.75]]
    np.testing.assert_array_equal(values(labelled_copy(path, tmp_path), [*"XYZ", "ScannerX", "Intensity"]), expected)


def test_e57_poses_invalid_points_and_fields_that_one_scan_lacks(small_parts, tmp_path):
    first = dict(zip(CARTESIAN, XYZ.T, strict=True))
    invalid = np.arange(300) % 7 == 0
    second = first | {"cartesianInvalidState": 2 * invalid.astype("b"), "intensity": np.arange(300, dtype="f")}
    scans = [(first, [1.0, 0, 0, 0], [0.0, 0, 0]), (second, [0.5**0.5, 0, 0, 0.5**0.5], [515_000.1, 5_400_000.1, 3])]
    path = write_e57(tmp_path / "a.e57", scans)
    assert len(open_source(path).spans()) == 2
    turned = np.where(invalid[:, None], np.nan, XYZ[:, [1, 0, 2]] * [-1, 1, 1] + scans[1][2])
    copy = labelled_copy(path, tmp_path)
    np.testing.assert_allclose(values(copy), np.vstack([XYZ, turned]), 0, 1e-8)
    np.testing.assert_array_equal(values(copy, CARTESIAN), np.vstack([XYZ, XYZ]))
    np.testing.assert_array_equal(values(copy, ["Intensity"])[:, 0], [*[np.nan] * 300, *range(300)])
    patch(path, 2000, b"damage")
    with pytest.raises(InputError, match=r"a\.e57: it is damaged"):
        values(path)


def test_e57_in_spherical_coordinates_without_a_pose(tmp_path):
    fields = {"sphericalRange": [2.0, 4], "sphericalAzimuth": [np.pi / 2, np.pi], "sphericalElevation": [0, np.pi / 6]}
    path = write_bare_e57(tmp_path / "a.e57", fields)
    np.testing.assert_allclose(values(path), [[0, 2, 0], [-(12**0.5), 0, 2]], 0, 1e-12)


@pytest.mark.parametrize("data_type", ["laszip", "binary", "zstandard"])
def test_an_ept_folder_is_one_input(data_type, small_parts, tmp_path):
    index = write_ept(tmp_path / "survey" / "town", XYZ, data_type)
    for place in (tmp_path / "survey", index.parent, index, tmp_path / "survey" / "**" / "*"):
        survey = survey_of(tmp_path / "survey", place)
        assert (survey.stems, survey.points, survey.frame.unit.name) == (["town"], 300, "US survey foot")
    copy = labelled_copy(index, tmp_path)
    np.testing.assert_array_equal(values(copy), XYZ)
    assert survey_of(copy).frame.crs == survey.frame.crs
    node = max((index.parent / "ept-data").iterdir())
    node.write_bytes(node.read_bytes()[:-30])
    with pytest.raises(InputError, match="1-1-0-0"):
        values(index)


def test_parquet_keeps_columns_of_any_type(small_parts, tmp_path):
    table = pd.DataFrame(XYZ, columns=["east", "north", "elev"]).assign(kind=pd.Categorical(["oak", "ash"] * 150))
    table.to_parquet(path := tmp_path / "a.parquet", row_group_size=30)
    assert (open_source(path).dimensions, len(open_source(path).spans())) == (("X", "Y", "Z"), 5)
    pd.testing.assert_frame_equal(pd.read_parquet(labelled_copy(path, tmp_path))[list(table)], table)


@pytest.mark.parametrize("suffix", ["ply", "pcd", "pts", "ptx", "e57", "parquet", "xyz"])
def test_a_file_that_is_not_what_its_name_says(suffix, tmp_path):
    (path := tmp_path / f"a.{suffix}").write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(InputError, match=rf"a\.{suffix}: "):
        survey_of(path)


def test_notes_and_lists_beside_a_survey_are_passed_over_and_damaged_points_are_not(tmp_path):
    write_las((folder := tmp_path / "survey") / "a.las", XYZ)
    (folder / "b.txt").write_text("X Y Z\n1 2 3\n")
    notes = "Survey of 2024\n\nFlown at 900 m with 12 strips.\nThe columns are:\nX Y Z\nAll rights reserved.\n"
    (folder / "README.txt").write_text(notes)
    (folder / "windows.txt").write_text(notes, "cp1252", newline="\r\n")
    (folder / "tiles.csv").write_text("tile,points,area\na.las,300,400.5\n")
    (folder / "sizes.txt").write_text("a.las 300 9375\n")
    (folder / "empty.txt").touch()
    (folder / "d.las.gz").touch()
    survey = survey_of(folder)
    assert survey.stems == ["a", "b"]
    assert "6 files without a readable table of points: README.txt" in survey.notes[0]
    with pytest.raises(InputError, match=r"README\.txt"):
        values(survey_of(folder, folder / "README.txt").sources[0].path)
    for content in (
        b"U V W\n1 2 3\n",
        b"X,Yy,Z,code\n1,2,3,oak\n",
        "X Y Z\n1 2 3\n".encode("utf-16"),
        b"1 2 3\n" + b"\0" * 100,
    ):
        (folder / "c.txt").write_bytes(content)
        with pytest.raises(InputError, match=r"c\.txt"):
            survey_of(folder)


def test_files_of_many_formats_form_one_cloud(run, tmp_path):
    folder, shares = tmp_path / "survey", np.array_split(XYZ, 5)
    write_ept(folder / "a", shares[0], "laszip")
    write_ply(folder / "b.ply", np.rec.fromarrays(shares[1].T, names="x,y,z"), "binary_big_endian")
    write_pcd(folder / "c.pcd", np.rec.fromarrays(shares[2].T, names="x,y,z"), "binary_compressed")
    write_e57(folder / "d.e57", [(dict(zip(CARTESIAN, shares[3].T, strict=True)), [1.0, 0, 0, 0], [0.0, 0, 0])])
    write_csv(folder / "e.xyz", shares[4], "")
    write_ply(folder / "f.ply", RECORDS[["x", "y"]][:0], "ascii")
    (folder / "g.csv").touch()
    result = run(folder, eps=0.5, tile_points=100)
    assert [path.name for path in result.files] == [*(f"{n}.parquet" for n in "abcd"), "e.csv", "f.parquet", "g.csv"]
    tables = [(pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path) for path in result.files]
    assert [len(table) for table in tables] == [60] * 5 + [0, 0]
    np.testing.assert_array_equal(pd.concat(tables[:5])[list("XYZ")], XYZ)
    np.testing.assert_array_equal(pd.concat(tables[:5])["ClusterID"], reference(XYZ, 0.5, 5))


def test_public_samples_have_their_counts(data):
    for path, count in samples(data).items():
        if count:
            assert len(values(survey_of(path).sources[0].path)) == count
        else:
            with pytest.raises(InputError, match=f"{path.name}: there are no points"):
                survey_of(path)


@pytest.mark.pdal
@pytest.mark.slow
def test_public_samples_read_as_in_pdal(data):
    import pdal

    names = ["binary_labelled.ply", "binary_autzen_utm.pcd", "leica.pts", "multi_transform.ptx", "ept_small/ept.json"]
    for path in [*(data / "formats" / name for name in names), data / "formats" / "two_scans.e57"]:
        (pipeline := pdal.Reader(str(path)).pipeline()).execute()
        np.testing.assert_allclose(values(path), pipeline.arrays[0][["X", "Y", "Z"]].tolist(), 0, 1e-8)


@pytest.mark.slow
def test_public_samples_that_are_not_las_run(run, data):
    counts = {path: count for path, count in samples(data).items() if path.suffix not in (".las", ".laz")}
    result = run(list(counts), eps=0.002, labels_only=True)
    assert [len(values(path)) for path in result.files if "zero" not in path.name] == [
        counts[path] for path in sorted(counts, key=str) if counts[path]
    ]


@pytest.mark.slow
def test_public_samples_read_alike_from_s3(data, tmp_path, monkeypatch):
    with seaweedfs(tmp_path) as environment:
        # A client that is kept would go on using this server's port in other tests.
        monkeypatch.setattr("s3fs.S3FileSystem._cache", {})
        for name, value in (environment | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(name, value)
        bucket = user_path(f"s3://{BUCKET}/formats")
        for path in filter(Path.is_file, (data / "formats").rglob("*")):
            write_bytes(bucket / str(path.relative_to(data / "formats")), path.read_bytes())
        write_bytes(bucket / "copy.parquet", labelled_copy(data / "formats" / "leica.pts", tmp_path).read_bytes())
        remote, problems = open_sources([str(bucket)], Settings())
        assert (len(remote), problems) == (len(samples(data)) + 1, [])
        for path in (each.path for each in remote if each.points != 0):
            name = str(path).removeprefix(f"{bucket}/").replace("copy.parquet", "leica.pts")
            np.testing.assert_array_equal(values(path), values(data / "formats" / name))


@pytest.mark.slow
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    write_ply(tmp_path / "a.ply", RECORDS, "ascii", 10**12)
    write_pcd(tmp_path / "b.pcd", RECORDS, "binary", 10**12)
    (tmp_path / "c.pts").write_text(f"{10**12}\n1 2 3\n")
    (tmp_path / "d.ptx").write_text(f"{10**6}\n{10**6}\n{UPRIGHT}1 2 3 4\n")
    header = "FIELDS x\nSIZE 4\nTYPE F\nCOUNT {}\nPOINTS {}\nDATA binary_compressed\n"
    (tmp_path / "e.pcd").write_text(header.format(10**10, 1))
    (tmp_path / "f.pcd").write_bytes(header.format(1, 10**9).encode() + struct.pack("<II", 10**8, 4 * 10**9))
    for name in ("g.ply", "h.xyz", "i.pts", "j.ptx"):
        (tmp_path / name).write_bytes(b"1" * 2**21)
    for name in ("f.pcd", "g.ply", "h.xyz", "i.pts", "j.ptx"):
        with (tmp_path / name).open("ab") as file:
            file.truncate(2**33)
    patch(write_las(tmp_path / "k.las", XYZ), 247, struct.pack("<Q", 10**12))
    patch(write_las(tmp_path / "l.laz", XYZ), 247, struct.pack("<Q", 10**12))
    script = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from clusterlib.pipeline.survey import Settings, open_sources
print(*open_sources([{str(tmp_path)!r}], Settings())[1], sep="\\n")
"""
    problems = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert ["is the limit" in line or "1,000,000,000,000 points" in line for line in problems.splitlines()] == [
        True
    ] * 12
