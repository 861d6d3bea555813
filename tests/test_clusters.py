"""Dask clusters that are not the run's own local one."""

import os
import re
import subprocess
import sys
import urllib.request
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster

from benchmarks.measure import POINTQUILT
from clusterlib import InputError, open_result
from clusterlib.errors import PointquiltError
from clusterlib.flows.local_cluster import local_cluster
from clusterlib.flows.named_cluster import cluster_class
from clusterlib.pipeline.admission import Admission
from clusterlib.tasks.cluster_watch import ClusterWatch
from clusterlib.tasks.dask_workers import TASKS_A_THREAD, DaskWorkers
from clusterlib.workers import Job
from tests import services
from tests.services import BUCKET, started, unused_port, wait_until
from tests.support import blobs, read_xyz, reference, write_las, written_labels

DASK = [sys.executable, "-m", "dask"]


@pytest.fixture
def survey(tmp_path):
    return [write_las(tmp_path / "survey" / f"{seed}.laz", blobs(seed, 20_000, 60, 60)) for seed in range(3)]


def count_tasks(dask_scheduler):
    return len(dask_scheduler.tasks)


@pytest.mark.slow
def test_the_scheduler_holds_few_of_100_000_jobs(scheduler):
    with Client(scheduler) as client:
        workers, held = DaskWorkers(ClusterWatch(client, "it", 60), 10**9).quiet(), []
        jobs = [Job(str(number), 1, partial(abs, -number)) for number in range(100_000)]
        found = {}
        for step, (numbers, outcomes) in enumerate(workers._outcomes("Counting", jobs, False)):
            found |= zip(numbers, outcomes, strict=True)
            if step % 100 == 0:
                held.append(client.run_on_scheduler(count_tasks))
    assert found == {number: number for number in range(100_000)}
    # Released tasks are forgotten a moment later.
    assert 0 < max(held) <= 10 * TASKS_A_THREAD


def test_a_worker_of_another_version_takes_no_job(scheduler, tmp_path):
    with Client(scheduler) as client:
        workers = DaskWorkers(ClusterWatch(client, "it", 60), 10**9, Admission("9.9", b"")).quiet()
        with pytest.raises(PointquiltError, match=r"has pointquilt \d.* needs 9\.9"):
            workers.run("Touching", [Job("a file", 1, (tmp_path / "touched").touch)])
    assert not (tmp_path / "touched").exists()


@pytest.mark.slow
def test_an_absent_scheduler_and_one_without_workers(run, survey):
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        run(survey, eps=0.5, scheduler=f"tcp://127.0.0.1:{unused_port()}", wait=0.3)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty,
        pytest.raises(PointquiltError, match=r"no workers for 0\.3 s"),
    ):
        run(survey, eps=0.5, scheduler=empty.scheduler_address, wait=0.3)


@pytest.mark.parametrize(
    ("name", "message"),
    [("slrum", "Did you mean slurm"), ("os.system", "not a Dask cluster"), ("no.Such", "cannot be loaded")],
)
def test_only_cluster_classes_are_started(name, message):
    with pytest.raises(InputError, match=message):
        cluster_class(name)


@pytest.mark.slow
def test_an_adaptive_cluster_grows_with_the_work_and_has_a_dashboard():
    with local_cluster(1, 10**9) as cluster, Client(cluster, set_as_default=False) as client:
        cluster.adapt(minimum=1, maximum=3, target_duration="500ms", interval="100ms")
        workers = DaskWorkers(ClusterWatch(client, "it", 60, most_workers=3), 10**9).quiet()
        jobs = [Job("a pause", 10**6, partial(eval, "__import__('time').sleep(0.4) or __import__('os').getpid()"))] * 15
        assert wait_until(lambda: len(set(workers.run("Pausing", jobs))) == 3)
        with urllib.request.urlopen(client.dashboard_link) as page:
            assert b"Bokeh.embed" in page.read()


@pytest.mark.slow
def test_a_cluster_class_by_its_path(run, survey):
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard-address": "127.0.0.1:0", "processes": False}
    result = run(
        survey, eps=0.5, tile_points=9000, cluster="distributed.LocalCluster", cluster_options=options, workers=1
    )
    np.testing.assert_array_equal(written_labels(result), reference(read_xyz(*survey), 0.5, 5))


@pytest.mark.slow
def test_hosts_without_a_shared_folder_over_tls_and_s3(run, survey, tmp_path, tmp_path_factory):
    local = run(survey, eps=0.5, tile_points=9000, stability=1)
    logs = tmp_path_factory.mktemp("services")
    with ExitStack() as stack:
        (hub, at_hub), *others = stack.enter_context(services.hosts(3))
        s3, tls = stack.enter_context(services.seaweedfs(logs, hub, at_hub)), services.certificates(logs)
        address = f"tls://{hub}:8786"
        command = [*DASK, "scheduler", "--host", hub, "--protocol", "tls", "--no-dashboard"]
        stack.enter_context(started([*at_hub, *command], logs / "scheduler.log", tls))
        for host, inside in others:
            command = [*DASK, "worker", address, "--host", host, "--nthreads", 1, "--no-dashboard", "--no-nanny"]
            command += ["--local-directory", tmp_path]
            stack.enter_context(started([*inside, *services.without_folder(tmp_path), *command], logs / host, s3 | tls))
        put = f"import s3fs; s3fs.S3FileSystem().put({str(survey[0].parent)!r}, '{BUCKET}/in', recursive=True)"
        services.python(put, s3, at_hub)
        wait_until(lambda: all("Registered to" in (logs / host).read_text() for host, _ in others))

        def pointquilt(inputs, output):
            words = f"run {inputs} -o {output} --eps 0.5 --tile-points 9000 --stability 1 --scheduler {address}"
            variables = os.environ | s3 | tls | {"PREFECT_API_URL": "", "TMPDIR": str(tmp_path)}
            return subprocess.run([*at_hub, POINTQUILT, *words.split()], env=variables, capture_output=True, text=True)

        done = pointquilt(f"s3://{BUCKET}/in", f"s3://{BUCKET}/out")
        assert done.returncode == 0, done.stderr
        assert "2 workers in" in done.stderr
        assert services.SECRET_KEY not in done.stderr + done.stdout
        get = f"import s3fs; s3fs.S3FileSystem().get('{BUCKET}/out', {str(tmp_path / 'fetched')!r}, recursive=True)"
        services.python(get, s3, at_hub)
        refused = pointquilt(f"s3://{BUCKET}/in", tmp_path / "unshared")
    remote = open_result(tmp_path / "fetched")
    np.testing.assert_array_equal(written_labels(remote), written_labels(local))
    assert remote.summary["stability"] == local.summary["stability"]
    assert refused.returncode == 2
    assert re.search("pointquilt: The worker on .* cannot see .*unshared", refused.stderr)
    assert not list(tmp_path.glob("unshared/store.zarr/*"))


@pytest.mark.slow
def test_slurm(survey, out, tmp_path, tmp_path_factory):
    (tmp_path / "job.toml").write_text(
        'cluster = "slurm"\nmax-workers = 2\nwait = 120\n'
        '[cluster-options]\ncores = 1\nmemory = "2GB"\ninterface = "lan"\nlog-directory = "logs"\n'
    )
    words = f"run {survey[0].parent} -o {out} --eps 0.5 --tile-points 9000 --labels-only --config job.toml"
    with services.hosts(1) as [(_, inside)], services.slurm(tmp_path_factory.mktemp("slurm"), inside) as variables:
        call = partial(subprocess.run, cwd=tmp_path, capture_output=True, text=True, timeout=280)
        call = partial(call, env=os.environ | variables | {"PREFECT_API_URL": ""})
        done = call([*inside, POINTQUILT, *words.split()])
        assert done.returncode == 0, done.stderr
        wait_until(lambda: call([*inside, "squeue", "--noheader"]).stdout == "", 60, 0.3)
    assert re.search("Registered to: +tls://", "".join(log.read_text() for log in tmp_path.glob("logs/*.err")))
    np.testing.assert_array_equal(written_labels(open_result(out)), reference(read_xyz(*survey), 0.5, 5))
