"""CSV in and out."""

import csv

import numpy as np
import pytest

from clusterlib import InputError
from tests.support import blobs, reference, write_csv, write_las, written_labels

ROWS = [["1.50", "2", "3e0"], ["1.5", "2.1", "3"], ["40", "2", "3"]]


def read_rows(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_fields_keep_their_text(run, tmp_path):
    notes = ["007", 'oak, "old"\nleaning', "Forêt"]
    rows = [["X", "Y", "Z", "note, free"], *([*row, note] for row, note in zip(ROWS, notes, strict=True))]
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    labels = ["ClusterID", "0", "0", "-1"]
    (output,) = run(tmp_path / "a.csv", eps=0.5, min_samples=2).files
    assert read_rows(output) == [[*row, label] for row, label in zip(rows, labels, strict=True)]


@pytest.mark.parametrize(
    ("header", "delimiter", "newline"),
    [("\ufeffX,Y,Z", ",", "\r\n"), ("x;y;z", ";", "\n  \n"), ('"X"\t"Y"\t"Z"', "\t", "\n\n"), ("X, Y, Z", ", ", "\r")],
)
def test_common_ways_of_saving(header, delimiter, newline, run, tmp_path):
    (tmp_path / "a.csv").write_bytes(newline.join([header, *map(delimiter.join, ROWS)]).encode())
    result = run(tmp_path / "a.csv", eps=0.5, min_samples=2)
    assert [row[-1] for row in read_rows(result.files[0], delimiter[0])] == ["ClusterID", "0", "0", "-1"]
    np.testing.assert_array_equal(result.points.compute(), np.array(ROWS, float))


def test_missing_values_exclude_only_their_rows(run, tmp_path):
    (tmp_path / "a.csv").write_text(
        "X,Y,Z,ClusterID\n0,0,0,9\n0,,0,9\nnan,0,0,9\n0,0,-1.7e308,9\n0,0,0.1,9\n0,0,NA,9\n"
    )
    result = run(tmp_path / "a.csv", eps=0.5, min_samples=2, tile_points=1)
    assert read_rows(result.files[0])[0] == ["X", "Y", "Z", "ClusterID"]
    assert written_labels(result).tolist() == [0, -2, -2, -2, 0, -2]
    assert any("4 points lack" in warning for warning in result.summary["warnings"])
    assert written_labels(run(tmp_path / "a.csv", eps=0.5, min_samples=2, dims="X,Y")).tolist() == [0, -2, -2, 0, 0, 0]


def test_tables_without_height_or_without_coordinates(run, tmp_path):
    points = blobs()[:, :2]
    flat = run(write_csv(tmp_path / "flat.csv", points, "X,Y"), eps=0.2, tile_points=500)
    np.testing.assert_array_equal(written_labels(flat), reference(points, 0.2, 5))
    assert "centroid_z" not in flat.clusters
    table = run(write_csv(tmp_path / "table.csv", points, "dbh,age"), eps=0.2, dims="dbh,age", tile_points=500)
    np.testing.assert_array_equal(written_labels(table), reference(points, 0.2, 5))


@pytest.mark.slow
def test_a_long_file_beside_las_and_a_header_alone(run, tmp_path):
    points = np.round(blobs(0, 620_000, 4000, 700) * 64) / 64
    (tmp_path / "a.csv").write_text("X,Y,Z")
    paths = [tmp_path / "a.csv", write_csv(tmp_path / "b.csv", points[:-500]), tmp_path / "c.laz"]
    write_las(paths[2], points[-500:], scale=1 / 64)
    result = run(paths, eps=0.4, labels_only=True)
    assert result.files[0].read_text() == "X,Y,Z,ClusterID\n"
    assert len(result.labels.chunks[0]) == 3
    expected = reference(points, 0.4, 5)
    np.testing.assert_array_equal(result.labels.compute(), expected)
    np.testing.assert_array_equal(np.loadtxt(result.files[1], delimiter=",", skiprows=1)[:, 3], expected[:-500])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"X,Y,Z\n1,2,3\n1,two,3\n", "row 3 has 'two' under Y"),
        (b"X;Y;Z\n1,5;2,5;3\n", "row 2 has '1,5' under X.*decimal point"),
        (b"X,Y,Z\n1,2,3\n1,2\n", "Row #3: Expected 3 columns, got 2"),
        (b"1,2,3\n4,5,6\n", "no dimension X"),
        (b"X,Y,Z,x\n1,2,3,4\n", "2 columns named X"),
        ("X,Y,Z\n1,2,3\n".encode("utf-16"), "UTF-8"),
        (b"X,Y,Z,n\n1,2,3,\xe9\n", "UTF-8"),
        (b'X,Y,Z,n\n1,2,3,"open\n4,5,6,b\n7,8,9,c\n', "quote"),
        (b"", "empty"),
        (b"X" * 2**21, "over 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_named(content, message, run, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.csv: .*{message}"):
        run(tmp_path / "a.csv", eps=1)
