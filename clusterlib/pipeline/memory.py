"""How much memory a tile and a cluster take. The benchmarks `scale` and `billion` measure the peaks."""

from clusterlib.errors import InputError
from clusterlib.units import format_bytes

# A worker with its libraries loaded, and the buffers of the stages that stream.
WORKER_BYTES = 450_000_000
# Dask restarts a worker at 95% of its limit.
_USABLE = 0.9
# What the scores and the table take in the flow's process at their peak.
_BYTES_A_CLUSTER = 1400


def tile_bytes(points: int, dimensions: int) -> int:
    """The peak of a worker that clusters this many points, halo included."""
    return WORKER_BYTES + points * (80 + 24 * dimensions)


def points_that_fit(memory: int, dimensions: int) -> int:
    fitting = int(memory * _USABLE - WORKER_BYTES) // (tile_bytes(1, dimensions) - WORKER_BYTES)
    if fitting <= 0:
        least = format_bytes(WORKER_BYTES / _USABLE + 1e8)
        raise InputError(f"A worker has {format_bytes(memory)} of memory and needs at least {least}. Raise --memory.")
    return min(fitting, 2**31 - 2**20)  # The kernel counts points in an int32.


def check_table_fits(clusters: int, memory: int) -> None:
    """Without this the system would kill the flow's process, late and without a word."""
    if clusters * _BYTES_A_CLUSTER > memory * _USABLE:
        raise InputError(
            f"The scores and the table of {clusters:,} clusters need about {format_bytes(clusters * _BYTES_A_CLUSTER)} "
            f"on this machine, which has {format_bytes(memory)}. Set --min-cluster-size or --labels-only, or start "
            "the run on a larger machine. The stored points are kept."
        )


def spare_bytes(memory: int, tile_points: int, dimensions: int) -> int:
    """What a worker can keep while it works on a tile."""
    return int(memory * _USABLE) - tile_bytes(tile_points, dimensions)
