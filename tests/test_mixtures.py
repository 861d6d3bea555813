"""Global Gaussian mixtures and k-means, against scikit-learn on centred coordinates."""

import json

import laspy
import numpy as np
import pytest
import sklearn.cluster
import sklearn.mixture
from distributed import Client
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from clusterlib import GaussianMixture, InputError
from clusterlib.pipeline import resident
from tests.support import (
    blobs,
    gaussians,
    read_benchmark,
    read_xyz,
    record_bytes,
    snapshot,
    write_csv,
    write_las,
    written_labels,
)

UTM = np.array([512_000.0, 5_400_000.0, 300.0])
KINDS = ["full", "diag", "tied", "spherical"]


def common_start(points, kind, count=5):
    precisions = {
        "full": [np.eye(3)] * count,
        "tied": np.eye(3),
        "diag": np.ones((count, 3)),
        "spherical": np.ones(count),
    }
    start = {"weights_init": np.full(count, 1 / count), "means_init": points[1 : count + 1]}
    return start | {"n_components": count, "covariance_type": kind, "precisions_init": np.array(precisions[kind])}


def whole_matrices(fitted):
    if fitted.covariance_type in ("full", "tied"):
        return np.broadcast_to(fitted.covariances_, (fitted.n_components, 3, 3))
    return fitted.covariances_.reshape(fitted.n_components, 1, -1) * np.eye(3)


def saved_model(result):
    return json.loads((result.path / "model.json").read_text())


@pytest.mark.parametrize("kind", KINDS)
def test_the_estimator_equals_scikit_learn_also_at_map_coordinates(kind):
    far = blobs(count=70_000) + UTM
    points = far - UTM
    theirs = sklearn.mixture.GaussianMixture(**common_start(points, kind)).fit(points)
    ours = GaussianMixture(**common_start(far, kind), n_jobs=2).fit(far)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, True)
    np.testing.assert_allclose(ours.means_ - UTM, theirs.means_, rtol=1e-6)
    for name in ("weights_", "covariances_", "precisions_", "lower_bound_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-9)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, name)(far), getattr(theirs, name)(points), rtol=1e-6, atol=1e-7)


def test_skipping_far_components_changes_nothing():
    points, _ = gaussians(0, 60, 300, 150)
    points = points[np.lexsort((points[:, 0], points[:, 1] // 20))]
    start = common_start(points[::290], "full", 60)
    theirs = sklearn.mixture.GaussianMixture(**start).fit(points)
    ours = GaussianMixture(**start).fit(points)
    np.testing.assert_allclose(ours.covariances_, theirs.covariances_, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(ours.score_samples(points * 3), theirs.score_samples(points * 3), rtol=1e-6)


@parametrize_with_checks([GaussianMixture(2)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_the_estimator_says_what_went_wrong():
    with pytest.raises(ValueError, match="only 2 distinct"):
        GaussianMixture(3).fit(np.repeat([[0.0, 0], [1, 1]], 20, axis=0))
    with pytest.warns(ConvergenceWarning):
        GaussianMixture(4, max_iter=1).fit(blobs())


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
@pytest.mark.parametrize("kind", KINDS)
def test_perfect_planes_and_duplicates_in_any_unit(kind, scale):
    flat = np.random.default_rng(0).uniform(0, 1, (900, 2)) @ [[1, 2, 3], [-2, 1, 0.5]]
    points = np.vstack([flat[:600], flat[600:] + 30, np.full((300, 3), -30.0)]) * scale
    labels = GaussianMixture(3, covariance_type=kind).fit_predict(points)
    assert adjusted_rand_score(np.repeat([0, 1, 2], [600, 300, 300]), labels) == 1


@pytest.mark.parametrize(("kind", "tile_points"), list(zip(KINDS, [300, 10_000, 900, 2000], strict=True)))
def test_a_run_from_the_same_start_equals_scikit_learn(kind, tile_points, label, tmp_path):
    path = write_las(tmp_path / "a.laz", blobs(count=6000) + UTM, offset=UTM)
    points = read_xyz(path) - UTM
    theirs = sklearn.mixture.GaussianMixture(**common_start(points, kind)).fit(points)
    start = {"algorithm": "gmm", "dims": list("XYZ"), "covariance": kind, "means": (points[1:6] + UTM).tolist()}
    (tmp_path / "start.json").write_text(
        json.dumps(start | {"weights": [1] * 5, "covariances": [np.eye(3).tolist()] * 5})
    )
    result = label(path, start=tmp_path / "start.json", tile_points=tile_points)

    model = saved_model(result)
    np.testing.assert_allclose(model["means"] - UTM, theirs.means_, rtol=1e-6)
    np.testing.assert_allclose(model["covariances"], whole_matrices(theirs), rtol=1e-6, atol=1e-9)
    assert result.summary["model"]["log_likelihood"] == pytest.approx(theirs.score(points), rel=1e-7)
    assert result.summary["model"]["iterations"] == theirs.n_iter_
    after = laspy.read(result.files[0])
    np.testing.assert_array_equal(after.ClusterID, theirs.predict(points))
    np.testing.assert_allclose(after.ClusterProbability, theirs.predict_proba(points).max(axis=1), rtol=1e-6)
    np.testing.assert_array_equal(result.probabilities.compute(), after.ClusterProbability)
    np.testing.assert_array_equal(record_bytes(after)[:, :-8], record_bytes(laspy.read(path)))


@pytest.mark.parametrize("tile_points", [500, 10_000])
def test_k_means_from_the_same_start_equals_scikit_learn(tile_points, label, tmp_path):
    path = write_las(tmp_path / "a.laz", blobs(count=6000) + UTM, offset=UTM)
    points = read_xyz(path) - UTM
    theirs = sklearn.cluster.KMeans(7, init=points[1:8]).fit(points)
    start = {"algorithm": "kmeans", "dims": list("XYZ"), "means": (points[1:8] + UTM).tolist()}
    (tmp_path / "start.json").write_text(json.dumps(start))
    result = label(path, start=tmp_path / "start.json", tile_points=tile_points)
    np.testing.assert_allclose(saved_model(result)["means"] - UTM, theirs.cluster_centers_, rtol=1e-6)
    np.testing.assert_array_equal(written_labels(result), theirs.labels_)
    assert result.summary["model"]["inertia"] == pytest.approx(theirs.inertia_, rel=1e-7)


@pytest.mark.parametrize("algorithm", ["gmm", "kmeans"])
@pytest.mark.slow
def test_the_own_start_follows_the_seed_and_not_the_tiling_or_the_memory(
    algorithm, run, tmp_path, scheduler, monkeypatch
):
    path = write_las(tmp_path / "a.laz", np.random.default_rng(0).uniform(0, 30, (45_000, 3)))
    options = {"algorithm": algorithm, "k": 6, "labels_only": True}
    whole = written_labels(run(path, **options))
    assert not np.array_equal(written_labels(run(path, seed=1, **options)), whole)
    monkeypatch.setattr(resident, "spare_bytes", lambda *_: 300_000)  # Room for two tiles; the others stream.
    np.testing.assert_array_equal(written_labels(run(path, tile_points=4000, **options)), whole)
    with Client(scheduler) as client:
        assert not any(client.run(lambda: len(resident._KEPT)).values())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "k"), [("engytime", 2), ("s1", 15), ("st_barth_100m", 8), ("pcl_room_scan1", 12)])
def test_the_own_start_is_as_likely_as_scikit_learns(name, k, label, data):
    is_scan = "_" in name
    path = data / "scenes" / f"{name}.laz" if is_scan else data / "benchmarks" / f"{name}.csv"
    points = read_xyz(path) if is_scan else read_benchmark(data, name)[0]
    points -= points.mean(axis=0)
    theirs = sklearn.mixture.GaussianMixture(k, random_state=0).fit(points).score(points)
    assert label(path, algorithm="gmm", k=k, tile_points=60_000).summary["model"]["log_likelihood"] > theirs - 0.02


def test_bic_chooses_k_and_the_model_means_the_same_in_another_survey(run, tmp_path):
    points, truth = gaussians(1, 6, 700, 60)
    points[:, 2] *= 50
    options = {"algorithm": "gmm", "scope": "global", "max_components": 10, "standardise": True, "tile_points": 1500}
    first = run(write_csv(tmp_path / "a.csv", points), tmp_path / "first", **options)
    labels = written_labels(first)
    assert first.summary["parameters"]["k"] == 6
    assert adjusted_rand_score(truth, labels) > 0.99

    some = np.isin(labels, [1, 4])
    second = run(write_csv(tmp_path / "b.csv", points[some]), model=tmp_path / "first")
    np.testing.assert_array_equal(written_labels(second), labels[some])
    assert second.clusters["cluster_id"].tolist() == [1, 4]
    assert saved_model(second) == saved_model(first)
    with pytest.raises(InputError, match="k comes from the saved model"):
        run(tmp_path / "b.csv", model=tmp_path / "first", k=3)
    with pytest.raises(InputError, match="The model is in metre, and this cloud in foot"):
        run(tmp_path / "b.csv", model=tmp_path / "first", unit="ft")


def test_outliers_and_size_limits_leave_the_saved_numbers_right(run, tmp_path):
    points, _ = gaussians(2, 4, 800, 50)
    path = write_csv(tmp_path / "a.csv", points)
    sizes = np.sort(run(path, algorithm="gmm", k=4, outlier_distance=2.5).clusters["points"])
    result = run(path, algorithm="gmm", k=4, outlier_distance=2.5, max_cluster_size=int(sizes[1]))
    model, labels = saved_model(result), written_labels(result)
    expected = np.full(len(points), -1)
    for number in range(2):
        steps = points - model["means"][number]
        expected[np.sum(steps @ np.linalg.inv(model["covariances"][number]) * steps, axis=1) <= 2.5**2] = number
    np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize(
    "options", [{"algorithm": "gmm", "k": 3}, {"algorithm": "kmeans", "k": 3}, {"algorithm": "gmm"}]
)
def test_constant_dimensions_and_missing_values(options, label, tmp_path, out):
    points, truth = gaussians(3, 3, 300, 40, dimensions=2)
    table = np.column_stack([points, np.full(len(points), 7.1)])
    table[:5, 2] = np.nan
    path = write_csv(tmp_path / "a.csv", table, "X,Y,Echo")
    result = label(path, dims="X,Y,Echo", standardise=True, **options)
    labels = written_labels(result)
    assert (labels[:5] == -2).all()
    assert adjusted_rand_score(truth[5:], labels[5:]) > 0.99
    assert [warning[:16] for warning in result.summary["warnings"]] == ["5 points lack a ", "Echo is constant"]
    before = snapshot(out)
    label(path, dims="X,Y,Echo", standardise=True, **options)
    assert snapshot(out) == before


@pytest.mark.parametrize("algorithm", ["gmm", "kmeans", "hierarchical"])
def test_too_few_distinct_points_and_none_at_all(algorithm, run, tmp_path):
    path = write_las(tmp_path / "a.laz", np.repeat(np.eye(3), 40, axis=0))
    with pytest.raises(InputError, match=r"k is 4.*only 3 distinct.*Lower k"):
        run(path, algorithm=algorithm, k=4)
    assert adjusted_rand_score(written_labels(run(path, algorithm=algorithm, k=3)), np.repeat([0, 1, 2], 40)) == 1
    assert (written_labels(run(path, algorithm=algorithm, k=3, classes=[9])) == -2).all()


def test_a_fit_that_does_not_converge_says_so(label, tmp_path):
    result = label(write_las(tmp_path / "a.laz", blobs()), algorithm="gmm", k=4, max_iterations=2, tolerance=0)
    assert result.summary["model"]["converged"] is False
    assert "had not converged after 2 iterations" in result.summary["warnings"][0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "Invalid JSON"),
        ('{"algorithm": "kmeans", "dims": ["X", "Y"], "means": [[1, 2, 3]]}', "a number for each of dims"),
        ('{"algorithm": "gmm", "dims": ["X"], "means": [[1]], "weights": [1], "covariances": [[[-1]]]}', "definite"),
        ('{"format": 2, "algorithm": "kmeans", "dims": ["X"], "means": [[1]]}', "format"),
    ],
)
def test_a_bad_model_file_is_named(text, cause, label, tmp_path):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(InputError, match=rf"m\.json: it is not a model: .*{cause}"):
        label(write_las(tmp_path / "a.laz", blobs()), model=tmp_path / "m.json")


def test_k_means_refills_an_empty_cluster_as_scikit_learn_does(label, tmp_path):
    points = np.random.default_rng(0).normal(size=(900, 3)) + np.repeat([0, 10, 20], 300)[:, None]
    means = [[0, 0, 0], [15, 15, 15], [100, 100, 100]]
    (tmp_path / "start.json").write_text(json.dumps({"algorithm": "kmeans", "dims": list("XYZ"), "means": means}))
    labels = written_labels(
        label(write_csv(tmp_path / "a.csv", points), start=tmp_path / "start.json", tile_points=200)
    )
    np.testing.assert_array_equal(labels, sklearn.cluster.KMeans(3, init=np.array(means, float)).fit_predict(points))


def test_a_stray_that_no_sample_holds_gets_its_own_component(run, tmp_path):
    truth = np.append(np.repeat([0, 1, 2, 3], 40_000), 4)
    points = np.random.default_rng(0).normal(size=(len(truth), 3)) + np.array([0, 20, 40, 60, 1e6])[truth, None]
    assert adjusted_rand_score(truth, GaussianMixture(5).fit_predict(points)) == 1
    labels = written_labels(run(write_las(tmp_path / "a.laz", points), algorithm="gmm", k=5, labels_only=True))
    assert adjusted_rand_score(truth, labels) == 1


def test_a_model_knows_its_unit_and_crs(run, tmp_path, out):
    path, options = write_las(tmp_path / "a.laz", blobs()), {"algorithm": "kmeans", "k": 3, "labels_only": True}
    assert [saved_model(run(path, unit=unit, **options))["unit"] for unit in ("m", "ft")] == ["metre", "foot"]
    run(write_las(path, blobs(), crs="EPSG:32631"), **options)
    with pytest.raises(InputError, match="another CRS"):
        run(write_las(path, blobs(), crs="EPSG:32632"), model=out)
