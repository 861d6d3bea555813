"""Inputs for tests, and references that share no code with the product."""

import hashlib

import laspy
import numpy as np
import pyproj
from sklearn.cluster import DBSCAN


def reference(points, eps, min_samples, included=None):
    """scikit-learn's labels, with -2 outside `included`. Its brute-force search would round ties differently."""
    included = np.ones(len(points), bool) if included is None else included
    labels = np.full(len(points), -2)
    labels[included] = DBSCAN(eps, min_samples=min_samples, algorithm="kd_tree", n_jobs=2).fit_predict(points[included])
    return labels


def blobs(seed=0, count=3000, centres=12, side=20):
    random = np.random.default_rng(seed)
    middles = random.uniform(0, side, (centres, 3)) * [1, 1, 0.2]
    points = middles[random.integers(centres, size=count)] + random.normal(0, 0.5, (count, 3))
    points[::10] = random.uniform(0, side, (len(points[::10]), 3))
    return points


def make_las(xyz, point_format=6, version=None, scale=0.001, offset=(0, 0, 0), crs=None, extras=(), **fields):
    header = laspy.LasHeader(point_format=point_format, version=version or ("1.4" if point_format > 3 else "1.2"))
    header.scales, header.offsets = np.broadcast_to(scale, 3).astype(float), np.array(offset, float)
    header.add_extra_dims(list(extras))
    if crs:
        header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
    if len(xyz):
        las.xyz = xyz
    for name, values in fields.items():
        las[name] = values
    return las


def write_las(path, xyz, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    make_las(xyz, **options).write(path)
    return path


def write_csv(path, values, header="X,Y,Z"):
    np.savetxt(path, values, "%.17g", ",", header=header, comments="")
    return path


def read_xyz(*paths):
    return np.concatenate([laspy.read(path).xyz for path in paths])


def written_labels(result):
    return np.concatenate(
        [
            np.loadtxt(path, int, delimiter=",", skiprows=1, usecols=-1, ndmin=1)
            if path.suffix == ".csv"
            else laspy.read(path).ClusterID
            for path in result.files
        ]
    )


def record_bytes(las):
    return las.points.array.view(np.uint8).reshape(len(las.points), las.point_format.size)


def assert_lossless(source, output):
    before, after = laspy.read(source), laspy.read(output)
    assert after.ClusterID.dtype == np.int32
    np.testing.assert_array_equal(record_bytes(after)[:, :-4], record_bytes(before))
    for field in ("version", "scales", "offsets", "uuid", "file_source_id", "creation_date", "system_identifier"):
        np.testing.assert_array_equal(getattr(after.header, field), getattr(before.header, field))
    assert after.header.global_encoding.value == before.header.global_encoding.value
    assert kept_records(after) == kept_records(before)


def kept_records(las):
    return [
        (record.user_id, record.record_id, record.description, record.record_data_bytes())
        for record in [*las.vlrs, *(las.evlrs or ())]
        if record.user_id != "copc" and (record.user_id, record.record_id) != ("LASF_Spec", 4)
    ]


def patch(path, position, data):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data)


def snapshot(folder, pattern="**/*"):
    """The content and the modification time of every file, apart from a run's private ones."""
    return {
        str(path.relative_to(folder)): (hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mtime_ns)
        for path in folder.glob(pattern)
        if path.is_file() and ".pointquilt" not in path.parts
    }


def gaussians(seed, count, points_each, side, dimensions=3, spread=1.0, height=0.1):
    """Separate, tilted, anisotropic Gaussians at random places, and each point's true component."""
    random = np.random.default_rng(seed)
    centres = []
    while len(centres) < count:
        centre = random.uniform(0, side, dimensions) * [1, 1, height][:dimensions]
        if all(np.linalg.norm(centre - other) > 9 * spread for other in centres):
            centres.append(centre)
    sizes = random.integers(points_each // 2, points_each * 3 // 2, count)
    parts = []
    for centre, size in zip(centres, sizes, strict=True):
        shape = (
            random.uniform(0.2, 1.2, (dimensions, 1)) * spread * np.linalg.qr(random.normal(size=(dimensions,) * 2))[0]
        )
        parts.append(centre + random.normal(size=(size, dimensions)) @ shape)
    order = random.permutation(sizes.sum())
    return np.vstack(parts)[order], np.repeat(np.arange(count), sizes)[order]


def read_benchmark(data, name):
    table = np.loadtxt(data / "benchmarks" / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, :3], table[:, 3]
