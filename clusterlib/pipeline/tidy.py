"""Deleting what the published run does not use: resamples, and the work of earlier runs."""

from contextlib import suppress
from functools import partial

from clusterlib.errors import PointquiltError
from clusterlib.io import storage
from clusterlib.pipeline.run import Run
from clusterlib.workers import Job, Workers

# Fewer are gone sooner than the workers would hear of them.
MOST_DELETED_HERE = 200


def tidy_store(run: Run, workers: Workers) -> None:
    store = run.store
    unused = [group for group in store.groups() if group not in run.groups]
    members = [member for found in storage.each(store.path, store.members, unused) for member in found]
    if len(members) > MOST_DELETED_HERE:
        # The results are out, so losing the workers now only costs time.
        with suppress(PointquiltError):
            workers.run("Tidying", [Job(member, 1, partial(store.remove, member)) for member in members])
    storage.each(store.path, store.remove, unused)
