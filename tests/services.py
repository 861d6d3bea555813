"""Real servers for the tests: on loopback, or in network namespaces of the tests' own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

ACCESS_KEY, SECRET_KEY, BUCKET = "dummy-access-4711", "dummy-secret-0815", "surveys"


def need(*programs, root=False):
    """CI installs them all, so there a missing one is a failure."""
    missing = [program for program in programs if not shutil.which(program)]
    missing += ["root"] * (root and os.geteuid() != 0)
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"{condition} did not come true"
        time.sleep(pause)
    return outcome


def survivors(processes, seconds=15):
    def alive():
        found = []
        for process in processes:
            with suppress(psutil.Error):
                found += [process.cmdline()] * (process.is_running() and process.status() != "zombie")
        return found

    with suppress(AssertionError):
        wait_until(lambda: not alive(), seconds)
    return alive()


@contextmanager
def started(command, log, environment=None):
    with log.open("w") as file:
        variables = os.environ | (environment or {})
        process = psutil.Popen(list(map(str, command)), stdout=file, stderr=file, env=variables, cwd=log.parent)
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.Error):
                    member.kill()
        process.wait(30)


def s3_environment(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
    }


@contextmanager
def seaweedfs(folder, host="127.0.0.1", inside=()):
    """An S3 server with an empty bucket. Yields its environment."""
    need("weed")
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    (folder / "s3.json").write_text(
        json.dumps({"identities": [{"name": "t", "credentials": keys, "actions": ["Admin"]}]})
    )
    ports = {
        f"{part}.port{kind}": unused_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = ports | {"dir": folder, "ip": host, "ip.bind": host, "s3.config": folder / "s3.json"}
    options |= {"master.telemetry": "false", "master.peers": "none", "s3.port.iceberg": 0}
    options |= {"master.volumeSizeLimitMB": 256, "volume.max": 50}
    command = [*inside, "weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    environment = s3_environment(f"http://{host}:{ports['s3.port']}")
    with started(command, folder / "weed.log"):
        wait_until(lambda: "Start Seaweed S3 API Server" in (folder / "weed.log").read_text())
        python(f"import s3fs; s3fs.S3FileSystem().mkdir({BUCKET!r})", environment, inside)
        yield environment


def python(code, environment, inside=()):
    return subprocess.check_output([*inside, sys.executable, "-c", code], env=os.environ | environment, timeout=200)


@contextmanager
def hosts(count):
    """Namespaces with no way out. The first has the bridge. Yields each one's address, and the words to run in it."""
    need("ip", "unshare", root=True)
    names = [f"pointquilt-{uuid.uuid4().hex[:8]}" for _ in range(count)]

    def ip(name, words):
        subprocess.run(["ip", "-n", name, *words.split()], check=True)

    with ExitStack() as stack:
        for number, name in enumerate(names, 1):
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name])
            if number == 1:
                ip(name, "link add lan type bridge")
            else:
                ip(names[0], f"link add port{number} master lan up type veth peer name lan netns {name}")
            for words in (f"address add 198.18.0.{number}/24 dev lan", "link set lan up", "link set lo up"):
                ip(name, words)
        yield [(f"198.18.0.{number}", ["ip", "netns", "exec", name]) for number, name in enumerate(names, 1)]


def without_folder(folder):
    """The words to run a command that finds this folder empty."""
    return ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && cd / && exec "$@"', folder]


@contextmanager
def small_disk(folder, size):
    need("mount", root=True)
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", folder], check=True)
    try:
        yield lambda options: subprocess.run(["mount", "-o", f"remount,{options}", folder], check=True)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def slurm(folder, inside):
    """One node, in a namespace. Yields the environment of its commands."""
    need("munged", "slurmctld", "slurmd", "sbatch", root=True)
    node = socket.gethostname().partition(".")[0]
    (key := folder / "munge.key").write_bytes(os.urandom(128))
    key.chmod(0o400)
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{node}(127.0.0.1)",
        "AuthInfo": f"socket={folder}/munge.socket",
        "SlurmUser": "root",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SlurmdParameters": "config_overrides",
        "MpiDefault": "none",
        "MailProg": "/bin/true",
        "NodeName": f"{node} NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000",
        "PartitionName": f"batch Nodes={node} Default=YES",
    }
    (folder / "slurm.conf").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    # The newer plugin would ask systemd for a cgroup that nothing here uses.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "spool").mkdir()
    environment = {"SLURM_CONF": str(folder / "slurm.conf")}
    files = {"socket": "munge.socket", "key-file": key.name, "pid-file": "munge.pid", "seed-file": "munge.seed"}
    munge = ["munged", "--foreground", "--force", *(f"--{name}={folder / file}" for name, file in files.items())]
    with ExitStack() as stack:
        stack.enter_context(started([*inside, *munge], folder / "munge.log"))
        wait_until((folder / "munge.socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(started([*inside, daemon, "-D"], folder / f"{daemon}.log", environment))
        state = {"args": [*inside, "sinfo", "-ho", "%T"], "env": os.environ | environment, "capture_output": True}
        wait_until(lambda: subprocess.run(**state).stdout == b"idle\n", 60, 0.3)
        yield environment


def certificates(folder):
    """The environment that makes Dask require TLS, with keys made here."""
    from distributed import Security

    security, environment = Security.temporary(), {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    (folder / "cert.pem").write_text(security.tls_ca_file)
    (folder / "key.pem").write_text(security.tls_client_key)
    environment["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"] = str(folder / "cert.pem")
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        for part in ("cert", "key"):
            environment[f"DASK_DISTRIBUTED__COMM__TLS__{role}__{part.upper()}"] = str(folder / f"{part}.pem")
    return environment
