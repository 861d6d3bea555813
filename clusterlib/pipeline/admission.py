"""What a worker on another machine must have before it takes a job. One that joins late is checked as well."""

import pickle
import socket
import uuid
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import clusterlib
from clusterlib.errors import InputError, PointquiltError
from clusterlib.faults import explained
from clusterlib.io import storage

if TYPE_CHECKING:
    from clusterlib.pipeline.run import Run

# Files in one folder share their mount or their bucket.
_MOST_FOLDERS = 16


class Admission(NamedTuple):
    version: str
    # Pickled, so that nothing more is loaded until the version is known to match.
    places: bytes

    @classmethod
    def of(cls, run: "Run") -> "Admission":
        """Leaves a mark in the output folder. A worker that merely has a folder of the same name will not find it."""
        mark = run.output.scratch / "mark"
        storage.write_bytes(mark, b"mark")
        inputs = list({source.path.parent: source.path for source in run.survey.sources}.values())
        chosen = inputs[:: -(-len(inputs) // _MOST_FOLDERS)]
        return cls(clusterlib.__version__, pickle.dumps((run.output.path, mark, chosen)))


@cache
def admit(version: str, places: bytes) -> None:
    worker = f"The worker on {socket.gethostname()}"
    if version != clusterlib.__version__:
        raise PointquiltError(wrong_version(worker, clusterlib.__version__, version))
    with explained(f"{worker}: loading pointquilt"):
        output, mark, inputs = pickle.loads(places)
    for path in inputs:
        _check_visible(worker, path, path)
    _check_visible(worker, mark, output)
    with explained(f"{worker}: writing to {output}"):
        storage.write_bytes(mark.with_name(f"worker-{uuid.uuid4().hex}"), b"mark")


def run_admitted(admission: tuple[str, bytes], call: bytes) -> Any:
    admit(*admission)
    return pickle.loads(call)()


def wrong_version(worker: str, found: str | None, wanted: str) -> str:
    has = f"pointquilt {found}" if found else "no pointquilt"
    return f"{worker} has {has}, and this run needs {wanted}. Install the same version everywhere."


def _check_visible(worker: str, path: Path, shown: Path) -> None:
    with explained(f"{worker}: opening {shown}"):
        if storage.file_size(path) is None:
            raise InputError(
                f"{worker} cannot see {shown}. Mount it under the same path on every worker, or use s3:// with the "
                "same endpoint."
            )
