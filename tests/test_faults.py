"""Runs that are killed, stopped, or let down by their disk or their servers."""

import errno
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client

from benchmarks.measure import POINTQUILT
from clusterlib import InputError, faults, open_result
from clusterlib.errors import StorageError
from clusterlib.io import storage
from clusterlib.io.resumable import Resumable
from clusterlib.workers import InProcess, Job
from tests.services import small_disk, started, survivors, unused_port, wait_until
from tests.support import blobs, patch, read_xyz, reference, snapshot, write_las, written_labels

OPTIONS = "--eps 0.3 --tile-points 30000"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """One file of two spans and one of one, with their labels."""
    folder, random = tmp_path_factory.mktemp("survey"), np.random.default_rng(0)
    points = random.uniform(0, 1, (510_000, 3)) * [150, 150, 1]
    paths = [write_las(folder / "a.laz", points[np.argsort(points[:, 0])]), write_las(folder / "b.laz", blobs())]
    return folder, reference(read_xyz(*paths), 0.3, 5)


def heed_ctrl_c():
    """A shell starts background jobs, and so perhaps these tests, with it ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def begin(words, environment):
    return psutil.Popen(
        [POINTQUILT, "run", *words.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        start_new_session=True,
        preexec_fn=heed_ctrl_c,
    )


def read_until(process, words):
    assert any(words in line for line in process.stderr), f"The run ended before it said {words!r}."


def family(process):
    """Those of its session, also when their parent has gone."""
    members = []
    for other in psutil.process_iter():
        with suppress(OSError):
            members += [other] * (os.getsid(other.pid) == process.pid)
    return members


def latest_state():
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.sorting import FlowRunSort

    with get_client(sync_client=True) as client:
        return client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)[0].state


@pytest.mark.parametrize(
    ("error", "failures", "calls", "raised"),
    [
        (OSError(errno.EIO, "Input/output error"), 2, 3, None),
        (ConnectionResetError(), 1, 2, None),
        (OSError(errno.ESTALE, "Stale file handle"), 9, 4, (StorageError, "Reading a.laz failed.*Stale file")),
        (OSError(errno.ENOSPC, "No space left on device"), 9, 1, (StorageError, "Reading a.laz.*disk is full")),
        (InputError("a.laz: damaged"), 9, 1, (InputError, "damaged")),
        (ZeroDivisionError(), 9, 1, (ZeroDivisionError, "Reading a.laz")),
    ],
)
def test_only_passing_errors_are_retried(error, failures, calls, raised, monkeypatch):
    monkeypatch.setattr(faults, "SECONDS_BEFORE_RETRIES", (0, 0, 0))
    made = []

    def call():
        made.append(1)
        if len(made) <= failures:
            raise error

    with pytest.raises(raised[0], match=raised[1]) if raised else ExitStack():
        InProcess(10**9).run("Reading", [Job("a.laz", 1, call)])
    assert len(made) == calls


def test_a_staged_file_is_kept_only_while_it_is_intact(tmp_path):
    staged, writes = Resumable.at(tmp_path / "file"), []

    def write(path):
        writes.append(path.write_bytes(b"points"))
        return {"writes": len(writes)}

    assert staged.once(write) == staged.once(write) == {"writes": 1}
    patch(staged.path, 2, b"\0")
    assert staged.once(write) == {"writes": 2}
    assert staged.path.read_bytes() == b"points"


def test_a_failed_run_keeps_the_files_that_it_has_written(run, survey, out):
    (out / ".pointquilt").mkdir(parents=True)
    # Only the very last step finds this in its way.
    (out / "summary.json" / "mine").mkdir(parents=True)
    with pytest.raises(StorageError, match="publish"):
        run(survey[0], eps=0.3, labels_only=True)
    staged = {path.name: path.stat().st_mtime_ns for path in out.glob(".pointquilt/work/*/points/*")}
    (out / "summary.json").rename(out / "moved")
    result = run(survey[0], eps=0.3, labels_only=True)
    assert {path.name: path.stat().st_mtime_ns for path in result.files} == staged
    np.testing.assert_array_equal(written_labels(result), survey[1])
    assert not list(out.glob(".pointquilt/work/*"))


class Assassin:
    """Kills the worker that first starts a task of each kind."""

    def __init__(self, folder):
        self.folder = folder

    def transition(self, key, start, finish, **_):
        if finish == "executing":
            with suppress(FileExistsError):
                (self.folder / key.partition("-")[0]).touch(exist_ok=False)
                threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGKILL)).start()


@pytest.mark.slow
def test_a_worker_is_killed_in_every_stage(run, survey, tmp_path):
    import cloudpickle
    from distributed import WorkerPlugin

    from clusterlib.flows.local_cluster import local_cluster

    options = {"eps": 0.3, "tile_points": 100_000, "stability": 1}
    undisturbed = run(survey[0], tmp_path / "undisturbed", **options)
    (killed := tmp_path / "killed").mkdir()
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with local_cluster(2, 2 * 10**9) as cluster, Client(cluster, set_as_default=False) as client:
        client.register_plugin(type("Plugin", (Assassin, WorkerPlugin), {})(killed))
        result = run(survey[0], scheduler=cluster.scheduler_address, **options)
    stages = {"reading", "tiling", "clustering", "merging", "writing", "joining", "silhouette", "comparing"}
    assert stages <= {path.name for path in killed.iterdir()}
    np.testing.assert_array_equal(written_labels(result), survey[1])
    assert result.clusters.equals(undisturbed.clusters)


@pytest.mark.slow
def test_the_whole_run_is_killed_at_20_random_moments(survey, out, server, tmp_path):
    """Each kill is followed by the same command. When one gets through, the next starts over with new inputs."""
    folder, expected = survey
    words, random = f"{folder} -o {out} {OPTIONS} --labels-only --workers 2", np.random.default_rng(0)
    process = begin(words, server.environment)
    read_until(process, "workers on this machine")
    begun = time.monotonic()
    read_until(process, "excluded point")
    seconds = time.monotonic() - begun
    assert process.wait(60) == 0

    def records():
        found = {path: path.stat().st_mtime_ns for path in out.glob("store.zarr/labels/*/*/zarr.json")}
        return {path: moment for path, moment in found.items() if moment > touched}

    kills, finished = 0, True
    while kills < 20 or not finished:
        if finished:
            os.utime(folder / "a.laz")
            touched, done = time.time_ns(), {}
        process = begin(words, server.environment)
        if kills < 20:
            read_until(process, "DBSCAN with")
            time.sleep(random.uniform(0, seconds * 0.6))
            # With its workers or alone, in turn.
            (partial(os.killpg, process.pid) if kills % 2 else process.send_signal)(signal.SIGKILL)
        status = process.wait(200)
        assert status in (0, -signal.SIGKILL), process.stderr.read()
        assert survivors(family(process)) == []
        process.stderr.close()
        kills, finished = kills + bool(status), status == 0
        assert done.items() <= records().items(), "A finished tile was done again."
        done = records()
        assert (out / "summary.json").exists() or not finished
        if (out / "summary.json").exists():
            result = open_result(out)
            np.testing.assert_array_equal(written_labels(result), expected)
            np.testing.assert_array_equal(result.labels.compute(), expected)
            finished = finished or (out / "summary.json").stat().st_mtime_ns > touched


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "status", "moment"),
    [(signal.SIGINT, 130, "DBSCAN with"), (signal.SIGINT, 130, "tiles of up"), (signal.SIGTERM, 143, "tiles of up")],
)
def test_a_stopped_run_leaves_no_process_and_no_traceback(stop, status, moment, survey, out, server):
    process = begin(f"{survey[0]} -o {out} {OPTIONS} --workers 2", server.environment if stop == signal.SIGINT else {})
    read_until(process, moment)
    time.sleep(0.2)
    os.killpg(process.pid, stop) if stop == signal.SIGINT else process.send_signal(stop)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == status
    assert survivors(family(process)) == []
    assert not (out / "summary.json").exists()


@pytest.mark.slow
def test_cancelling_stops_the_work_of_a_cluster_that_stays(survey, out, server, scheduler):
    process = begin(f"{survey[0]} -o {out} --eps 0.3 --tile-points 500 --scheduler {scheduler}", server.environment)
    read_until(process, "tiles of up to")
    wait_until(lambda: list(out.glob("store.zarr/labels/*/*/zarr.json")))
    process.terminate()
    assert process.wait(30) == 143
    with Client(scheduler) as client:
        wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.state.executing)).values()), 30)
        assert not any(client.processing().values())
    assert len(list(out.glob("store.zarr/labels/*/*/zarr.json"))) < 500
    process.stderr.close()


@pytest.mark.slow
def test_a_scheduler_that_dies_ends_the_run(survey, out, server, tmp_path):
    address, dask = f"127.0.0.1:{unused_port()}", [sys.executable, "-m", "dask"]
    listen = ["--host", address, "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    with (
        started([*dask, "scheduler", *listen], tmp_path / "scheduler.log") as scheduler,
        started(
            [*dask, "worker", address, "--no-nanny", "--nthreads", 1, "--host", "127.0.0.1", *listen[2:]],
            tmp_path / "worker.log",
        ),
    ):
        process = begin(f"{survey[0]} -o {out} --eps 0.3 --tile-points 500 --scheduler {address}", server.environment)
        read_until(process, "tiles of up to")
        scheduler.kill()
        said = process.communicate(timeout=100)[1]
    assert process.returncode == 1
    assert re.fullmatch(r"pointquilt: The scheduler .* has stopped answering.*\n", said)
    assert latest_state().is_failed()


@pytest.mark.slow
def test_a_full_and_a_read_only_disk(command, run, survey, scheduler, tmp_path):
    out = tmp_path / "disk" / "out"
    words = ["run", survey[0], "-o", out, "--eps", 0.3, "--labels-only", "--scheduler", scheduler]
    with small_disk(tmp_path / "disk", "9m") as remount:
        run(survey[0] / "b.laz", out, eps=0.3, labels_only=True)
        before = snapshot(out, "points/*") | snapshot(out, "summary.json")
        for options, status, message in (("rw", 1, "disk is full"), ("ro", 2, "Read-only file system")):
            wait_until(partial(_went_through, remount, options))
            done = command(*words)
            assert done.returncode == status
            assert re.search(f"\npointquilt: .*{message}.*\n$", done.stderr), done.stderr
            assert latest_state().is_failed()
            assert message in latest_state().message
            assert snapshot(out, "points/*") | snapshot(out, "summary.json") == before
        remount("rw,size=100m")
        np.testing.assert_array_equal(written_labels(run(survey[0], out, eps=0.3, labels_only=True)), survey[1])


def _went_through(call, *arguments):
    with suppress(subprocess.CalledProcessError):
        return call(*arguments)


@pytest.mark.slow
def test_a_prefect_api_that_hangs_ends_the_command_and_its_login_is_not_shown(survey, out):
    script = "from clusterlib.flows import cli, outage; outage.SECONDS_FOR_THE_SERVER = 1; cli.main()"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"127.0.0.1:{silent.getsockname()[1]}/api"
        words = [sys.executable, "-c", script, "run", survey[0], "-o", out, *OPTIONS.split()]
        environment = os.environ | {"PREFECT_API_URL": f"http://me:hunter2@{place}"}
        done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=100)
    assert done.returncode == 1
    assert re.fullmatch(f"pointquilt: No Prefect server answers at http://{place}.*\n", done.stderr)


def test_storage_is_retried_outside_jobs_and_not_twice_over_inside_them(monkeypatch):
    monkeypatch.setattr(faults, "SECONDS_BEFORE_RETRIES", (0, 0, 0))
    made = []

    def request(_):
        made.append(1)
        raise ConnectionRefusedError

    monkeypatch.setattr(Path, "read_bytes", request)
    read = partial(storage.read_bytes, Path("zarr.json"))
    for call in (read, partial(faults.retried, read)):
        made.clear()
        with pytest.raises(ConnectionRefusedError):
            call()
        assert len(made) == 4
