"""Between the files' coordinates and the true lengths in which shapes are measured."""

from dataclasses import dataclass

import numpy as np

from clusterlib.io.crs import load_crs, transformer
from clusterlib.prepare.frame import Frame

_METRES_A_DEGREE = 111_320


@dataclass(frozen=True)
class Ruler:
    """Points have the shape (2 or 3, n). Where the frame changes nothing, they are returned as they are."""

    frame: Frame

    @property
    def in_degrees(self) -> bool:
        return bool(self.frame.projection and load_crs(self.frame.projection[0]).is_geographic)

    @property
    def step(self) -> float:
        """Roughly the metres in one unit of the files' X and Y."""
        return _METRES_A_DEGREE if self.in_degrees else self.frame.unit.metres

    def scales(self, place: np.ndarray) -> list[float]:
        """The true length of one unit of the files' X, Y and Z, near a place."""
        step = 1 / self.step
        moved = self.measure(place[:, None] + step * np.eye(3, 4))
        return [float(length) for length in np.linalg.norm(moved[:, :3] - moved[:, 3:], axis=0) / step]

    def measure(self, points: np.ndarray) -> np.ndarray:
        return self._moved(points, self.frame.projection, self.frame.z_factor)

    def unmeasure(self, points: np.ndarray) -> np.ndarray:
        projection = self.frame.projection
        return self._moved(points, projection and (projection[1], projection[0]), 1 / self.frame.z_factor)

    def _moved(self, points: np.ndarray, projection: tuple[str, str] | None, z_factor: float) -> np.ndarray:
        if not self.frame.changed:
            return points
        moved = points.copy()
        moved[2:] *= z_factor
        if projection:
            moved[:2] = transformer(*projection).transform(points[0], points[1])
        return np.where(np.isfinite(moved), moved, np.nan)
