"""How much memory a tile takes. `benchmarks/scale.py` compares these figures with measured peaks."""

from clusterlib.errors import InputError
from clusterlib.units import format_bytes

# A worker with its libraries loaded, and the buffers of the stages that stream.
WORKER_BYTES = 450_000_000
# Dask restarts a worker at 95% of its limit.
_USABLE = 0.9


def tile_bytes(points: int, dimensions: int) -> int:
    """The peak of a worker that clusters this many points, halo included."""
    return WORKER_BYTES + points * (80 + 24 * dimensions)


def points_that_fit(memory: int, dimensions: int) -> int:
    fitting = int(memory * _USABLE - WORKER_BYTES) // (tile_bytes(1, dimensions) - WORKER_BYTES)
    if fitting <= 0:
        least = format_bytes(WORKER_BYTES / _USABLE + 1e8)
        raise InputError(f"A worker has {format_bytes(memory)} of memory and needs at least {least}. Raise --memory.")
    return min(fitting, 2**31 - 2**20)  # The kernel counts points in an int32.


def spare_bytes(memory: int, tile_points: int, dimensions: int) -> int:
    """What a worker can keep while it works on a tile."""
    return int(memory * _USABLE) - tile_bytes(tile_points, dimensions)
