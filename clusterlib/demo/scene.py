"""An endless suburb as an airborne scanner sees it. Each lot follows from the seed and its position alone."""

from typing import NamedTuple

import numpy as np

LOT_METRES = 36.0
GROUND_DENSITY = 16  # points per square metre
NO_OBJECT = -1

_UNCLASSIFIED, _GROUND, _VEGETATION, _BUILDING, _NOISE, _WIRE, _TOWER = 1, 2, 5, 6, 7, 14, 15
_LOTS_BETWEEN_LINES = 4
_WIRE_OFFSETS = (-2.0, 0.0, 2.0)
_IDS_A_LOT = 16
# Objects stand on these nine spots of a lot, which keeps them apart and off the street along its south side.
_SPOTS = np.array([(x, y) for y in (12.0, 21.5, 31.0) for x in (6.0, 18.0, 30.0)])


class Points(NamedTuple):
    xyz: np.ndarray  # (3, n)
    classes: np.ndarray
    objects: np.ndarray

    @classmethod
    def of(cls, xyz: np.ndarray, kind: int, identity: int = NO_OBJECT) -> Points:
        return cls(xyz, np.full(xyz.shape[1], kind, np.uint8), np.full(xyz.shape[1], identity, np.int32))

    @classmethod
    def joined(cls, parts: list[Points]) -> Points:
        return cls(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    def take(self, positions: np.ndarray) -> Points:
        return Points(*(field.take(positions, axis=-1) for field in self))


def terrain(x: np.ndarray | float, y: np.ndarray | float) -> np.ndarray:
    return np.asarray(120 + 9 * np.sin(x / 170) * np.cos(y / 230) + 1.5 * np.sin(x / 41 + 1) * np.sin(y / 53))


def scan_lot(seed: int, column: int, row: int, lots_a_row: int) -> Points:
    """The points of one lot, all within its square, in metres from the suburb's corner."""
    random = np.random.default_rng([seed, column, row])
    corner = np.array([column, row]) * LOT_METRES
    first_id = (row * lots_a_row + column) * _IDS_A_LOT
    identities = iter(range(first_id + len(_WIRE_OFFSETS), first_id + _IDS_A_LOT))
    ground = random.uniform(0, LOT_METRES, (2, int(GROUND_DENSITY * LOT_METRES**2)))
    parts = []

    def place(shape: np.ndarray, spot: np.ndarray, kind: int) -> None:
        base = corner + spot
        parts.append(Points.of(shape + np.append(base, terrain(*base))[:, None], kind, next(identities)))

    for spot, draw in zip(_SPOTS + random.uniform(-0.5, 0.5, _SPOTS.shape), random.random(len(_SPOTS)), strict=True):
        if draw < 0.3:
            half = random.uniform((3.2, 2.6), (4.7, 3.5))
            ground = ground[:, (np.abs(ground - spot[:, None]) > half[:, None]).any(axis=0)]
            place(_house(random, half), spot, _BUILDING)
        elif draw < 0.75:
            place(_tree(random), spot, _VEGETATION)
    if random.random() < 0.6:
        place(_car(random), np.array([random.uniform(10, 30), 5.8]), _UNCLASSIFIED)
    if row % _LOTS_BETWEEN_LINES == 1:
        place(_pole(random), np.array([1.0, 2.5]), _TOWER)
        parts += _wires(random, corner, row * lots_a_row * _IDS_A_LOT)

    for plane, kind in ((ground, _GROUND), (random.uniform(0, LOT_METRES, (2, 12)), _NOISE)):
        x, y = plane + corner[:, None]
        above = random.uniform(-6, 45, len(x)) if kind == _NOISE else 0
        parts.append(Points.of(np.array([x, y, terrain(x, y) + above]), kind))
    lot = Points.joined(parts)
    lot.xyz[2] += random.normal(0, 0.02, len(lot.classes))
    return lot


def _house(random: np.random.Generator, half: np.ndarray) -> np.ndarray:
    eaves, pitch = random.uniform(3, 8), random.choice([0, 0.5, 0.8])
    roof = random.uniform(-1, 1, (2, int(4 * half.prod() * GROUND_DENSITY))) * half[:, None]
    # Walls are seen at a glancing angle, and so thinly.
    walls = random.uniform(-1, 1, (2, int(4 * half.sum() * eaves * 5)))
    walls = walls / np.abs(walls).max(axis=0) * (half[:, None] - 0.2)
    x, y = np.concatenate([roof, walls], axis=1)
    z = eaves + pitch * (half[1] - np.abs(y))
    z[roof.shape[1] :] *= random.random(walls.shape[1])
    return np.array([x, y, z])


def _tree(random: np.random.Generator) -> np.ndarray:
    radius, trunk = random.uniform(1.6, 3.4), random.uniform(1.5, 4)
    depth = radius * random.uniform(1, 1.7)
    crown = random.normal(size=(3, int(45 * np.pi * radius * depth)))
    crown *= random.power(4, crown.shape[1]) / np.linalg.norm(crown, axis=0)
    crown = crown * [[radius], [radius], [depth]] + [[0], [0], [trunk + depth]]
    return np.concatenate([crown, _post(random, trunk + depth)], axis=1)


def _car(random: np.random.Generator) -> np.ndarray:
    x, y = random.uniform(-1, 1, (2, 130)) * [[2.2], [0.9]]
    return np.array([x, y, np.clip(2.3 - 0.8 * np.abs(x + 0.3), 0.9, 1.5)])


def _pole(random: np.random.Generator) -> np.ndarray:
    """It stops short of its wires, because a scanner misses the thin insulators."""
    arm = np.array([np.zeros(40), np.linspace(-2.2, 2.2, 40), np.full(40, 11.0)])
    return np.concatenate([_post(random, 11), arm], axis=1)


def _post(random: np.random.Generator, height: float) -> np.ndarray:
    z = np.arange(0.1, height, 0.1)
    angle = random.uniform(0, 2 * np.pi, len(z))
    return np.array([0.15 * np.cos(angle), 0.15 * np.sin(angle), z])


def _wires(random: np.random.Generator, corner: np.ndarray, first_id: int) -> list[Points]:
    """One span of each wire. A wire is one object from one side of the survey to the other."""
    wires = []
    for number, offset in enumerate(_WIRE_OFFSETS):
        along = (np.arange(300) + random.random(300)) / 300
        x, y = corner[0] + along * LOT_METRES, np.full(300, corner[1] + 2.5 + offset)
        ends = terrain(corner[0] + np.array([0, LOT_METRES]), corner[1] + 2.5) + 12.8
        z = ends[0] + (ends[1] - ends[0]) * along - 4 * 1.2 * along * (1 - along)
        wires.append(Points.of(np.array([x, y, z]), _WIRE, first_id + number))
    return wires
