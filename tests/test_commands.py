"""The command line and the flow, as users call them."""

import json
import os
import pty
import re
import subprocess
import sys
import time
from contextlib import suppress

import laspy
import numpy as np
import psutil
import pytest
from distributed import Client
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort

from benchmarks.measure import POINTQUILT
from clusterlib import InputError, Settings, open_result
from clusterlib.config import presets, read_config
from clusterlib.demo.survey import write_survey
from clusterlib.flows.cli import main
from clusterlib.io.discover import find_files
from tests.services import unused_port
from tests.support import blobs, gaussians, patch, read_xyz, reference, snapshot, write_csv, write_las, written_labels


@pytest.fixture
def cloud(tmp_path):
    return write_las(tmp_path / "cloud.laz", blobs(), classification=np.arange(3000) % 3, crs="EPSG:2992")


@pytest.mark.slow
def test_a_run_without_a_server_is_quiet_and_stays_on_loopback(cloud, out, server):
    """The shared server is asked for only so that its database is ready for the temporary one."""
    arguments = [POINTQUILT, "run", cloud, "-o", out, "--eps", "0.5", "--exclude-classes", "2", "--workers", "2"]
    process = psutil.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    addresses, members = set(), set()
    while process.poll() is None:
        with suppress(psutil.Error):
            for member in [process, *process.children(recursive=True)]:
                members.add(member)
                addresses |= {end.ip for link in member.net_connections() for end in (link.laddr, link.raddr) if end}
        with suppress(psutil.TimeoutExpired):
            process.wait(0.05)
    printed, logged = process.communicate()
    assert process.returncode == 0
    assert addresses == {"127.0.0.1"}
    assert [member for member in psutil.wait_procs(members, timeout=10)[1] if member.status() != "zombie"] == []
    assert all(re.fullmatch(r"\d\d:\d\d:\d\d [\w ,.:/()-]+", line) for line in logged.splitlines()), logged
    assert re.search(r"Clustering: done in .* points/s", logged)
    assert str(out / "summary.json") in printed
    expected = reference(read_xyz(cloud), 0.5, 5, np.arange(3000) % 3 != 2)
    np.testing.assert_array_equal(written_labels(open_result(out)), expected)


def test_a_glob_beside_a_config_in_a_folder_with_brackets(tmp_path):
    path = write_las(tmp_path / "site [1]" / "a.laz", blobs())
    path.with_name("job.toml").write_text('inputs = ["*.laz"]')
    assert find_files(read_config(str(path.with_name("job.toml")))["inputs"]) == [path]


@pytest.mark.slow
def test_a_terminal_gets_bars(cloud, out, server):
    screen, terminal = pty.openpty()
    variables = os.environ | server.environment | {"TERM": "xterm", "LANG": "C.UTF-8"}
    with subprocess.Popen([POINTQUILT, "run", cloud, "-o", out, "--eps", "0.5"], stderr=terminal, env=variables):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while text := os.read(screen, 4096):
                shown += text
    os.close(screen)
    assert re.search("Clustering.*━.*100%.*points/s", shown.decode())


def test_prefect_sees_the_stages_and_workers_never_load_it(run, cloud, scheduler):
    run(cloud, eps=0.5, tile_points=500, stability=2)
    stages = {"inspect", "ingest", "tile", "cluster", "merge", "write", "table", "draw", "publish"}
    stages = [*stages, "plan resamples", "evaluate", "resample 1", "resample 2"]
    with get_client(sync_client=True) as client:
        (latest,) = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
        assert latest.state.is_completed()
        for _ in range(300):  # Task runs reach the server as events, a little later.
            tasks = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [latest.id]}))
            if len(tasks) >= len(stages):
                break
            time.sleep(0.1)
        assert sorted(task.name for task in tasks) == sorted(stages)
        with pytest.raises(InputError):
            run(cloud, eps=0.5, dims="Nope")
        assert client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)[0].state.is_failed()
    with Client(scheduler) as dask_client:
        assert not any(dask_client.run(eval, "'prefect' in __import__('sys').modules").values())


@pytest.mark.slow
def test_a_users_flow_beside_their_own_flows_folder(cloud, out, server, tmp_path):
    (tmp_path / "flows").mkdir()
    (tmp_path / "flows" / "__init__.py").write_text("MINE = True")
    (tmp_path / "nightly.py").write_text(
        "from clusterlib.flows import cluster_cloud\nfrom prefect import flow\nfrom flows import MINE\n"
        "@flow\ndef nightly():\n    return cluster_cloud('cloud.laz', 'out', {'eps': 0.5})\n"
        "print(nightly()['clusters'])\n"
    )
    options = {"cwd": tmp_path, "env": os.environ | server.environment, "timeout": 200}
    printed = subprocess.check_output([sys.executable, "nightly.py"], text=True, **options)
    assert int(printed) == reference(read_xyz(cloud), 0.5, 5).max() + 1


def test_the_command_line_wins_over_the_config(command, cloud, out, scheduler, tmp_path):
    text = 'inputs = "*.laz"\noutput = "out"\neps = "9m"\nmin-samples = 7\nexclude_classes = [1]\nworkers = 3\n'
    (tmp_path / "job.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    done = command("run", "--config", tmp_path / "job.toml", "--eps", "0.6ft", "--scheduler", scheduler)
    assert done.returncode == 0, done.stderr
    expected = reference(read_xyz(cloud), 0.6, 7, np.arange(3000) % 3 != 1)
    np.testing.assert_array_equal(written_labels(open_result(out)), expected)


def test_more_input_names_than_prefect_takes_as_parameters(command, cloud, out, scheduler):
    names = [f"{cloud.parent}/{'./' * 1500}{cloud.name}"] * 200
    done = command("run", *names, "-o", out, "--eps", 0.5, "--scheduler", scheduler)
    assert done.returncode == 0, done.stderr
    assert open_result(out).summary["points"] == 3000


@pytest.mark.parametrize("name", presets())
def test_presets_are_valid(name):
    assert Settings(**read_config(name)).eps


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.laz --eps 1", r"missing\.laz: no such file.*Check the path"),
        ("*.las --eps 1", "no LAS, LAZ, .* or text file"),
        ("bad.toml --eps 1", "not a LAS, LAZ, .* or text file"),
        ("--eps 1", "No input"),
        ("cloud.laz --algorithm kmeans", "k is not set"),
        ("cloud.laz --reference Truth", "no dimension Truth.*another reference"),
        ("cloud.laz --eps 1 --dims X,Intensty", r"cloud\.laz.*no dimension Intensty.*Did you mean Intensity"),
        ("cloud.laz --eps 1 -o cloud.laz", "cannot be the output folder"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, message, command, cloud, tmp_path):
    (tmp_path / "bad.toml").touch()
    done = command("run", "-o", "out", *arguments.split(), cwd=tmp_path, PREFECT_API_URL="")
    assert done.returncode == 2
    assert re.fullmatch(f"pointquilt: .*{message}.*\n", done.stderr)
    assert {path.name for path in tmp_path.iterdir()} == {"bad.toml", "cloud.laz"}


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        ("--eps 0", "", "eps cannot be '0'.*above zero"),
        ("--eps 0,5", "", "decimal point"),
        ("--eps 2yards", "", "'yards' is not a unit"),
        ("--eps nan", "", "not a length"),
        ("--min-samples 2.5", "", "min-samples cannot be '2.5'"),
        ("--classes 5,roof", "", "classes cannot be"),
        ("--dims X,x", "", "each dimension once"),
        ("--memory lots", "", "memory cannot be"),
        ("--algorithm optics", "", "algorithm cannot be 'optics'"),
        ("--min-cluster-size 9 --max-cluster-size 3", "", "swap them"),
        ("--k 3", "", "k means nothing to dbscan.*gmm or kmeans or hierarchical"),
        ("--algorithm gmm --metric manhattan", "eps = 1", "metric means nothing to gmm"),
        ("--metric mahalanobis --standardise", "", "undoes any scaling"),
        ("--weights Z", "", "NAME=NUMBER"),
        ("--weights Z=0", "", "greater than 0"),
        ("--config nothing", "", "no such config can be read.*classified-airborne"),
        ("", "min_sample = 3", "'min_sample' is not a setting. Did you mean min-samples"),
        ("", "eps = true", "eps cannot be True"),
        ("", "eps = 0.5m", "line 1"),
        ("", "min_samples = 3\nmin-samples = 4", "given twice"),
    ],
)
def test_bad_settings_are_named(arguments, config, message, tmp_path, capsys):
    (tmp_path / "job.toml").write_text(config)
    assert main(["run", "a.laz", "-o", "out", "--config", str(tmp_path / "job.toml"), *arguments.split()]) == 2
    assert re.search(message, capsys.readouterr().err)


def test_a_file_that_crashes_the_reader_is_bad_input(command, out, tmp_path):
    path = write_las(tmp_path / "bad.laz", blobs(count=60_000))
    patch(path, path.stat().st_size // 3, np.random.default_rng(0).bytes(4096))
    done = command("run", path, "-o", out, "--eps", 0.5)
    assert done.returncode == 2
    assert re.search(r"pointquilt: .*bad\.laz: .*damaged", done.stderr)
    assert "Traceback" not in done.stderr
    assert not (out / "summary.json").exists()


def test_an_absent_prefect_server_is_named(command, cloud, out):
    url = f"http://127.0.0.1:{unused_port()}/api"
    done = command("run", cloud, "-o", out, "--eps", 0.5, PREFECT_API_URL=url)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert url in done.stderr


def test_info(cloud, tmp_path, capsys):
    xyz = read_xyz(cloud)
    patch(cloud, 179, bytes(48))
    assert main(["info", str(tmp_path), "--json", "--tile-points", "1000"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["points"], facts["unit"], facts["planned_tiles"]) == (3000, "foot", 3)
    assert facts["bounds"] == {"min": xyz.min(axis=0).tolist(), "max": xyz.max(axis=0).tolist()}
    assert "Oregon" in facts["crs"]
    assert "GpsTime" in facts["dimensions"]
    assert "bounds in its header are wrong" in facts["warnings"][0]

    (tmp_path / "short.laz").write_bytes(cloud.read_bytes()[:5000])
    assert main(["info", str(tmp_path)]) == 2
    printed = capsys.readouterr()
    assert "3,000" in printed.out
    assert re.search(r"short\.laz.*truncated", printed.err)


def test_the_demo_finds_its_objects_across_files(command, out, scheduler):
    arguments = ("demo", "-o", out, "--points", 250_000, "--scheduler", scheduler)
    done = command(*arguments)
    assert done.returncode == 0, done.stderr
    files = [laspy.read(path) for path in open_result(out).files]
    wires = [set(las.ClusterID[las.classification == 14]) for las in files]
    assert len(wires[0]) == 3
    assert wires[0] == wires[2]

    objects, labels = (np.concatenate([las[name] for las in files]) for name in ("ObjectID", "ClusterID"))
    overlaps = []
    for members in (objects == identity for identity in np.unique(objects[objects >= 0])):
        clusters = (labels == label for label in np.unique(labels[members & (labels >= 0)]))
        overlaps.append(max((np.sum(members & each) / np.sum(members | each) for each in clusters), default=0))
    found = np.count_nonzero(np.array(overlaps) >= 0.5)
    assert found >= 0.95 * len(overlaps)
    assert f"{found} of the survey's {len(overlaps)} true objects" in done.stdout

    before = snapshot(out)
    assert command(*arguments).returncode == 0
    assert snapshot(out) == before


def test_the_survey_follows_from_its_seed_whatever_the_files(tmp_path):
    def points(name, **options):
        return np.unique(read_xyz(*write_survey(tmp_path / name, 120_000, **options)).round(2), axis=0)

    four = points("four")
    assert len(four) == pytest.approx(120_000, rel=0.1)
    np.testing.assert_array_equal(points("many", file_points=10_000), four)
    assert not np.array_equal(points("other", seed=1), four)


def test_attributes_and_dims_auto_agree(run, tmp_path, capsys):
    informative, truth = gaussians(0, 4, 400, 30, height=1)
    noise = np.random.default_rng(0).uniform(0, 1e4, (len(truth), 3))
    path = write_csv(
        tmp_path / "a.csv", np.column_stack([informative * [1, 1e3, 1], noise, truth]), "a,b,c,n1,n2,n3,truth"
    )
    assert main(["attributes", str(path), "--reference", "truth"]) == 0
    selected = re.search(r"Selected: --dims (\S+)", capsys.readouterr().out)[1].split(",")
    assert len(selected) >= 2
    assert set(selected) <= set("abc")
    summary = run(path, algorithm="kmeans", k=4, dims="auto", reference="truth").summary
    assert summary["parameters"]["dims"] == selected
    assert summary["metrics"]["ari"] > 0.95
