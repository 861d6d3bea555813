"""One Prefect server and one Dask cluster serve the whole suite. Both listen on loopback only."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.measure import POINTQUILT, prefect_server
from clusterlib.flows.forkserver import START_METHOD, start_forkserver
from clusterlib.flows.local_server import BATCHED_TASK_RECORDS
from clusterlib.io.pdal_reader import pdal_installed
from tests.services import seaweedfs

# Before Prefect is imported, so that the tests never see the user's own server or database.
_HOME = tempfile.TemporaryDirectory(prefix="pointquilt-tests-")
for _name in ("PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE", "PREFECT_PROFILES_PATH"):
    os.environ.pop(_name, None)
os.environ["PREFECT_HOME"] = _HOME.name
# Nor the user's own object store or keys.
for _name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
    del os.environ[_name]
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
os.environ |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("pdal") and not pdal_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PDAL is not installed")


def pytest_terminal_summary(terminalreporter):
    slow = [item for item in terminalreporter.stats.get("deselected", ()) if item.get_closest_marker("slow")]
    if slow:
        terminalreporter.section("left out as slow; run them with `pytest -m slow`")
        for name in dict.fromkeys(item.nodeid.partition("[")[0] for item in slow):
            terminalreporter.line(name)


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public scans are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def server():
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with (
        prefect_server(Path(_HOME.name), BATCHED_TASK_RECORDS) as running,
        temporary_settings({PREFECT_API_URL: running.environment["PREFECT_API_URL"]}),
    ):
        yield running
        APILogWorker.drain_all()


@pytest.fixture(scope="session")
def scheduler():
    import dask
    from distributed import LocalCluster

    start_forkserver()
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": START_METHOD}),
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
    ):
        yield cluster.scheduler_address


@pytest.fixture(scope="session")
def s3(tmp_path_factory, scheduler):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as environment, pytest.MonkeyPatch.context() as patch:
        import s3fs
        from distributed import Client

        for name, value in environment.items():
            patch.setenv(name, value)
        with Client(scheduler) as client:
            client.run(exec, f"import os; os.environ.update({environment!r})")
        yield s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(server, scheduler, out):
    """Runs the flow on the shared cluster, or on its own where `workers` is given, and opens the result."""
    from clusterlib import open_result
    from clusterlib.flows import cluster_cloud

    def run_flow(inputs, output=out, **options):
        options = {"stability": 0} | options  # Resamples have tests of their own.
        cluster_cloud(inputs, output, options if "workers" in options else {"scheduler": scheduler, **options})
        return open_result(output)

    return run_flow


@pytest.fixture
def label(run):
    """As `run`, in half the time, for tests of the labels alone."""
    return partial(run, labels_only=True)


@pytest.fixture
def command(server):
    def run_command(*arguments, cwd=None, **environment):
        variables = os.environ | server.environment | environment
        arguments = [POINTQUILT, *map(str, arguments)]
        return subprocess.run(arguments, capture_output=True, text=True, env=variables, cwd=cwd, timeout=300)

    return run_command
