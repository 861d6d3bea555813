"""The public scans that are measured."""

from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "scenes"


class Scene(NamedTuple):
    file: str
    eps: float
    min_samples: int
    without_ground: bool = False

    @property
    def path(self) -> Path:
        return FOLDER / self.file

    def load(self) -> np.ndarray:
        files = [laspy.read(path) for path in (sorted(self.path.glob("*.laz")) if self.path.is_dir() else [self.path])]
        parts = [las.xyz[las.classification != 2] if self.without_ground else las.xyz for las in files]
        return np.ascontiguousarray(np.concatenate(parts))


# No distance in these scans is exactly eps, so peers that test `<` have the same work as those that test `<=`.
AUTZEN = Scene("autzen_full_10m.laz", 3.2837, 6)
MAIN = [
    AUTZEN,
    Scene("tls_pine_plot.laz", 0.05037, 10),
    Scene("lone_star.laz", 0.10037, 10),
    Scene("ign_urban_tiles", 0.5037, 10, without_ground=True),
]
# With the number of dimensions clustered.
FURTHER = [
    (Scene("st_barth_100m.laz", 1.0037, 20), 3),
    (Scene("pcl_room_scan1.laz", 0.10037, 10), 3),
    (Scene("ign_1km_decimated.laz", 2.5037, 4), 3),
    (Scene("lone_star.laz", 0.30037, 50), 3),
    (Scene("st_barth_100m.laz", 0.3037, 5), 2),
    (Scene("ign_1km_decimated.laz", 3.0037, 6), 2),
    (Scene("lone_star.laz", 0.05037, 10), 2),
]
