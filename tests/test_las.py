"""LAS, LAZ and COPC in and out."""

import json
import struct

import laspy
import numpy as np
import pytest
import zarr
from laspy.vlrs.vlrlist import VLRList

from clusterlib import InputError
from clusterlib.io.formats import open_source
from tests.support import (
    assert_lossless,
    blobs,
    make_las,
    patch,
    read_xyz,
    record_bytes,
    reference,
    snapshot,
    write_las,
    written_labels,
)

BOUNDS_AT, ENCODING_AT, COUNT_AT = 179, 6, 107


def with_random_fields(xyz, **options):
    las = make_las(xyz, **options)
    fields = record_bytes(las)[:, 12:]
    fields[:] = np.random.default_rng(0).integers(0, 127, fields.shape)
    return las


def test_four_files_with_their_own_scaling_share_a_blob(label, tmp_path):
    blob = np.random.default_rng(0).normal(0, 0.3, (800, 3)).clip(-0.6, 0.6) + np.array([1000, 2000, 50])
    quadrants = 2 * (blob[:, 0] < 1000) + (blob[:, 1] < 2000)
    for number, scale in enumerate([0.01, 0.001, 0.0025, 0.0001]):
        write_las(
            tmp_path / "in" / f"{number}.laz", blob[quadrants == number], scale=scale, offset=(333 * number, 7, 1)
        )
    result = label(tmp_path / "in", eps=0.5, tile_points=100)
    assert [set(laspy.read(path).ClusterID) for path in result.files] == [{0}] * 4


def test_everything_in_a_rich_file_survives(label, tmp_path):
    extras = [laspy.ExtraBytesParams("height", "i2", "above ground", scales=[0.01], offsets=[5.0], no_data=[-9])]
    origin = (700_000, 6_600_000, 0)
    las = with_random_fields(blobs() + origin, scale=0.0001, offset=origin, crs="EPSG:2154+5720", extras=extras)
    las.classification[:100] = 64
    las.vlrs.append(laspy.VLR("surveyor", 7, "flight plan", b"\x00\x01binary\xff"))
    las.evlrs = VLRList([laspy.VLR("surveyor", 8, "long log", bytes(range(256)) * 400)])
    las.write(tmp_path / "rich.laz")
    (output,) = label(tmp_path / "rich.laz", eps=0.5).files
    assert_lossless(tmp_path / "rich.laz", output)
    after = laspy.read(output)
    assert len(after.evlrs) == 1
    assert after.header.parse_crs().is_compound
    np.testing.assert_array_equal(after.height, las.height)
    descriptors = [
        laspy.read(path).vlrs.get("ExtraBytesVlr")[0].record_data_bytes() for path in (tmp_path / "rich.laz", output)
    ]
    assert descriptors[1][:192] == descriptors[0]


def test_every_point_format_is_bit_identical(label, tmp_path):
    paths = [tmp_path / f"{point_format:02}.las" for point_format in range(11)]
    for point_format, path in enumerate(paths):
        with_random_fields(blobs(point_format, count=500), point_format=point_format).write(path)
    result = label(paths, eps=0.5)
    for source, output in zip(paths, result.files, strict=True):
        assert_lossless(source, output)
    # These hold wave packets from several scanner channels, which lazrs would garble.
    assert [path.name for path in result.files if path.suffix == ".las"] == ["09.las", "10.las"]
    withheld = np.concatenate([laspy.read(path).withheld for path in paths]) > 0
    np.testing.assert_array_equal(written_labels(result), reference(read_xyz(*paths), 0.5, 5, ~withheld))


@pytest.mark.slow
def test_files_around_the_batch_sizes_keep_every_time(run, tmp_path):
    counts = [49_999, 50_000, 50_001, 499_999, 500_000, 500_001]
    for count in counts:
        times = np.arange(count) + count * 1e3
        write_las(tmp_path / "in" / f"{count:06}.laz", blobs(count, count, side=900), point_format=1, gps_time=times)
    for count, path in zip(counts, run(tmp_path / "in", eps=0.01, labels_only=True).files, strict=True):
        np.testing.assert_array_equal(laspy.read(path).gps_time, np.arange(count) + count * 1e3)


@pytest.mark.slow
def test_public_format_samples(run, data, tmp_path):
    for path in sorted((data / "formats").glob("*.la[sz]")):
        if path.stem != "zero_points":
            assert_lossless(path, run(path, tmp_path / path.name, eps=50, labels_only=True).files[0])


@pytest.mark.pdal
@pytest.mark.parametrize("reader", ["pdal", "laspy"])
@pytest.mark.slow
def test_copc_of_several_spans(reader, run, tmp_path):
    import pdal

    plain, copc = write_las(tmp_path / "plain.laz", blobs(0, 600_000, 3000, 600)), tmp_path / "cloud.copc.laz"
    pdal.Pipeline(json.dumps([str(plain), {"type": "writers.copc", "filename": str(copc)}])).execute()
    assert len(open_source(copc).spans()) == 2
    result = run(copc, eps=0.3, reader=reader, labels_only=True)
    assert_lossless(copc, result.files[0])
    after = laspy.read(result.files[0])
    assert "copc" not in {record.user_id for record in [*after.vlrs, *after.evlrs]}
    expected = reference(read_xyz(copc), 0.3, 5)
    np.testing.assert_array_equal(after.ClusterID, expected)

    # PDAL's decoder is independent of the encoder, and seeks by the chunk table.
    tail = pdal.Reader.las(str(result.files[0]), start=450_000, count=150_000).pipeline()
    tail.execute()
    np.testing.assert_array_equal(tail.arrays[0]["ClusterID"], expected[450_000:])


@pytest.mark.pdal
def test_both_readers_give_the_same_store(label, tmp_path):
    for point_format in (3, 8):
        las = with_random_fields(blobs(count=40_000), point_format=point_format, scale=0.003, offset=(-1e6 / 3, 0.1, 7))
        las.write(tmp_path / f"{point_format}.laz")
    dims = "X,Y,Z,Intensity,ReturnNumber,NumberOfReturns,ScanDirectionFlag,EdgeOfFlightLine,UserData,PointSourceId,Red"
    stores = []
    for reader in ("pdal", "laspy"):
        result = label(str(tmp_path / "*.laz"), tmp_path / reader, eps=1, dims=f"{dims},GpsTime", reader=reader)
        pieces = sorted((result.path / "store.zarr" / "points").glob("*/0"))
        stores.append([zarr.open_array(piece)[:] for piece in pieces])
    assert len(stores[0]) == 2
    np.testing.assert_array_equal(*stores)


@pytest.mark.parametrize("point_format", [1, 6])
def test_extra_dimensions_never_stand_in_for_standard_ones(point_format, label, tmp_path):
    names = ["Classification", "Overlap", "Withheld", "Z", "3D_density"]
    stand_ins = [f"{number}".ljust(len(name), "#") for number, name in enumerate(names)]
    extras = [laspy.ExtraBytesParams(name, "u1") for name in stand_ins]
    classes, ones = np.arange(3000) % 3, dict.fromkeys(stand_ins, np.ones(3000))
    path = write_las(
        tmp_path / "a.laz", blobs(), point_format=point_format, extras=extras, classification=classes, **ones
    )
    expected = reference(read_xyz(path), 0.5, 5, classes != 2)
    for stand_in, name in zip(stand_ins, names, strict=True):  # laspy refuses some of these names.
        patch(path, path.read_bytes().index(stand_in.encode()), name.encode())
    np.testing.assert_array_equal(label(path, eps=0.5, exclude_classes=[2]).labels.compute(), expected)


def test_a_count_in_the_legacy_field_alone(label, tmp_path):
    path = write_las(tmp_path / "a.laz", blobs(), point_format=1, version="1.4")
    expected = reference(read_xyz(path), 0.5, 5)
    patch(path, COUNT_AT, struct.pack("<I", 3000))
    patch(path, 247, bytes(8))
    np.testing.assert_array_equal(written_labels(label(path, eps=0.5)), expected)


def test_an_earlier_cluster_id_is_replaced(label, tmp_path):
    extras = [
        laspy.ExtraBytesParams(name, kind) for name, kind in (("before", "u1"), ("ClusterID", "i8"), ("after", "f4"))
    ]
    fields = {"ClusterID": np.full(3000, 99), "before": np.arange(3000) % 256, "after": np.arange(3000)}
    path = write_las(tmp_path / "a.laz", blobs(), extras=extras, **fields)
    result = label(path, eps=0.5)
    after = laspy.read(result.files[0])
    assert list(after.point_format.extra_dimension_names) == ["before", "after", "ClusterID"]
    np.testing.assert_array_equal([after.before, after.after], [fields["before"], fields["after"]])
    np.testing.assert_array_equal(after.ClusterID, reference(read_xyz(path), 0.5, 5))
    assert "ClusterID" in result.summary["warnings"][0]


def test_undescribed_extra_bytes_stay_clear_of_the_label(label, tmp_path):
    path = tmp_path / "a.las"
    with_random_fields(blobs(), point_format=3).write(path)
    patch(path, 104, b"\0")  # The time and the colour become 14 bytes that nothing describes.
    result = label(path, eps=0.5)
    assert_lossless(path, result.files[0])
    np.testing.assert_array_equal(written_labels(result), reference(read_xyz(path), 0.5, 5))


def test_wrong_headers_change_no_label(label, tmp_path):
    clean = write_las(tmp_path / "clean.laz", blobs(), crs="EPSG:2992")
    xyz = read_xyz(clean)
    half = np.column_stack([xyz.max(axis=0), xyz.min(axis=0)]) / 2
    for name, position, data in [
        ("zero", BOUNDS_AT, bytes(48)),
        ("half", BOUNDS_AT, half.tobytes()),
        ("flag", ENCODING_AT, b"\0"),
    ]:
        path = tmp_path / f"{name}.laz"
        path.write_bytes(clean.read_bytes())
        patch(path, position, data)
        result = label(path, eps="0.1524m", tile_points=500)
        np.testing.assert_array_equal(written_labels(result), reference(xyz, 0.5, 5))
        header = laspy.read(result.files[0]).header
        np.testing.assert_array_equal([header.mins, header.maxs], [xyz.min(axis=0), xyz.max(axis=0)])


def test_empty_files_among_good_ones(label, tmp_path):
    paths = [
        write_las(tmp_path / name, blobs()[:count]) for name, count in (("a.las", 0), ("b.laz", 900), ("c.laz", 0))
    ]
    assert [len(laspy.read(path).ClusterID) for path in label(paths, eps=0.5).files] == [0, 900, 0]
    with pytest.raises(InputError, match="no points"):
        label(paths[0], eps=0.5)


def cut_short(path, keep=0.6):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep)])


def overwrite_middle(data):
    return lambda path: patch(path, path.stat().st_size // 3, data)


DAMAGE = {
    "truncated LAS": ("las", 1, cut_short, "truncated"),
    "truncated LAZ": ("laz", 6, cut_short, "truncated"),
    "half a header": ("laz", 6, lambda path: path.write_bytes(path.read_bytes()[:100]), "truncated"),
    "no bytes": ("laz", 6, lambda path: path.write_bytes(b""), "empty"),
    "a web page": ("laz", 6, lambda path: path.write_text("<html>403</html>"), "not a LAS"),
    "count too high": ("laz", 1, lambda path: patch(path, COUNT_AT, struct.pack("<I", 4_000_000_000)), "counts"),
    "count too low": ("las", 1, lambda path: patch(path, COUNT_AT, bytes(4)), "counts 0 points"),
    "count of zero": ("laz", 1, lambda path: patch(path, COUNT_AT, bytes(4)), "counts 0 points"),
    "count a little low": ("laz", 1, lambda path: patch(path, COUNT_AT, struct.pack("<I", 59_000)), "miscounted"),
    "layered count a little low": ("laz", 6, lambda path: patch(path, 247, struct.pack("<Q", 59_999)), "counts"),
    "billions of records": ("las", 1, lambda path: patch(path, 100, b"\xff" * 4), "header record"),
    "scale of zero": ("las", 1, lambda path: patch(path, 131, bytes(8)), "scale"),
    "zeroed block": ("laz", 1, overwrite_middle(bytes(4096)), "damaged"),
    "one changed byte": ("laz", 1, overwrite_middle(b"\x55"), "damaged"),
    "zeroed layer": ("laz", 6, overwrite_middle(bytes(4096)), "damaged"),
    "scrambled layer": ("laz", 6, overwrite_middle(np.random.default_rng(0).bytes(4096)), "damaged"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_leaves_earlier_results(damage, label, tmp_path, out):
    suffix, point_format, spoil, cause = DAMAGE[damage]
    write_las(tmp_path / "in" / "good.laz", blobs())
    label(tmp_path / "in", eps=0.5)
    earlier = snapshot(out)
    fields = {"point_format": point_format, "return_number": np.ones(60_000, int)}
    spoil(write_las(tmp_path / "in" / f"bad.{suffix}", blobs(count=60_000), **fields))
    inputs = snapshot(tmp_path / "in")
    with pytest.raises(InputError, match=rf"bad\.{suffix}: .*({cause}).*leave it out"):
        label(tmp_path / "in", eps=0.5)
    assert earlier.items() <= snapshot(out).items()
    assert snapshot(tmp_path / "in") == inputs
