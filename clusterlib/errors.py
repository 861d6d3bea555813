"""The failures that users can act on. Each message names the thing at fault, the cause and the remedy."""


class PointquiltError(Exception):
    """A failure whose message is enough, without a traceback."""


class InputError(PointquiltError, ValueError):
    """A file or a setting is wrong, so trying again unchanged cannot help."""


class BusyError(InputError):
    """Another run holds the output folder."""


class TooFewPointsError(InputError):
    """There are fewer distinct points than clusters are asked for."""


class StoreError(PointquiltError):
    """The store does not hold what its records say."""


class WorkerLostError(PointquiltError):
    """A job killed every worker that tried it."""


class DamageError(StoreError):
    """Something that a run has stored fails its checks, and can be made again."""

    @property
    def finding(self) -> str:
        return str(self).rpartition(". ")[0]


class StorageError(PointquiltError):
    """A disk or an object store has failed."""
