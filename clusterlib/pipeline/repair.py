"""A check of the whole store, once damage has been found in some of it. Damage seldom comes alone."""

from functools import partial

from clusterlib.io.source import PART_POINTS
from clusterlib.pipeline.run import Run
from clusterlib.workers import Job, Workers


def withdraw_damaged(run: Run, workers: Workers) -> int:
    """Returns how many more groups have lost their record, and so will be made again."""
    groups = [member for group in run.store.groups() for member in run.store.members(group)]
    jobs = [Job(group, PART_POINTS // 8, partial(run.store.verify, group)) for group in groups]
    return workers.run("Verifying", jobs).count(False)
