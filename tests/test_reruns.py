"""The output folder and the store, from one run to the next."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

from clusterlib import InputError, open_result
from clusterlib.errors import StoreError
from clusterlib.io.discover import find_files
from clusterlib.io.output import OutputFolder
from clusterlib.tasks.dask_workers import DaskWorkers
from tests.support import blobs, patch, read_xyz, reference, snapshot, write_csv, write_las, written_labels

STORED_POINTS = "store.zarr/points/*/**/*"


@pytest.fixture
def survey(tmp_path):
    for seed, name in enumerate("bd"):
        write_las(tmp_path / "survey" / f"{name}.laz", blobs(seed))
    return tmp_path / "survey"


def assert_right(result, survey, eps):
    expected = reference(read_xyz(*sorted(survey.glob("*.laz"))), eps, 5)
    np.testing.assert_array_equal(written_labels(result), expected)
    np.testing.assert_array_equal(result.labels.compute(), expected)


def test_an_unchanged_run_writes_nothing(label, survey, out):
    label(survey, eps=0.5)
    before = snapshot(out)
    label([survey / "d.laz", survey / "b.laz", survey], eps="50cm")
    assert snapshot(out) == before


@pytest.mark.parametrize("lose_workers", [False, True])
def test_workers_delete_many_stale_groups(lose_workers, label, survey, out, monkeypatch):
    label(survey, eps=0.5, tile_points=900)
    stale, run_jobs, left = next(out.glob("store.zarr/labels/*/")), DaskWorkers.run, []

    def watched(workers, title, *arguments):
        if title == "Tidying" and lose_workers:
            workers.stop()
        try:
            return run_jobs(workers, title, *arguments)
        finally:
            left.append((title, len(list(stale.glob("*/")))))

    monkeypatch.setattr(DaskWorkers, "run", watched)
    monkeypatch.setattr("clusterlib.pipeline.tidy.MOST_DELETED_HERE", 3)
    assert_right(label(survey, eps=0.3), survey, 0.3)
    assert left[-1] == ("Tidying", left[0][1] * lose_workers) and left[0][1] > 3
    assert not stale.exists()


def test_new_settings_reuse_the_stored_points_and_drop_what_is_stale(run, survey, out):
    run(survey, eps=0.5)
    stored = snapshot(out, STORED_POINTS)
    (out / "notes.txt").write_text("mine")
    assert_right(run(survey, eps=0.3, tile_points=900, labels_only=True, exclude_classes=[7]), survey, 0.3)
    assert stored and snapshot(out, STORED_POINTS) == stored
    assert {path.name for path in out.iterdir()} == {".pointquilt", "notes.txt", "points", "store.zarr", "summary.json"}
    assert len(list(out.glob("store.zarr/labels/*/"))) == 1
    with pytest.raises(InputError, match="without --labels-only"):
        _ = open_result(out).clusters


def test_added_changed_and_removed_files(label, survey, out):
    label(survey, eps=0.4, tile_points=2000)
    stored = snapshot(out, STORED_POINTS)
    write_las(survey / "a.laz", blobs(7))
    assert_right(label(survey, eps=0.4, tile_points=2000), survey, 0.4)
    assert stored.items() < snapshot(out, STORED_POINTS).items()
    write_las(survey / "b.laz", blobs(8))
    (survey / "d.laz").unlink()
    assert_right(label(survey, eps=0.4, tile_points=2000), survey, 0.4)
    assert sorted(path.name for path in (out / "points").iterdir()) == ["a.laz", "b.laz"]


@pytest.mark.parametrize("lost", ["points/b.laz", "summary.json", "clusters.csv", "store.zarr"])
def test_deleted_results_are_made_again(lost, run, survey, out):
    run(survey, eps=0.5)
    shutil.rmtree(out / lost) if lost == "store.zarr" else (out / lost).unlink()
    assert_right(run(survey, eps=0.5), survey, 0.5)
    assert (out / lost).exists()


def test_an_unfinished_run_keeps_its_finished_tiles(label, survey, out):
    label(survey, eps=0.5, tile_points=1000)
    (out / "summary.json").unlink()
    (tiles,) = out.glob("store.zarr/labels/*/")
    (tiles / "2" / "zarr.json").unlink()
    shutil.rmtree(out / "store.zarr" / "clusters")
    before = snapshot(tiles)
    assert_right(label(survey, eps=0.5, tile_points=1000), survey, 0.5)
    assert {name.split("/")[0] for name, _ in snapshot(tiles).items() - before.items()} == {"2"}


@pytest.mark.parametrize("spoil", [lambda path: patch(path, 300, b"\x01\x02"), lambda path: path.unlink()])
@pytest.mark.parametrize("count", [3000, 40_000])
def test_a_damaged_store_is_rebuilt_and_never_read_as_data(spoil, count, label, survey, out):
    write_las(survey / "b.laz", blobs(count=count, side=90))
    label(survey, eps=0.5)
    for chunk in out.glob("store.zarr/points/*/0/c/0/0"):
        spoil(chunk)
    assert_right(label(survey, eps=0.2), survey, 0.2)


def test_damage_found_by_a_reader_is_mended_by_the_same_command(label, survey, out):
    result = label(survey, eps=0.5)
    next(out.glob("store.zarr/clusters/*/lookup/c/0/0")).unlink()
    with pytest.raises(StoreError, match="again"):
        result.labels.compute()
    assert_right(label(survey, eps=0.5), survey, 0.5)
    mended = snapshot(out)
    label(survey, eps=0.5)
    assert snapshot(out) == mended


def test_odd_paths(label, survey, monkeypatch):
    monkeypatch.chdir(survey)
    names = ["~draft.laz", "x" * 251 + ".laz"]
    assert len(label([str(write_las(Path(name), blobs(count=50))) for name in names], eps=0.5).files) == 2
    (survey / "loop.laz").symlink_to("loop.laz")
    with pytest.raises(InputError, match=r"loop\.laz: cannot be read"):
        label("loop.laz", eps=0.5)
    (survey / "m\udcfcller.laz").touch()
    with pytest.raises(InputError, match="not valid UTF-8"):
        label(survey, eps=0.5)


def test_the_store_is_plain_zarr_with_a_version(label, survey, out):
    label(survey, eps=0.5, tile_points=2000)
    root = zarr.open_group(out / "store.zarr")
    arrays = [member for _, member in root.members(max_depth=None) if isinstance(member, zarr.Array)]
    assert sum(array.shape[1] for array in arrays if array.path.startswith("points/")) == 6000
    assert all("crc32c" in json.dumps(array.metadata.to_dict(), default=str) for array in arrays)
    assert root.attrs["pointquilt_format"] == 1
    root.attrs["pointquilt_format"] = 2
    for eps in (0.5, 0.4):
        with pytest.raises(InputError, match=r"format 2.*Upgrade"):
            label(survey, eps=eps)


def test_other_peoples_files_are_safe(label, survey, out):
    before = snapshot(survey)
    with pytest.raises(InputError, match="did not make"):
        label(survey / "b.laz", survey.parent, eps=0.5)
    label(survey / "b.laz", eps=0.5)
    with pytest.raises(InputError, match="inside the output folder"):
        label(out / "points", eps=0.5)
    (out / "points" / "d.laz").write_text("mine")
    with pytest.raises(InputError, match=r"d\.laz: pointquilt did not make"):
        label(survey, eps=0.5)
    assert (out / "points" / "d.laz").read_text() == "mine"
    assert snapshot(survey) == before


def test_one_run_at_a_time(label, survey, out):
    with OutputFolder(out).claimed(), pytest.raises(InputError, match="another run"):
        label(survey, eps=0.5)


def test_results_are_never_found_as_inputs(label, survey):
    label(survey, survey / "first", eps=0.5)
    (survey / "._b.laz").write_bytes(b"a Mac's side file")
    (survey / "loop").symlink_to(survey)
    assert len(label(survey, survey / "second", eps=0.5).files) == 2
    assert len(find_files([f"{survey}/*"])) == 2
    assert len(find_files([f"{survey}/first/points/*.laz"])) == 2


def test_names_that_would_collide(label, survey):
    for name in ("b.LAS", "north/d.laz", "north/[e] é.laz"):
        write_las(survey / name, blobs(count=50))
    write_csv(survey / "f.csv", blobs(count=50))
    names = [file["output"].removeprefix("points/") for file in label(survey, eps=0.5).summary["files"]]
    assert names == ["b.LAS.laz", "b.laz.laz", "d.laz.laz", "f.csv", "[e] é.laz", "north/d.laz.laz"]


def test_tiles_shrink_to_fit_the_memory_or_the_run_is_refused(run, tmp_path):
    path = write_las(tmp_path / "a.laz", np.random.default_rng(0).uniform(0, 1, (400_000, 3)) * [300, 300, 3])
    result = run(path, eps=0.5, memory="530MB", labels_only=True)
    assert result.summary["tiles"] > 2
    np.testing.assert_array_equal(written_labels(result), reference(read_xyz(path), 0.5, 5))
    with pytest.raises(InputError, match="Lower --eps, raise --memory"):
        run(path, eps=200, memory="530MB")
    with pytest.raises(InputError, match="labels depend on the tiles"):
        run(path, algorithm="gmm", memory="530MB")
    with pytest.raises(InputError, match="Raise --memory"):
        run(path, eps=0.5, memory="100MB")


def test_a_table_too_large_for_this_machine_is_refused_and_the_labels_are_not(run, label, survey, out, monkeypatch):
    monkeypatch.setattr("clusterlib.flows.cluster.MEMORY_LIMIT", 2000)
    with pytest.raises(InputError, match="--min-cluster-size or --labels-only"):
        run(survey, eps=0.5)
    clustered = snapshot(out, "store.zarr/labels/**/*")
    assert_right(label(survey, eps=0.5), survey, 0.5)
    assert clustered and snapshot(out, "store.zarr/labels/**/*") == clustered


def test_damaged_metadata_and_a_damaged_summary_are_rebuilt(run, survey, out):
    run(survey, eps=0.5, tile_points=1000, labels_only=True)
    damaged = list(out.glob("store.zarr/labels/*/*/first_rows/zarr.json"))
    assert damaged
    for path in damaged:
        path.write_text(path.read_text().replace("little", "big"))
    options = {"eps": 0.5, "tile_points": 1000, "labels_only": True, "min_cluster_size": 1}
    assert_right(run(survey, **options), survey, 0.5)
    (out / "summary.json").write_bytes(bytes((out / "summary.json").stat().st_size))
    with pytest.raises(InputError, match="damaged"):
        open_result(out)
    assert_right(run(survey, **options), survey, 0.5)
