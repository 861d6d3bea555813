"""What `serve` accepts, files that are still being copied, and the files in deploy/."""

import os
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import yaml
from markdown_it import MarkdownIt

from clusterlib.errors import InputError
from clusterlib.flows.commands import resolve
from clusterlib.flows.schedule import next_times, parse_schedule
from clusterlib.flows.serve import check_servable, deployment_name
from clusterlib.io.arrivals import Arrivals, UnfinishedError
from clusterlib.io.output import OutputFolder
from clusterlib.settings import check_settings
from clusterlib.tasks.monitoring import as_text
from tests.support import blobs, patch, reference, write_csv, write_las, written_labels

DEPLOY = Path(__file__).parents[1] / "deploy"


def test_cron_follows_its_time_zone():
    times = next_times(parse_schedule(" 30 2  * * 1-5", None, "Asia/Kathmandu"), 6)
    assert {moment.weekday() for moment in times} == {0, 1, 2, 3, 4}
    assert {f"{moment.astimezone(UTC):%H:%M}" for moment in times} == {"20:45"}


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("45 s", 45), ("10m", 600), ("1.5h", 5400), ("1d", 86_400)])
def test_an_interval_starts_at_once(text, seconds):
    first, second = next_times(parse_schedule(None, text, "UTC"), 2)
    assert second - first == timedelta(seconds=seconds)
    assert first - datetime.now(UTC) < timedelta(seconds=16)


@pytest.mark.parametrize(
    ("timing", "blamed"),
    [
        *(
            ((text, None, "UTC"), "cron")
            for text in ("", "nightly", "61 * * * *", "* * *", "0 0 30 2 *", "*/0 * * * *")
        ),
        *(((None, text, "UTC"), "interval") for text in ("", "0", "-5", "nan", "1,5h", "10 weeks", "9" * 400)),
        *((("0 2 * * *", None, zone), "timezone") for zone in ("", "Europe", "Mars/Olympus", "../UTC")),
        ((None, None, "UTC"), "timezone"),
    ],
)
def test_a_bad_schedule_is_refused(timing, blamed):
    with pytest.raises(InputError, match=f"^{blamed}"):
        parse_schedule(*timing)


def test_serve_takes_an_empty_or_half_filled_folder_but_no_lasting_mistake(tmp_path, out):
    inbox, settings = tmp_path / "inbox", check_settings({"eps": 0.5})
    with pytest.raises(InputError, match="no such file"):
        check_servable([str(inbox)], str(out), settings)
    inbox.mkdir()
    check_servable([str(inbox)], str(out), settings)
    with pytest.raises(InputError, match="Did you mean slurm"):
        check_servable([str(inbox)], str(out), check_settings({"cluster": "slurn"}))
    with pytest.raises(InputError, match="holds a login"):
        check_servable(["s3://key:secret@surveys/north"], str(out), settings)
    (inbox / "b.laz").write_bytes(write_las(inbox / "a.laz", blobs()).read_bytes()[:5000])
    check_servable([str(inbox)], str(out), settings)
    with pytest.raises(InputError, match="Colour"):
        check_servable([str(inbox)], str(out), check_settings({"eps": 0.5, "dims": "X,Y,Colour"}))
    with pytest.raises(InputError, match="did not make"):
        check_servable([str(inbox)], str(tmp_path), settings)
    assert not out.exists()


def test_each_output_folder_has_its_own_deployment():
    assert deployment_name(None, "/north/out") != deployment_name(None, "/south/out")
    assert deployment_name(None, "/north/R&D 5%").startswith("R-D 5--")


def test_a_bad_config_ends_serve_with_status_2(command, tmp_path):
    (config := tmp_path / "survey.toml").write_text('inputs = "."\noutput = "out"\nepz = 0.5\n')
    refused = command("serve", config, "--interval", "10m")
    assert refused.returncode == 2 and "'epz' is not a setting" in refused.stderr


def doubts(folder, quiet_seconds=0.0):
    arrivals = Arrivals([str(folder)], OutputFolder.at(folder / "out"), quiet_seconds)
    return {path.name: reason for path, reason in arrivals.unfinished().items()}


def test_a_copy_that_sets_the_old_time_still_counts_as_fresh(tmp_path):
    os.utime(write_csv(tmp_path / "a.csv", blobs()), (0, 0))
    assert "changed in the last 60 s" in doubts(tmp_path, 60)["a.csv"]
    assert doubts(tmp_path) == {}


def test_a_stalled_copy_is_known_by_its_open_file_or_its_blanks(tmp_path):
    whole = write_las(tmp_path / "whole.las", blobs()).read_bytes()
    (tmp_path / "reserved.las").write_bytes(whole[:50_000].ljust(len(whole), b"\0"))
    (tmp_path / "gap.las").write_bytes(whole[:8192])
    patch(tmp_path / "gap.las", 65_536, whole[65_536:])
    with (tmp_path / "open.csv").open("w") as copy, (tmp_path / "whole.las").open("rb"):
        print("X,Y,Z\n1,2,3", file=copy, flush=True)
        found = doubts(tmp_path)
    assert found.keys() == {"reserved.las", "gap.las", "open.csv"}
    assert "open for writing" in found["open.csv"] and "blank" in found["reserved.las"]


def test_text_that_grows_by_whole_lines_is_waited_for(run, tmp_path):
    points = blobs()
    lines = write_csv(tmp_path / "a.csv", points).read_text().splitlines(keepends=True)
    (tmp_path / "a.csv").write_text("".join(lines[:1000]))

    def copy_the_rest():
        for start in range(1000, len(lines), 200):
            time.sleep(0.2)
            with (tmp_path / "a.csv").open("a") as file:
                file.writelines(lines[start : start + 200])

    (copying := threading.Thread(target=copy_the_rest)).start()
    result = run(tmp_path / "a.csv", eps=0.5, settle=1.5, labels_only=True)
    copying.join()
    np.testing.assert_array_equal(written_labels(result), reference(points, 0.5, 5))


def test_a_blank_end_is_refused_until_one_run_has_accepted_it(run, tmp_path, out):
    path = write_las(tmp_path / "a.las", np.vstack([blobs(), np.zeros((200, 3))]))
    with pytest.raises(UnfinishedError, match=r"a\.las: it may still be being copied: part of it is blank"):
        run(path, eps=0.5, settle=0.05, labels_only=True)
    assert not out.exists()
    run(path, eps=0.5, labels_only=True)
    assert doubts(tmp_path) == {}
    patch(path, 4000, b"\1")
    assert doubts(tmp_path).keys() == {"a.las"}


def test_a_name_stays_text_in_markdown():
    name = r"<b>![x](y) *a*|_b_ `c` &amp; \ ~~d~~"
    page = MarkdownIt("js-default", {"html": True}).parse(f"| h |\n|---|\n| {as_text(name + chr(10) + '# e')} |")
    (cell,) = [token for token in page if token.type == "inline"][1:]
    assert [(part.type, part.content) for part in cell.children] == [("text", f"{name} # e")]


def test_the_command_line_replaces_a_configs_cluster():
    config = {"config": str(DEPLOY / "slurm.toml")}
    settings = resolve(config | {"scheduler": "tcp://127.0.0.1:8786"})[2]
    assert (settings.cluster, settings.cluster_options, settings.max_workers) == (None, {}, None)
    settings = resolve(config | {"workers": "3"})[2]
    assert (settings.cluster, settings.workers, settings.max_workers) == ("slurm", 3, None)
    assert resolve(config | {"cluster": "local"})[2].cluster_options == {}


def test_the_example_configs_are_valid(tmp_path):
    config_map = next(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
    (tmp_path / "survey.toml").write_text(config_map["data"]["survey.toml"])
    for path in [*DEPLOY.glob("*.toml"), tmp_path / "survey.toml"]:
        assert not resolve({"config": str(path)})[2].is_local


def test_compose_publishes_ports_on_loopback_only():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    assert {port.partition(":")[0] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
