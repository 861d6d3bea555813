"""Inputs, the store and the results on a real S3 server."""

import json
import re
import socket
import threading
from contextlib import ExitStack
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
from upath import UPath

from clusterlib import InputError, faults
from clusterlib.errors import BusyError, StorageError
from clusterlib.flows.cli import main
from clusterlib.io import locks, storage
from clusterlib.io.discover import find_files
from clusterlib.io.output import OutputFolder
from tests.services import ACCESS_KEY, BUCKET, SECRET_KEY
from tests.support import assert_lossless, blobs, read_xyz, reference, write_csv, write_las


def upload(s3, folder, prefix):
    for path in folder.rglob("*.*"):
        s3.put_file(str(path), f"{BUCKET}/{prefix}/{path.relative_to(folder)}")
    return f"s3://{BUCKET}/{prefix}"


@pytest.mark.slow
def test_a_run_on_s3_equals_a_local_one_through_changes_and_damage(s3, run, tmp_path):
    survey, options = tmp_path / "survey", {"eps": 0.3, "tile_points": 200_000}
    big = write_las(survey / "a [1] é.laz", np.random.default_rng(0).uniform(0, 1, (520_000, 3)) * [150, 150, 2])
    write_las(survey / "north" / "b.las", blobs(1))
    inputs, out = upload(s3, survey, "one/survey"), f"s3://{BUCKET}/one/out"
    remote, local = run(inputs, out, **options), run(survey, **options)
    expected = reference(read_xyz(big, survey / "north" / "b.las"), 0.3, 5)
    np.testing.assert_array_equal(remote.labels.compute(), expected)
    assert [file.name for file in remote.files] == ["a [1] é.laz", "b.laz"]
    assert [file.read_bytes() for file in remote.files] == [file.read_bytes() for file in local.files]
    assert remote.clusters.equals(local.clusters)
    (tmp_path / "copy.laz").write_bytes(remote.files[0].read_bytes())
    assert_lossless(big, tmp_path / "copy.laz")

    def objects():
        return {name: facts["ETag"] for name, facts in s3.find(out, detail=True).items() if not name.endswith("lock")}

    before = objects()
    assert not [name for name in before if "/work/" in name]
    assert run(inputs, out, **options).summary == remote.summary
    assert objects() == before

    s3.rm_file(f"{BUCKET}/one/survey/{big.name}")
    s3.put_file(str(write_csv(tmp_path / "c.csv", more := blobs(2))), f"{BUCKET}/one/survey/z.csv")
    for name in before:
        if re.search("/points/.*/c/0/0$", name):
            s3.rm_file(name)
    again = run(inputs, out, eps=0.3, tile_points=2000, stability=2)
    expected = reference(np.vstack([read_xyz(survey / "north" / "b.las"), more]), 0.3, 5)
    np.testing.assert_array_equal(again.labels.compute(), expected)
    assert sorted(name.rpartition("/")[2] for name in s3.find(f"{out}/points")) == ["b.laz", "z.csv"]
    for name in objects():
        assert not re.search(f"{ACCESS_KEY}|{SECRET_KEY}".encode(), s3.cat_file(name))


@pytest.mark.slow
def test_prefixes_and_globs(s3, tmp_path):
    for name in ("a.laz", "b.laz", "deep/c.laz", ".hidden/d.laz", "old/points/a.laz", "old/.pointquilt/lock", "e.pdf"):
        s3.pipe_file(f"{BUCKET}/two/{name}", b"x")
    s3.pipe_file(f"{BUCKET}/two-more/f.laz", b"x")
    root = f"s3://{BUCKET}/two"

    def found(place):
        return [str(path).removeprefix(f"{root}/") for path in find_files([root + place])]

    assert found("") == found("/") == found("/*") == found("/**/*.laz") == ["a.laz", "b.laz", "deep/c.laz"]
    assert found("/?.laz") == found("/[ab].laz") == ["a.laz", "b.laz"]
    assert found("/old/points") == ["old/points/a.laz"]
    for place in (f"{root}/none", f"{root}/*.las", "s3://no-such-bucket/x"):
        with pytest.raises(InputError, match="Check the path"):
            find_files([place])
    with pytest.raises(InputError, match="did not make"):
        OutputFolder.at(root).check_usable()
    with pytest.raises(InputError, match="inside the output folder"):
        find_files([f"{root}/old/points"], OutputFolder.at(f"{root}/old").path)


def test_one_run_at_a_time_and_a_dead_one_blocks_nothing(s3, monkeypatch):
    monkeypatch.setattr(locks, "SECONDS_BETWEEN_BEATS", 0.1)
    first, second = (OutputFolder.at(f"s3://{BUCKET}/three") for _ in range(2))
    with first.claimed():
        with pytest.raises(BusyError), second.claimed():
            pass
        # As if its process were frozen.
        monkeypatch.setattr(locks, "SECONDS_TO_EXPIRE", 0.5)
        with ExitStack() as stack:
            with first._lock._turn:
                stack.enter_context(second.claimed())
            with pytest.raises(StorageError, match="took over"):
                first.publish_beside([])
    assert first.manifest() == {"key": None, "files": {}, "result": None}


@pytest.mark.slow
def test_only_one_of_two_at_once_gets_the_lease(s3):
    from concurrent.futures import ThreadPoolExecutor

    leases = [locks.Lease(OutputFolder.at(f"s3://{BUCKET}/four/lock").path) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(locks.Lease.acquire, leases))
    assert won.count(True) == 1
    leases[won.index(True)].release()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "Forbidden|signature"),
        ({"AWS_SECRET_ACCESS_KEY": "", "AWS_ACCESS_KEY_ID": ""}, "Put S3 credentials"),
    ],
)
def test_bad_credentials_are_named_and_not_shown(environment, message, s3, command):
    done = command("run", f"s3://{BUCKET}/one", "-o", f"s3://{BUCKET}/five", "--eps", 1, **environment)
    assert done.returncode == 2
    assert re.fullmatch(f"pointquilt: .*({message}).*\n", done.stderr)
    assert "wrong-secret" not in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["s3://me:hunter2@bucket/a.laz", "-o", "out"],
        ["a.laz", "-o", "s3://me:hunter2@bucket/out"],
        ["https://127.0.0.1/a.laz?X-Amz-Signature=hunter2", "-o", "out"],
        ["a.laz", "-o", "out", "--model", "s3://me:hunter2@bucket/model.json"],
        *(
            ["a.laz", "-o", "out", "--cluster", "slurm", "--cluster-options", json.dumps(options)]
            for options in (
                {"env": {"AWS_SECRET_ACCESS_KEY": "hunter2"}},
                {"env": [{"name": "AWS_SESSION_TOKEN", "value": "hunter2"}]},
                {"job_script_prologue": ['export AWS_SECRET_ACCESS_KEY="hunter2"']},
            )
        ),
    ],
)
def test_secrets_are_refused_before_they_become_parameters(arguments, capsys):
    assert main(["run", *arguments]) == 2
    message = capsys.readouterr().err
    assert re.search("login|secret", message)
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("inputs", "settings"),
    [
        (["https://127.0.0.1/a.laz?sig=hunter2"], {"eps": 1}),
        ("a.laz", {"model": "s3://me:hunter2@bucket/model.json"}),
        ("a.laz", {"cluster": "slurm", "cluster_options": {"env": {"AWS_SECRET_ACCESS_KEY": "hunter2"}}}),
    ],
)
def test_a_flow_called_from_python_records_no_secret(inputs, settings, server, out):
    from clusterlib.flows import cluster_cloud

    with pytest.raises(InputError, match=r"login|secret"):
        cluster_cloud(inputs, out, settings=settings)
    latest = {"sort": "EXPECTED_START_TIME_DESC", "flow_runs": {"state": {"type": {"any_": ["FAILED"]}}}}
    runs = httpx.post(f"{server.environment['PREFECT_API_URL']}/flow_runs/filter", json=latest).json()
    assert not [run for run in runs if str(out) in str(run["parameters"])]


def test_urls_that_cannot_be_used_get_a_message(tmp_path, monkeypatch, capsys):
    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(503) if "busy" in self.path else super().send_head()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(faults, "SECONDS_BEFORE_RETRIES", ())
    write_las(tmp_path / "a.laz", blobs())
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for words, status, message in [
            (f"info http://127.0.0.1:{server.server_port}/a.laz", 2, "ranges"),
            (f"info http://127.0.0.1:{server.server_port}/busy.laz", 1, "Service Unavailable"),
            ("info s3://bucket/a::b.laz", 2, "Rename it"),
            ("info a.laz --config s3://bucket/a.toml", 2, "on a disk"),
            ("demo -o s3://bucket/demo", 2, "on a disk"),
        ]:
            assert main(words.split()) == status
            assert re.search(f"pointquilt: .*{message}", capsys.readouterr().err)
        server.shutdown()


def test_an_upload_to_a_silent_server_ends(monkeypatch):
    monkeypatch.setattr(faults, "SECONDS_BEFORE_RETRIES", ())
    monkeypatch.setattr(storage, "_SECONDS_TO_SEND", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = {"endpoint_url": f"http://127.0.0.1:{silent.getsockname()[1]}", "key": ACCESS_KEY, "secret": SECRET_KEY}
        with pytest.raises(TimeoutError):
            storage.write_bytes(UPath("s3://bucket/a", **place), b"x")
