"""The UI, a schedule and a work pool, each with the real Prefect server of `pointquilt ui`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import psutil
import pytest
import yaml

from benchmarks.measure import POINTQUILT
from clusterlib import open_result
from tests.services import need, started, survivors, wait_until
from tests.support import blobs, read_xyz, reference, snapshot, write_las, written_labels

pytestmark = pytest.mark.slow

PREFECT = [sys.executable, "-m", "prefect"]
STAGES = {"wait for files", "inspect", "ingest", "tile", "cluster", "merge", "write", "publish"}


class Ui(NamedTuple):
    url: str
    process: psutil.Process

    def post(self, path, **body):
        # As Prefect's own client does, try again while the database is busy.
        while (answer := httpx.post(f"{self.url}/api/{path}", json=body, timeout=60)).status_code == 503:
            time.sleep(0.2)
        return answer.raise_for_status().json()

    def find(self, things, **filters):
        return self.post(f"{things}/filter", **filters)

    def of_run(self, things, run):
        by_id = {"logs": {"flow_run_id": {"any_": [run["id"]]}}} if things == "logs" else {}
        return self.find(things, **by_id or {"flow_runs": {"id": {"any_": [run["id"]]}}})

    def runs(self, out, *states):
        runs = self.find("flow_runs", flow_runs={"state": {"name": {"any_": states}}}, sort="EXPECTED_START_TIME_ASC")
        return [run for run in runs if run["parameters"]["output"] == str(out)]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The environment of a user who has set nothing up."""
    return {"PREFECT_HOME": str(tmp_path_factory.mktemp("home"))}


@contextmanager
def hosting(home, *arguments):
    log = Path(home["PREFECT_HOME"], "ui.log")
    with started([POINTQUILT, *arguments], log, home) as process:
        url = wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield Ui(url[0], process)


@pytest.fixture(scope="module")
def ui(home):
    with hosting(home, "ui", "--port", "0") as running:
        yield running


@pytest.fixture
def survey(tmp_path):
    write_las(tmp_path / "survey" / "a.laz", blobs())
    return tmp_path / "survey"


def assert_exact(out, survey, min_samples=5):
    expected = reference(read_xyz(*sorted(survey.iterdir())), 0.5, min_samples)
    np.testing.assert_array_equal(written_labels(open_result(out)), expected)
    return expected


@pytest.fixture(scope="module")
def served(ui, home, scheduler, tmp_path_factory):
    """The first two runs of a schedule that falls due far more often than a run can finish."""
    folder = tmp_path_factory.mktemp("served")
    survey, out = write_las(folder / "survey" / "a.laz", blobs()).parent, folder / "*out* <b>"
    config = f'inputs = "survey"\noutput = "{out.name}"\neps = 0.5\nstability = 1\nsettle = 1\ntile-points = 1000\n'
    (folder / "survey.toml").write_text(config)
    command = [POINTQUILT, "serve", "survey.toml", "--interval", "2s", "--scheduler", scheduler]
    with started(command, folder / "serve.log", home) as serve:

        def completed(count):
            assert serve.poll() is None and not ui.runs(out, "Failed", "Crashed"), (folder / "serve.log").read_text()
            return len(ui.runs(out, "Completed")) >= count

        wait_until(lambda: completed(1), 240, 0.5)
        published = snapshot(out)
        wait_until(lambda: completed(2), 240, 0.5)
        family = [serve, *serve.children(recursive=True)]
        serve.terminate()
        assert serve.wait(60) == 0 and not survivors(family)
    assert snapshot(out) == published
    return survey, out, ui.runs(out, "Completed")


def test_a_schedule_works_once_and_then_finds_nothing_to_do(ui, served):
    survey, out, (first, second, *_) = served
    assert_exact(out, survey)
    assert first["auto_scheduled"] and second["auto_scheduled"] and first["end_time"] <= second["start_time"]
    assert {task["name"] for task in ui.of_run("task_runs", first)} >= STAGES
    wait_until(lambda: {task["name"] for task in ui.of_run("task_runs", second)} == {"wait for files", "inspect"}, 30)
    assert "Nothing has changed since the last run" in [log["message"] for log in ui.of_run("logs", second)]
    assert ui.runs(out, "Skipped") and len(ui.runs(out, "Scheduled", "Late")) <= 2


def test_the_artifacts_hold_the_runs_figures(ui, served):
    survey, out, (first, *_) = served
    artifacts = {each["key"] or each["description"]: each["data"] for each in ui.of_run("artifacts", first)}
    labels, summary = assert_exact(out, survey), open_result(out).summary
    sizes = sorted(np.bincount(labels[labels >= 0]), reverse=True)
    assert [row["points"] for row in json.loads(artifacts["largest-clusters"])] == sizes[:20]
    scores = {row["score"]: row["value"] for row in json.loads(artifacts["scores"])}
    assert scores["silhouette"] == pytest.approx(summary["metrics"]["silhouette"], abs=1e-3)
    assert artifacts[f"Clustering: {summary['tiles']} of {summary['tiles']} tiles"] == 100


def test_a_browser_finds_the_stages_and_artifacts(ui, served, tmp_path):
    need("chromium")
    from playwright.sync_api import expect, sync_playwright

    _, out, (first, *_) = served
    outside = []
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[no_names]).new_page()
        page.set_viewport_size({"width": 1400, "height": 1500})
        page.on("request", lambda sent: sent.url.startswith((ui.url, "data:", "blob:")) or outside.append(sent.url))
        page.goto(f"{ui.url}/runs/flow-run/{first['id']}")
        page.get_by_role("tab", name="Task Runs").click()
        for stage in ("ingest", "cluster", "merge", "publish"):
            expect(page.get_by_role("link", name=stage, exact=True).first).to_be_visible()
        page.screenshot(path=tmp_path / "stages.png")
        page.get_by_role("tab", name="Artifacts").click()
        for key in ("summary", "scores", "largest-clusters", "preview", "dask-dashboard"):
            expect(page.get_by_text(key, exact=True).first).to_be_visible()
        page.screenshot(path=tmp_path / "artifacts.png")
        ids = {each["key"]: each["id"] for each in ui.of_run("artifacts", first)}
        page.goto(f"{ui.url}/artifacts/artifact/{ids['summary']}")
        expect(page.get_by_role("cell", name=str(out), exact=True)).to_be_visible()
        page.goto(f"{ui.url}/artifacts/artifact/{ids['preview']}")
        page.wait_for_function("document.querySelector('img[src^=\"data:image/jpeg\"]')?.naturalWidth > 100")
    assert not outside


def test_a_work_pool_runs_the_deployment_through_a_worker(ui, home, scheduler, survey, out, tmp_path):
    project = yaml.safe_load((Path(__file__).parents[1] / "deploy" / "prefect.yaml").read_text())
    parameters = project["deployments"][0]["parameters"]
    parameters |= {"inputs": [str(survey)], "output": str(out)}
    parameters["settings"] |= {"scheduler": scheduler, "labels_only": True, "settle": 1}
    (tmp_path / "prefect.yaml").write_text(yaml.safe_dump(project))
    environment = os.environ | home | {"PREFECT_API_URL": f"{ui.url}/api"}
    for words in ("work-pool create pointquilt --type process", "--no-prompt deploy --all"):
        subprocess.run([*PREFECT, *words.split()], env=environment, cwd=tmp_path, check=True, timeout=120)
    (deployment,) = ui.find("deployments", deployments={"name": {"any_": ["survey"]}})
    for _ in range(2):
        ui.post(f"deployments/{deployment['id']}/create_flow_run")
    worker = [*PREFECT, "worker", "start", "--pool", "pointquilt", "--run-once"]
    subprocess.run(worker, env=environment, cwd=tmp_path, check=True, timeout=240)
    assert len(ui.runs(out, "Completed")) == len(ui.runs(out, "Cancelled")) == 1
    assert_exact(out, survey, min_samples=10)


def test_the_server_is_for_this_machine_only(ui):
    assert {each.laddr.ip for each in ui.process.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    assert httpx.get(f"{ui.url}/api/health", headers={"Host": "other.invalid"}).status_code == 400
    answer = httpx.get(f"{ui.url}/api/admin/settings", headers={"Origin": "http://other.invalid"})
    assert "access-control-allow-origin" not in answer.headers
    assert answer.json()["server"]["analytics_enabled"] is False


SESSION = """
import sys
from clusterlib.flows import cluster_cloud
from clusterlib.flows.local_server import api_url, running_port
from prefect.settings import temporary_settings, PREFECT_API_URL
survey, out, scheduler = sys.argv[1:]
settings = {"eps": 0.5, "labels_only": True, "scheduler": scheduler}
cluster_cloud(survey, out, settings)
with temporary_settings({PREFECT_API_URL: "http://127.0.0.1:1/api"}):
    assert api_url() == "http://127.0.0.1:1/api"
print("first", flush=True)
input()
assert running_port() is None
print(cluster_cloud(survey, out, settings)["points"])
"""


def test_runs_find_the_ui_and_do_without_it_once_it_is_killed(ui, home, scheduler, survey, out):
    """The last test here, as it ends the shared UI."""
    environment = os.environ | home
    refused = subprocess.run([POINTQUILT, "run", survey / "none.laz", "-o", out], env=environment, timeout=120)
    (failed,) = ui.runs(out, "Failed")
    assert refused.returncode == 2 and "none.laz: no such file" in failed["state"]["message"]
    assert not any("Traceback" in log["message"] for log in wait_until(lambda: ui.of_run("logs", failed)))
    command = [sys.executable, "-c", SESSION, survey, out, scheduler]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as python:
        assert python.stdout.readline() == "first\n" and ui.runs(out, "Completed")
        wait_until(lambda: "publish" in [task["name"] for task in ui.of_run("task_runs", ui.runs(out, "Completed")[0])])
        ui.process.send_signal(signal.SIGKILL)
        ui.process.wait(30)
        assert python.communicate("\n", 240)[0] == "3000\n"
