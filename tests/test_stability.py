"""Resamples, automatic eps and sweeps."""

import json

import laspy
import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

from clusterlib import DBSCAN, open_result
from clusterlib.algorithms.resampling import Resample
from clusterlib.demo.survey import write_survey
from clusterlib.flows import tune_cloud
from tests.support import blobs, gaussians, read_xyz, reference, snapshot, write_csv, write_las, written_labels


@pytest.fixture
def tune(server, scheduler, out):
    return lambda inputs, **options: tune_cloud(inputs, out, {"scheduler": scheduler, **options})


def test_each_resample_equals_scikit_learn_on_the_changed_cloud(run, tmp_path):
    path = write_las(tmp_path / "a.laz", blobs())
    result = run(path, eps=0.4, min_samples=6, stability=2, resample_noise=0.9, tile_points=100)
    points, labels, rows = read_xyz(path), written_labels(result), np.arange(3000)
    seeds = np.random.SeedSequence(0).generate_state(2).tolist()
    kept, moved = Resample(seeds[0], 0.8).keeps(rows), points.copy()
    Resample(seeds[1], shift=0.36 / np.sqrt(3)).move(moved.T, rows)
    assert kept.mean() == pytest.approx(0.8, abs=0.02)
    assert 0.3 < np.linalg.norm(moved - points, axis=1).max() <= 0.36
    assert np.abs(np.corrcoef((moved - points).T) - np.eye(3)).max() < 0.06

    pairs = [(labels[kept], reference(points[kept], 0.4, 5)), (labels, reference(moved, 0.4, 6))]
    assert result.summary["stability"]["resamples"] == [
        {
            "kind": kind,
            "ari": pytest.approx(
                adjusted_rand_score(*(np.where(ids < 0, -1 - np.arange(len(ids)), ids) for ids in pair))
            ),
        }
        for kind, pair in zip(["subset", "noise"], pairs, strict=True)
    ]

    def best(members, others):
        return max(np.sum(members & (others == n)) / np.sum(members | (others == n)) for n in range(others.max() + 1))

    expected = [
        np.mean([best(ours == n, theirs) for ours, theirs in pairs if n in ours]) for n in range(labels.max() + 1)
    ]
    np.testing.assert_allclose(result.clusters["stability"], expected)


def test_a_thin_bridge_is_less_stable_than_a_lone_blob(run, tmp_path):
    blob = np.random.default_rng(0).uniform(-1, 1, (1500, 3))
    bridge = np.outer(np.arange(1, 7, 0.24), [1, 0, 0])
    points = np.vstack([blob, blob + [8, 0, 0], bridge, blob + [0, 20, 0]])
    table = run(write_las(tmp_path / "a.laz", points), eps=0.5, stability=5, tile_points=1000).clusters
    assert len(table) == 2
    assert table["stability"][0] < 0.7
    assert table["stability"][1] > 0.98


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ({"algorithm": "kmeans", "k": 4}, ["subset", "noise", "start"]),
        ({"algorithm": "gmm", "scope": "global", "max_components": 6}, ["subset", "noise", "start"]),
        ({"algorithm": "gmm", "max_components": 12}, ["subset", "noise", "start"]),
        ({"algorithm": "hierarchical", "k": 4, "weights": "Z=2"}, ["subset", "noise", "subset"]),
    ],
)
@pytest.mark.slow
def test_every_algorithm_is_resampled_and_its_own_results_stay(options, kinds, run, tmp_path):
    path = write_las(tmp_path / "a.laz", gaussians(0, 4, 400, 50)[0])
    plain = run(path, tmp_path / "plain", tile_points=500, **options)
    result = run(path, stability=3, tile_points=500, **options)
    assert [resample["kind"] for resample in result.summary["stability"]["resamples"]] == kinds
    assert result.summary["stability"]["lowest_ari"] > 0.98
    assert result.summary["model"] == plain.summary["model"]
    for name in ("model.json", "dendrogram.csv"):
        assert not (plain.path / name).exists() or (plain.path / name).read_bytes() == (result.path / name).read_bytes()


def test_a_ward_cut_is_not_unstable_merely_because_a_subset_is_thinner(run, tmp_path):
    points = np.random.default_rng(0).normal(0, 0.1, (2000, 3)) + np.repeat([[0, 0, 0], [10, 0, 0]], 1000, axis=0)
    just_below_their_merge = 0.95 * 10 * np.sqrt(1000)
    result = run(
        write_csv(tmp_path / "a.csv", points), algorithm="hierarchical", eps=just_below_their_merge, stability=1
    )
    assert (result.summary["clusters"], result.summary["stability"]["mean_ari"]) == (2, 1)


def test_tiny_clusters_and_size_limits_do_not_make_a_subset_look_unstable(run, tmp_path):
    corners = np.indices((30, 30, 1)).reshape(3, -1).T * 10.0
    triples = np.repeat(corners, 3, axis=0) + np.tile(np.eye(3) * 0.05, (900, 1))
    options = {"stability": 3, "resample_kinds": "subset"}
    assert (
        run(write_csv(tmp_path / "a.csv", triples), eps=0.1, min_samples=3, **options).summary["stability"]["mean_ari"]
        == 1
    )
    points = np.random.default_rng(0).uniform(0, 1, (2400, 3)) + np.repeat(corners[:6], 400, axis=0)
    table = run(
        write_csv(tmp_path / "a.csv", points), eps=1, min_cluster_size=400, max_cluster_size=400, **options
    ).clusters
    assert table["stability"].tolist() == [1] * 6


def test_a_subset_of_micro_clusters_stays_one(run, tmp_path):
    path = write_las(
        tmp_path / "a.laz", np.random.default_rng(0).normal(size=(11_000, 3)) + (np.arange(11_000) % 3 * 30)[:, None]
    )
    assert run(path, algorithm="hierarchical", k=3, stability=1, memory="600MB").summary["stability"]["mean_ari"] == 1


@pytest.mark.parametrize("scale", [0.3, 30])
def test_heaps_of_duplicates_and_a_stray_keep_the_estimated_eps_small(scale, run, tmp_path):
    points = np.vstack([np.repeat(np.eye(3), 100, axis=0), [[40, 0, 0]]]) * scale
    assert written_labels(run(write_csv(tmp_path / "a.csv", points))).tolist() == [*np.repeat([0, 1, 2], 100), -1]


def test_classes_cut_from_nothing_are_unstable(run, tmp_path):
    path = write_las(tmp_path / "a.laz", np.random.default_rng(0).normal(size=(4000, 3)))
    assert (
        run(path, algorithm="kmeans", k=5, stability=3, resample_kinds="start").summary["stability"]["mean_ari"] < 0.9
    )


def test_the_estimated_eps_ignores_the_tiling_and_follows_the_scale(run, tmp_path):
    points = blobs(count=6000)
    path = write_csv(tmp_path / "a.csv", points)
    result = run(path, tile_points=150, labels_only=True)
    eps = result.summary["parameters"]["eps"]
    assert result.summary["parameters"]["eps_estimated"]
    np.testing.assert_array_equal(written_labels(result), reference(points, eps, 5))
    assert 0.75 < np.mean(KDTree(points).query(points, 5)[0][:, -1] <= eps) < 0.95
    assert run(path, labels_only=True).summary["parameters"]["eps"] == eps
    assert run(write_csv(path, points * 100), labels_only=True).summary["parameters"]["eps"] == pytest.approx(100 * eps)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "algorithm", "k"), [("hepta", "gmm", 7), ("tetra", "kmeans", 4), ("hepta", "hierarchical", 7)]
)
def test_tune_finds_k_in_public_benchmarks(name, algorithm, k, tune, data):
    assert tune(data / "benchmarks" / f"{name}.csv", algorithm=algorithm, values="2,3,4,5,6,7,8")["recommended"] == {
        "k": k
    }


def test_tune_leaves_results_alone_and_takes_three_blobs_for_three(tune, run, tmp_path, out):
    path = write_las(tmp_path / "a.laz", gaussians(0, 3, 6000, 30)[0])
    run(path, eps=0.5)
    before = snapshot(out)
    findings = tune(path, algorithm="kmeans", values=[2, 3, 4, 5], min_cluster_size=4000)
    assert (findings["recommended"], findings["excerpt"]) == ({"k": 3}, "a seeded sample")
    assert json.loads((out / "tune.json").read_text()) == findings
    assert (out / "tune.png").read_bytes().startswith(b"\x89PNG")
    assert snapshot(out).keys() - before.keys() == {"tune.json", "tune.png"}
    assert before.items() <= snapshot(out).items()
    assert open_result(out).labels.max().compute() >= 2


def best_and_tuned(points, truth, eps):
    scores = [
        adjusted_rand_score(truth, DBSCAN(value).fit_predict(points)) for value in [eps, *np.geomspace(0.3, 5, 25)]
    ]
    return max(scores), scores[0]


@pytest.mark.slow
def test_tune_finds_eps_for_real_buildings_at_any_scale(tune, data, tmp_path):
    las = laspy.read(data / "scenes" / "city3d_buildings.laz")
    eps = tune(data / "scenes" / "city3d_buildings.laz")["recommended"]["eps"]
    best, tuned = best_and_tuned(las.xyz, las.building_id, eps)
    assert tuned >= 0.9 * best
    assert tune(write_csv(tmp_path / "a.csv", las.xyz * 100))["recommended"]["eps"] == pytest.approx(100 * eps)


def test_tune_finds_eps_for_the_demo_survey(tune, tmp_path):
    files = [laspy.read(path) for path in write_survey(tmp_path / "survey", 200_000, seed=3)]
    points, truth = (
        np.concatenate([np.asarray(getattr(las, n))[las.classification != 2] for las in files])
        for n in ("xyz", "ObjectID")
    )
    best, tuned = best_and_tuned(points, truth, tune(tmp_path / "survey", exclude_classes=[2])["recommended"]["eps"])
    assert tuned >= 0.9 * best


def test_trivial_clusterings_never_win(command, tmp_path, out, scheduler):
    done = command(
        "tune", write_las(tmp_path / "a.laz", blobs()), "-o", out, "--values", "1e-5,90", "--scheduler", scheduler
    )
    assert done.returncode == 0, done.stderr
    assert json.loads((out / "tune.json").read_text())["recommended"] is None
    assert "mostly noise, or one cluster" in done.stdout
