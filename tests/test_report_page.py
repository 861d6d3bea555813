"""The report in headless Chromium, offline."""

import functools
import os
import shutil
from contextlib import ExitStack

import numpy as np
import pytest

from tests.support import blobs, write_csv, write_las

QUIET = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
MARKUP = "<script>alert(1)<b>&amp;"


@pytest.fixture
def open_report():
    """Opens a folder's report. Any error, dialog or request fails the test."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    problems = []

    # Only after the test's runs, as Playwright's event loop would get in Prefect's way.
    @functools.cache
    def browser():
        chromium = stack.enter_context(sync_playwright()).chromium
        flags = [*QUIET.split(), "--enable-unsafe-swiftshader"]
        return stack.enter_context(chromium.launch(executable_path=program, args=flags))

    def open_page(folder):
        page, address = browser().new_page(offline=True), (folder / "report.html").as_uri()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith((address, "data:", "blob:")) or problems.append(sent.url))
        page.goto(address)
        page.wait_for_selector("body[data-showing=all]")
        return page

    with ExitStack() as stack:
        yield open_page
    assert problems == []


def column(page, name):
    return [float(text.replace(",", "")) for text in page.locator(f"#clusters td.{name}").all_inner_texts()]


def points_shown(page):
    return page.evaluate(
        "byId('sample-view').data.filter(t => t.name === 'points').reduce((sum, t) => sum + t.x.length, 0)"
    )


@pytest.mark.slow
def test_the_table_sorts_and_a_click_shows_the_cluster(run, tmp_path, out, open_report):
    path = write_las(tmp_path / f"{MARKUP}.laz", blobs(count=1500), classification=np.arange(1500) % 3 + 4)
    table = run(path, eps=0.5, tile_points=500, stability=1).clusters
    page = open_report(out)
    assert page.inner_text("h1") == page.inner_text("#files th") == f"{MARKUP}.laz"
    assert column(page, "points") == sorted(table.points, reverse=True)
    page.click("#clusters th.points")
    assert column(page, "points") == sorted(table.points)
    page.click("#lists >> text=Least stable")
    np.testing.assert_allclose(column(page, "stability"), sorted(table.stability), atol=0.0051)
    page.click("#clusters th.cluster_id")
    assert column(page, "cluster_id") == list(table.cluster_id)

    scene = page.locator("#sample-view")
    assert points_shown(page) == 1500
    before = scene.screenshot()
    page.click("#clusters tbody tr >> nth=2")
    page.wait_for_selector("body[data-showing='2']")
    assert points_shown(page) == table.points[2] and scene.screenshot() != before
    assert f"{table.centroid_x[2]:.2f}" in page.inner_text("#chosen")
    page.click("#show-all")
    page.wait_for_selector("body[data-showing=all]")
    assert points_shown(page) == 1500

    seams = "byId('top-view').data.find(trace => trace.name === 'seams').x.length"
    assert page.evaluate(seams) == 0
    page.check("#seams")
    assert page.evaluate(seams) > 0
    picture = page.get_attribute("#top-view image", "href")
    page.click("#top-colours >> text=Class")
    assert "Building" in page.inner_text("#top-legend")
    page.wait_for_function("old => document.querySelector('#top-view image').href.baseVal !== old", arg=picture)


@pytest.mark.slow
def test_every_kind_of_run_opens_and_names_stay_text(run, tmp_path, open_report):
    cloud, link = blobs(count=300), "<a href='x'>B</a></script>"
    attributes = write_csv(tmp_path / "attributes.csv", cloud[:, :2], f"{MARKUP},{link}")
    flat = write_csv(tmp_path / "flat.csv", cloud[:, :2], "X,Y")
    runs = {
        "attributes": (attributes, {"algorithm": "hierarchical", "k": 4, "dims": [MARKUP, link], "tsne": "clusters"}),
        "mixture": (flat, {"algorithm": "gmm", "k": 2}),
        "estimated": (flat, {}),
        "one point": (write_csv(tmp_path / "one.csv", cloud[:1]), {"eps": 1}),
        "excluded": (write_las(tmp_path / "a.laz", cloud), {"eps": 1, "classes": [9]}),
    }
    for name, (path, options) in runs.items():
        run(path, tmp_path / name, **options)

    page = open_report(tmp_path / "attributes")
    assert page.text_content("#top-view .xtitle") == MARKUP and page.text_content("#top-view .ytitle") == link
    assert f"{MARKUP}, {link}" in page.inner_text("#settings") and page.locator("#top-view svg a, b").count() == 0
    assert {"Dendrogram", "LDA projection", "t-SNE projection"} < set(page.locator("figure h3").all_inner_texts())
    page = open_report(tmp_path / "mixture")
    page.click("#clusters tbody tr >> nth=1")
    page.wait_for_selector("body:not([data-showing=all])")
    assert points_shown(page) == column(page, "points")[1]
    assert "k-distance curve" in open_report(tmp_path / "estimated").locator("figure h3").all_inner_texts()
    page = open_report(tmp_path / "one point")
    assert page.inner_text("#verdict h2") == "No clusters were found" and points_shown(page) == 1
    page = open_report(tmp_path / "excluded")
    assert page.inner_text("#verdict h2") == "Nothing was clustered" and points_shown(page) == 300
    assert "Every point is excluded" in page.inner_text("#warnings")
