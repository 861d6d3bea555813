"""The report's views against the points themselves, and its words. tests/test_report_page.py opens it in a browser."""

import base64
import io
import json
import re
import zlib

import numpy as np
import pytest
from PIL import Image
from scipy.cluster import hierarchy
from scipy.spatial import KDTree

from clusterlib.prepare.frame import Frame
from clusterlib.report import charts
from clusterlib.report.colours import cluster_colours
from clusterlib.report.listing import choose_rows, dominant_cluster
from clusterlib.report.notebook import plot_points
from clusterlib.report.page import render
from clusterlib.report.sketch import Points, merge_sketches, plan_sketch, sketch
from clusterlib.report.verdict import judge
from clusterlib.report.views import Views
from clusterlib.report.window import choose_window
from clusterlib.units import METRE
from tests.support import blobs, read_xyz, write_csv, write_las, written_labels

XYZ = ("X", "Y", "Z")


def page_data(folder):
    text = (folder / "report.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', text, re.DOTALL)[1]), text


def sampled_points(view):
    def unpack(text, dtype):
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)

    shares = np.array([unpack(axis, "<f4") for axis in view["shares"]], float).T
    return view["low"] + shares * np.subtract(view["high"], view["low"]), unpack(view["ids"], "<i4")


def table_of(points, ids, stability):
    clusters, sizes = np.unique(ids[ids >= 0], return_counts=True)
    table = {"cluster_id": clusters, "points": sizes, "stability": stability, "silhouette": 2 * stability - 1}
    for axis, values in zip("xy", points[:2, ids >= 0], strict=True):
        for end, reduce, start in (("min", np.minimum, np.inf), ("max", np.maximum, -np.inf)):
            table[f"{end}_{axis}"] = np.full(len(clusters), start)
            reduce.at(table[f"{end}_{axis}"], ids[ids >= 0], values)
    return table


def plan_for(points, table, count=None):
    window = choose_window(XYZ, Frame(METRE), points[:, ::20], points, count or points.shape[1])
    rows = np.union1d(*choose_rows(table))
    boxes = np.array([[table[f"{end}_{axis}"][rows] for axis in "xy"] for end in ("min", "max")]).transpose(2, 0, 1)
    return plan_sketch(window, 0, dominant_cluster(table), (points.shape[1], 0), rows, table["points"][rows], boxes)


def summary_of(sizes, noise=0, excluded=0, **parameters):
    return {
        "points": int(np.sum(sizes)) + noise + excluded,
        "clusters": len(sizes),
        "noise_points": noise,
        "excluded_points": excluded,
        "parameters": {"algorithm": "dbscan", "dims": XYZ} | parameters,
        "metrics": {},
        "stability": {"resamples": [{}, {}]},
    }


def test_each_pixel_shows_its_highest_clustered_point_at_any_tiling():
    random = np.random.default_rng(1)
    points = random.uniform(0, [[90], [60], [9]], (3, 300_000)) + [[512_000], [5_403_000], [200]]
    ids = ((points[0] - 512_000) // 3 * 20 + (points[1] - 5_403_000) // 3).astype(np.int32)
    ids[::7] = -1
    table = table_of(points, ids, random.random(600))
    plan, rows = plan_for(points, table), np.arange(len(ids))
    classes = (ids % 5).astype(np.uint8)

    def drawn(tiles):
        reads = [(Points(points[:, own], classes[own], own, ids[own]), True) for own in tiles]
        return merge_sketches(plan, [sketch(plan, [read]) for read in reads])

    whole, tiled = drawn([rows]), drawn(np.array_split(np.argsort(points[2] + points[0]), 7))
    np.testing.assert_array_equal(whole.keys, tiled.keys)
    np.testing.assert_array_equal(whole.sample.rows, tiled.sample.rows)
    assert tiled.drawn == len(ids) and len(tiled.outlines) == 7

    window, expected = plan.window, np.full(plan.window.shape, -9)
    column = np.digitize(points[0], np.linspace(window.low[0], window.high[0], window.shape[1] + 1)) - 1
    row = np.digitize(points[1], np.linspace(window.high[1], window.low[1], window.shape[0] + 1)) - 1
    order = np.lexsort((points[2], ids >= 0))
    expected[row[order], column[order]] = ids[order]
    raster = tiled.raster(window)
    # All but the rare pixels in which two heights differ by under a millionth of the range.
    assert np.count_nonzero(np.where(raster.keys == 0, -9, raster.marks().ids) != expected) <= 2
    assert 98_000 < np.count_nonzero(tiled.sample.in_overview) < 102_000
    for cluster in plan.listed[::20]:
        assert np.count_nonzero(tiled.sample.ids == cluster) > 0.8 * table["points"][cluster]


@pytest.mark.slow
def test_a_million_clusters_of_pure_static_keep_within_the_sizes():
    random = np.random.default_rng(2)
    points = random.uniform(0, [[900], [900], [60]], (3, 2_500_000))
    ids = (random.permutation(points.shape[1]) % 1_000_000).astype(np.int32)
    table = table_of(points, ids, random.random(1_000_000))
    plan = plan_for(points, table, 10**9)
    read = Points(points, random.integers(256, size=len(ids), dtype=np.uint8), np.arange(len(ids)), ids)
    views = Views(plan, sketch(plan, [(read, True)]), table, True)
    summary = summary_of(table["points"]) | {"unit": "metre", "crs": None, "tiles": 1, "pointquilt": "0"}
    summary |= {"files": [{"input": "é" * 250, "points": 1}] * 50_000, "warnings": ["<" * 9000] * 9000}
    summary |= {"timings": {"total": 1.0}, "verdict": judge(summary, table)}
    assert 9e6 < len(render(summary, "DBSCAN", "m", table, views, [])) < 15e6
    assert len(views.preview("static")) <= 300_000


def test_the_page_holds_every_point_with_its_label_and_no_folder(run, tmp_path, out):
    xyz = np.vstack([blobs(), [1_000_000, 0, 0]]) + [500_000, 5_000_000, 0]
    classes = np.where(np.arange(len(xyz)) % 4 == 1, 2, 6)
    path = write_las(tmp_path / "secret" / "a.laz", xyz, offset=(500_000, 5_000_000, 0), classification=classes)
    result = run(path, eps=0.5, exclude_classes=[2], tile_points=800, stability=1)
    data, text = page_data(out)
    points, ids = sampled_points(data["view"])

    distances, rows = KDTree(read_xyz(path)).query(points)
    assert distances.max() < 1e-4 and sorted(rows) == list(range(3000))
    np.testing.assert_array_equal(ids, written_labels(result)[rows])
    assert data["view"]["high"][0] < 500_030 and "leaving out 1 far outside" in text
    assert len(data["view"]["outlines"]) == result.summary["tiles"] > 1
    assert [each["name"] for each in data["view"]["colourings"]] == ["Cluster", "Stability", "Class", "Height"]
    columns = {column["name"]: column["values"] for column in data["clusters"]["columns"]}
    for name in ("cluster_id", "points", "stability", "height"):
        np.testing.assert_array_equal(columns[name], result.clusters[name])
    assert "a.laz" in text and "secret" not in text and tmp_path.name not in text and "tcp://" not in text
    assert result.summary["verdict"]["headline"] in text

    picture = np.asarray(Image.open(io.BytesIO((out / "preview.png").read_bytes())).convert("RGB"))
    largest = cluster_colours(np.array([result.clusters.points.idxmax()]))[0]
    assert (picture == largest).all(axis=2).any()


@pytest.mark.parametrize("longitude", [11.0, 179.9999])
def test_degrees_are_drawn_in_true_proportions(run, tmp_path, out, longitude):
    metres = np.random.default_rng(3).uniform(0, [40, 40, 2], (1500, 3))
    xyz = metres / [55_800, 111_412, 1] + [longitude, 60, 0]
    xyz[:, 0] = (xyz[:, 0] + 180) % 360 - 180
    run(write_las(tmp_path / "a.laz", xyz, scale=(1e-7, 1e-7, 0.001), crs="EPSG:4326"), eps=2)
    view = page_data(out)[0]["view"]
    np.testing.assert_allclose((np.subtract(view["high"], view["low"]) * view["scales"])[:2], 41.2, rtol=0.01)
    assert len(sampled_points(view)[1]) == 1500


def test_an_empty_height_column_gives_a_flat_view(run, tmp_path, out):
    run(write_csv(tmp_path / "a.csv", blobs(count=300) * [1, 1, np.nan]), eps=0.5, dims="X,Y", title="<Mill Lane>")
    data, text = page_data(out)
    assert data["view"]["names"] == ["X", "Y"] and len(sampled_points(data["view"])[1]) == 300
    assert "<h1>&lt;Mill Lane&gt;</h1>" in text


def test_a_saved_model_is_named_without_its_folder(run, tmp_path, out):
    path = write_csv(tmp_path / "a.csv", blobs(count=400)[:, :1], "Width")
    run(path, tmp_path / "secret", algorithm="kmeans", k=3, dims="Width")
    run(path, model=tmp_path / "secret" / "model.json")
    data, text = page_data(out)
    assert "<td>model.json</td>" in text and "secret" not in text
    assert data["view"]["names"] == ["Width", "Row"] and len(sampled_points(data["view"])[1]) == 400


@pytest.mark.parametrize(
    ("sizes", "stability", "others", "level", "headline"),
    [
        ([], [], {"excluded": 9}, "poor", "Nothing was clustered"),
        ([], [], {"noise": 9}, "poor", "No clusters were found"),
        ([9] * 5, [0.75] * 5, {"noise": 2}, "good", "5 clusters found, all of them stable"),
        ([9] * 5, [1, 1, 1, 1, 0.2], {}, "good", "5 clusters found, most of them stable"),
        ([9] * 5, [1, 1, 1, 0.7, 0.2], {}, "review", "5 clusters found, some of which need review"),
        ([9] * 5, [1, 1, 0.6, 0.7, 0.2], {}, "poor", "5 clusters found, but most points are in unstable ones"),
        ([9] * 5, [np.nan] * 5, {}, "review", "5 clusters found, not tested for stability"),
        ([9] * 5, [1] * 5, {"noise": 46}, "poor", "5 clusters found, but most points are noise"),
        ([900, 9, 9], [1] * 3, {}, "review", "3 clusters found, but one may join several objects"),
        ([900, 500], [1] * 2, {}, "good", "2 clusters found, all of them stable"),
        ([900, 9, 9, 9], [1] * 4, {"k": 4}, "good", "4 clusters found, all of them stable"),
    ],
)
def test_the_verdict_names_the_gravest_finding(sizes, stability, others, level, headline):
    table = {"cluster_id": np.arange(len(sizes)), "points": np.array(sizes), "stability": np.array(stability, float)}
    verdict = judge(summary_of(sizes, **others), table)
    assert (verdict["level"], verdict["headline"]) == (level, headline)


def test_the_dendrogram_has_scipys_last_merges_and_the_cut():
    merges = hierarchy.linkage(blobs(count=200), "ward")
    tree, cut = charts.dendrogram(merges, None, 5)["data"]
    expected = hierarchy.dendrogram(merges, 40, "lastp", no_plot=True)
    np.testing.assert_allclose(np.reshape(tree["y"], (-1, 5))[:, :4].astype(float), expected["dcoord"])
    assert hierarchy.fcluster(merges, cut["y"][0], "distance").max() == 5


def test_a_notebook_figure_keeps_map_coordinates_within_float32():
    points = blobs().T + [[512_000], [5_403_000], [0]]
    figure = plot_points(points, np.arange(3000) % 5 - 1, ("<b>X", "Y", "Z"))
    assert sum(len(trace.x) for trace in figure.data) == 3000 and len(figure.data) == 5
    assert max(np.abs(trace.y).max() for trace in figure.data) < 1000
    assert figure.layout.scene.xaxis.title.text.startswith("\u2039b>X from 51")
