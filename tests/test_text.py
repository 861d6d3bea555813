"""Delimited text in and out."""

import csv

import numpy as np
import pandas as pd
import pytest

from clusterlib import InputError
from clusterlib.io import text
from clusterlib.io.formats import open_source
from tests.sources import labelled_copy, survey_of, values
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


POINTS = [[515000.25, 5400000.5, -3], [515001.125, 5400002, 12.75], [515040, 5400001.5, 0.5]]


def saved(header="X,Y,Z", row="{},{},{}", newline="\n", decimal="."):
    rows = [row.format(*(str(value).replace(".", decimal) for value in point)) for point in POINTS]
    return newline.join([header, *rows] if header else rows)


WAYS = {
    "bom and crlf": "\ufeff" + saved(newline="\r\n") + "\r\n",
    "carriage returns": saved("X, Y, Z", "{}, {}, {}", "\r"),
    "blank lines": "\n\n" + saved("x;y;z", "{};{};{}", "\n  \n;;\n"),
    "quoted tabs": saved('"X"\t"Y"\t"Z"', '"{}"\t"{}"\t"{}"'),
    "aligned": saved("   X    Y\t Z ", "  {}   {}\t\t{} "),
    "decimal commas": saved("X;Y;Z", "{};{};{}", decimal=","),
    "decimal commas between spaces": saved(None, "{} {} {}", decimal=","),
    "decimal commas between tabs": saved("x\ty\tz", "{}\t{}\t{}", decimal=","),
    "quoted decimal commas": saved(row='"{}","{}","{}"', decimal=","),
    "no header": saved(None),
    "names before the numbers": saved(None, "P1,{},{},{},old oak"),
    "title": saved("Plot 12, surveyed 2024\nsep=,\n\nX,Y,Z"),
    "title alone": saved("Survey of plot 12", "{} {} {}"),
    "title as wide as the rows": saved("North field survey\n", "{} {} {}"),
    "cloudcompare": saved("//X,Y,Z,Scalar field\n3", "{},{},{},7"),
    "cloudcompare with spaces": saved("//X Y Z", "{} {} {}"),
    "numpy": saved("# made by a script\n# x, y, z", "{} {} {}") + "\n# the end\n",
    "surveyor": saved("Point,Northing,Easting,Elevation,Code", "7,{1},{0},{2},TREE"),
    "units": saved("E (m) N (m) H (m)", "{} {} {}"),
    "row of units": saved("X,Y,Z\nm,m,m"),
    "index of pandas": saved(",X,Y,Z", "0,{},{},{}"),
    "closing delimiter": saved(row="{},{},{},"),
    "closing delimiter in the header": saved("X,Y,Z,"),
    "signs and groups": "X;Y;Z\n515.000,25;5 400 000,5;\N{MINUS SIGN}3\n"
    "515001,125;5.400.002;+12,75\n515040;5400001,5;0.5",
}


@pytest.mark.parametrize("content", WAYS.values(), ids=WAYS)
def test_ways_of_saving_give_the_clean_files_points_and_a_copy_that_reads_alike(content, tmp_path):
    (path := tmp_path / "a.txt").write_bytes(content.encode())
    assert values(path).tolist() == POINTS
    copy = labelled_copy(path, tmp_path)
    assert copy.suffix == ".csv"
    assert values(copy, ["X", "Y", "Z", "Height", "ClusterID"]).tolist() == [
        [*point, row / 4, row] for row, point in enumerate(POINTS)
    ]


def test_text_in_another_code_page_passes_through(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("X;Y;Z;Größe\n1,5;2;3;Forêt\n# é\n".encode("cp1252"))
    assert labelled_copy(path, tmp_path).read_text("cp1252") == "X;Y;Z;Größe;Height;ClusterID\n1,5;2;3;Forêt;0;0\n"


def test_names_give_dimensions_and_units(tmp_path):
    (path := tmp_path / "a.csv").write_text("lat,lon,alt_ft,r,g,b,scalar_Intensity\n45.1,7.2,3,4,5,6,7\n")
    assert values(path, ["X", "Y", "Z", "Red", "Blue", "Intensity", "lat"]).tolist() == [[7.2, 45.1, 3, 4, 6, 7, 45.1]]
    frame = survey_of(path).frame
    assert (frame.crs_name, frame.is_local, frame.z_factor) == ("WGS 84", True, 0.3048)
    path.write_text("Easting (ft),Northing (ft)\n1,2\n")
    assert (survey_of(path).frame.unit.name, survey_of(path, dims="Easting (ft)").columns.dims) == ("foot", ("X",))
    path.write_text("X,Y,height\n1,2,3\n")
    assert survey_of(path).columns.dims == ("X", "Y")


@pytest.mark.parametrize(("delimiter", "newline"), [(",", "\r\n"), (";", "\r"), (" ", "\n")])
@pytest.mark.parametrize("notes", [["a"], ["a", "two\nlines", 'say "so"\n\nor', "b,c;d", "\nlate", "soon\n"]])
def test_every_row_is_read_once_wherever_the_spans_meet(delimiter, newline, notes, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    rows = [[random.choice(notes), str(row), str(random.integers(10**6)), random.choice(notes)] for row in range(40)]
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        for row in [["first", "X", "Y", "last"], *rows]:
            fields = ['"{}"'.format(field.replace('"', '""')) if not field.isalnum() else field for field in row]
            file.write(delimiter.join(fields) + newline)
    for size in (7, 23, 101):
        monkeypatch.setattr(text, "PART_BYTES", size)
        assert len(open_source(path).spans()) > 3
        assert [row[:4] for row in read_rows(labelled_copy(path, tmp_path), delimiter.strip() or ",")[1:]] == rows


def test_an_error_far_down_names_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "PART_BYTES", 1000)
    for row, message in (("1,x,3", "has 'x' under Y"), ("1,2", "has 2 fields")):
        (path := tmp_path / "a.csv").write_bytes(("Title\r\nX,Y,Z\r\n" + "1,2,3\r\n\r\n" * 700 + row).encode())
        with pytest.raises(InputError, match=f"line 1,403 {message}"):
            values(path)


def test_missing_values_exclude_only_their_rows(label, tmp_path):
    (tmp_path / "a.csv").write_text(
        "X,Y,Z,ClusterID\n0,0,0,9\n0,,0,9\nnan,0,0,9\n0,0,-1.7e308,9\n0,0,0.1,9\n0,0,NA,9\n"
    )
    result = label(tmp_path / "a.csv", eps=0.5, min_samples=2, tile_points=1)
    assert read_rows(result.files[0])[0] == ["X", "Y", "Z", "ClusterID"]
    assert written_labels(result).tolist() == [0, -2, -2, -2, 0, -2]
    assert any("4 points lack" in warning for warning in result.summary["warnings"])
    assert written_labels(label(tmp_path / "a.csv", eps=0.5, min_samples=2, dims="X,Y")).tolist() == [
        0,
        -2,
        -2,
        0,
        0,
        0,
    ]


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
        (b"X,Y,Z\n1,2,3\n\n1,two,3\n", "line 4 has 'two' under Y"),
        (b"1,two,3\n1,2,3\n4,5,6\n", "line 1 has 'two' under Y"),
        (b"1 2\n1 2 3\n4 5 6\n", "line 1 has 2 fields, not 3"),
        (b"X,Y,Z\n1,2,3\n1,\xe9,3\n", "line 3 has '.' under Y"),
        (b"X,Y,Z\n1,5,2,5,3,0\n", "line 2 has 6 fields, not 3.*decimal commas"),
        (b"10,05,20,50,3,25\n11,15,20,07,3,00\n", "line 1 .*commas may be decimal marks"),
        (b"X\tY\tZ\n1,234\t2.5\t3\n", "line 2 has '1,234' under X, where ',' may be a decimal mark or set off"),
        (b"X;Y;Z\n1,5;2.500;3\n", "line 2 has '2.500' under Y, where '.' may be"),
        (b"1,5400000.5,515000.2,3.1\n2,5400001.5,515000.7,3.2\n", "line 1 .*X or a point number"),
        (b"X,Y,Z\n1,2,3\nX,Y,Z\n4,5,6\n", "line 3 has 'X' under X"),
        (b"X,Y,Z\n1,2,3\n4,5,6\nTotal: 2\n", "line 4 has 1 fields"),
        (b"id,X,Y,Z\n1,1,2,3\n2,4,5,6\nTotal,5,7,9\n", "line 4 has 'Total' under id"),
        (b"#DIV/0!,2,3\n4,5,6\n", "line 1 has '#DIV/0!' under X"),
        (b"dbh,age\n1,2\n", "no dimensions X and Y, only dbh, age.*--dims"),
        (b"X,Y,Z,x\n1,2,3,4\n", "2 columns named X"),
        ("X,Y,Z\n1,2,3\n".encode("utf-16"), "UTF-16"),
        (b'X,Y,Z,n\n1,2,3,"open\n4,5,6,b\n7,8,9,c\n', "quote in line 2"),
        (b'X,Y,n,Z\n1,2,"open,3\n4,5,b,6\n', "quote in line 2"),
        (b"ncols 3\nnrows 1\n1 2 3\n", "raster"),
        (b"", "no points"),
        (b"X,Y,Z\n\n", "no points"),
        (b"X" * 2**21, "line 1 is over 1 MiB"),
        (b"X,Y,Z\n" + b"1,2,3\n" * 200_000 + b"1" * 2**21, "line 200,002 is over 1 MiB"),
        (b"1," * 2001 + b"1\n", "over 2,000 dimensions"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_named(content, message, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.csv: .*{message}"):
        survey_of(path)
        values(path)


@pytest.mark.parametrize(
    ("row", "last", "message"),
    [
        ("{0},{0}.25,{0}.5,3.5,TREE", "1,1.5,2.5,3.5,CHECK", "point number"),
        ("{0}.000e+00 {0}.25 {0}.5 3.5", "", "point number"),
        ("{0},{0}.25,{0}.5", "", "point number"),
        ("7 {0}.25 {0}.5 {0}.75", "", "number of a scan"),
        ("{0}.25,2.5,,7", "", "empty one between"),
        ("515.{0:03};5.400.000;3", "", "'.' may be a decimal mark"),
    ],
)
def test_columns_without_a_header_are_never_shifted(row, last, message, tmp_path):
    (path := tmp_path / "a.csv").write_text("\n".join([*map(row.format, range(12)), last]))
    with pytest.raises(InputError, match=message):
        values(path)


def test_first_rows_that_look_like_something_else(tmp_path):
    (path := tmp_path / "a.csv").write_text("#A1,1.5,2,3\nB1,4.5,5,6\n")
    assert values(path).tolist() == [[1.5, 2, 3], [4.5, 5, 6]]
    path.write_text("515 000;5 400 000;12\n515 001;5 400 002;13\n")
    assert values(path).tolist() == [[515_000, 5_400_000, 12], [515_001, 5_400_002, 13]]


@pytest.mark.parametrize("index", [True, False])
def test_an_array_as_pandas_saves_it(index, tmp_path):
    pd.DataFrame(points := blobs(count=30)).to_csv(path := tmp_path / "a.csv", index=index)
    np.testing.assert_array_equal(values(path), points)
    np.testing.assert_array_equal(values(labelled_copy(path, tmp_path), ["0", "1", "2"]), points)


@pytest.mark.parametrize(
    ("top", "row", "name"),
    [
        ("species,dbh,age\noak,NA,NA", "ash,1.5,7", "dbh"),
        ("plot,2019,2020", "a,1.5,2.5", "2019"),
        ("id,,dbh", "1,,1.5", "dbh"),
        ("id,,dbh,age", "1,2,1.5,7", "dbh"),
        ("stem diameter", "1.5", "stem diameter"),
        ("intensity (a),intensity (b)", "7,1.5", "intensity (b)"),
        ("health,dbh", "good,2\naverage,1.5", "dbh"),
    ],
)
def test_tables_keep_their_header_and_every_row(top, row, name, tmp_path):
    (path := tmp_path / "a.csv").write_text(content := "\n".join([top, *[row] * 12]))
    found = values(path, survey_of(path, dims=[name]).columns.dims)
    assert (len(found), found[-1, 0]) == (content.count("\n"), 1.5)


def test_no_unit_or_height_in_a_header_is_lost_silently(tmp_path):
    def survey(header, name="a.csv", **settings):
        (tmp_path / name).write_text(f"{header}\n1,2,3\n")
        return survey_of(tmp_path / name, **settings)

    assert survey("Easting (US ft),Northing (US ft),RL").frame.unit.name == "US survey foot"
    assert survey("X,Y,elev_feet").frame.z_factor == 0.3048
    assert "has no Z" in survey("X,Y,H").notes[0]
    assert "overrules" in survey("X (ft),Y (ft),Z", crs="EPSG:25832").notes[0]
    assert not survey("X (ft),Y (ft),Z", crs="EPSG:2263").notes
    assert survey("X (m),Y (m),Z (m)", "b.csv").frame == survey("X,Y,Z", "c.csv").frame
    with pytest.raises(InputError, match="different CRSs"):
        survey_of(tmp_path / "a.csv", tmp_path / "b.csv")


@pytest.mark.filterwarnings("error")
def test_a_damaged_row_in_another_code_page_is_named_without_a_traceback(tmp_path):
    (path := tmp_path / "a.csv").write_text('X;Y;Z;n\n1;2;3;"é\n \n# a"\n# é\n ;\n1;2;é\n', "cp1252")
    with pytest.raises(InputError, match="line 7 has 3 fields"):
        values(path)
    path.write_bytes(path.read_bytes().replace(b"2;\xe9", b"2;3;"))
    assert '"é\n \n# a"' in labelled_copy(path, tmp_path).read_text("cp1252")
