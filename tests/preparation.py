"""Scenes with known objects, and runs without Prefect or Dask, for the tests of preparation."""

import json
import tempfile
from typing import NamedTuple

import numpy as np

from clusterlib.config import read_config
from clusterlib.io.source import Batch
from clusterlib.pipeline import hints, space, tiles
from clusterlib.pipeline.ingest import Cloud, ingest
from clusterlib.pipeline.labelled import labelled_tiles
from clusterlib.pipeline.preparation.steps import prepare
from clusterlib.pipeline.preparation.thinning import spread_labels
from clusterlib.pipeline.run import Run
from clusterlib.prepare.columns import ROW
from clusterlib.settings import check_settings
from clusterlib.workers import InProcess

WORKERS = InProcess(2**31)


class Prepared(NamedTuple):
    run: Run
    cloud: Cloud

    def __call__(self, *names):
        """Stored columns in input order, of shape (n, names), or (n,) for one."""
        positions, values = self.run.survey.columns.positions(names), np.empty((self.cloud.catalog.count, len(names)))
        for piece in self.cloud.catalog.pieces:
            batch = Batch(self.run.store.read(piece.name), piece.scales, piece.offsets)
            values[batch.values([ROW])[0].astype(int)] = batch.values(positions).T
        return values if len(names) > 1 else values[:, 0]

    def labels(self):
        run = self.run
        tiling = tiles.plan_tiles(run, WORKERS, space.measure(run, WORKERS, self.cloud))
        labels = run.method.merge(WORKERS, tiling, run.method.cluster(WORKERS, tiling))
        run.warnings += hints.about_clusters(run, WORKERS, tiling, labels)
        if run.survey.columns.recipe.voxels:
            labels = spread_labels(run, WORKERS, tiling, labels)
        found = np.full(self.cloud.catalog.count, -2)
        for tile in labelled_tiles(run, tiling, labels):
            _, rows, ids = tile.load()
            found[rows] = ids
        return found


def prepared(inputs, folder, preset=None, **options):
    """In a new output folder under `folder`."""
    settings = check_settings((read_config(preset) if preset else {}) | options)
    places = inputs if isinstance(inputs, list) else [inputs]
    run = Run(list(map(str, places)), tempfile.mkdtemp(dir=folder), settings)
    cloud = ingest(run, WORKERS)
    run.warnings += hints.about_overlap(run, WORKERS, cloud)
    return Prepared(run, prepare(run, WORKERS, cloud))


def pdal_pipeline(path, *stages):
    import pdal

    pipeline = pdal.Pipeline(json.dumps([str(path), *stages]))
    pipeline.execute()
    return pipeline.arrays[0]


def rectangle(random, corner, first, second, density):
    count = round(density * np.linalg.norm(np.cross(first, second)))
    return np.add(corner, random.random((count, 2)) @ np.array([first, second], float))


def box_faces(random, corner, size, density):
    """The top, the four sides and the bottom."""
    x, y, z = np.diag(size).astype(float)
    faces = [(z, x, y), (0 * x, x, z), (y, x, z), (0 * x, y, z), (x, y, z), (0 * x, x, y)]
    return [rectangle(random, corner + shift, first, second, density) for shift, first, second in faces]


def room(density=600, noise=0.005, seed=0):
    """A turned room with a cabinet against nothing, and each point's plane."""
    random = np.random.default_rng(seed)
    faces = box_faces(random, np.zeros(3), (6, 4, 2.6), density)
    faces += box_faces(random, np.array([2, 1.5, 0]), (1.6, 1, 1), density)[:5]
    faces[5] = faces[5][(np.abs(faces[5][:, :2] - [2.8, 2]) > [0.8, 0.5]).any(axis=1)]
    turn = np.array([[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0, 1]])
    points = np.vstack(faces) @ turn
    return points + random.normal(0, noise, points.shape), np.repeat(np.arange(len(faces)), list(map(len, faces)))


def slope_with_boxes(density=4, wide=50, seed=0):
    """Points, their true heights, and their box or -1. The roofs are level, and a lake has no returns."""
    random = np.random.default_rng(seed)
    plan = random.uniform(0, 1, (round(130 * 90 * density), 2)) * [130, 90]
    plan = plan[np.hypot(*(plan - [105, 62]).T) > 17]
    terrain = 100 + plan @ [0.08, 0.03]
    tops, objects = terrain.copy(), np.full(len(plan), -1)
    for number, (centre, side, height) in enumerate([((40, 45), wide, 10), ((85, 15), 12, 6), ((112, 22), 8, 4)]):
        inside = (np.abs(plan - centre) < side / 2).all(axis=1)
        tops[inside], objects[inside] = 100 + np.dot(centre, [0.08, 0.03]) + height, number
    return np.column_stack([plan, tops + random.normal(0, 0.01, len(plan))]), tops - terrain, objects


def corridor(seed=0):
    """Three sagging wires over rough ground, between two poles and beside trees, and each point's wire or -1."""
    random = np.random.default_rng(seed)
    ground = rectangle(random, (0, -12, 0), (80, 0, 2), (0, 24, 0), 6)
    along = np.arange(0, 80, 0.3)
    height = 14 + along / 40 + 2 * ((along / 40 - 1) ** 2 - 1)
    wires = [
        np.column_stack([along + random.uniform(-0.1, 0.1, len(along)), 0 * along + y, height]) for y in (-2, 0, 2)
    ]
    poles = [np.column_stack([np.full(80, x), np.ones(80), np.linspace(x / 40, 12, 80)]) for x in (0, 80)]
    crowns = [random.normal((x, y, 8), 1.4, (1200, 3)) for x, y in ((15, 8), (40, -8), (62, 7))]
    roof = rectangle(random, (25, 5, 7), (9, 0, 0), (0, 6, 1), 10)
    points = np.vstack([*wires, ground, *poles, *crowns, roof])
    truth = np.r_[np.repeat([0, 1, 2], len(along)), np.full(len(points) - 3 * len(along), -1)]
    return points + random.normal(0, 0.02, points.shape), truth
