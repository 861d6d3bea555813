"""Rows a second and peak memory of one process that reads text, and the other formats beside it.

The target is a million rows a second for text, in memory that does not grow with the file.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from subprocess import check_output

import numpy as np

from clusterlib.io.formats import open_source

BLOCK_ROWS = 100_000
ROWS = (2_000_000, 10_000_000)
TARGET_ROWS_A_SECOND = 1e6
_PLY = "ply\nformat {} 1.0\nelement vertex {{rows}}\n" + "".join(f"property double {name}\n" for name in "xyzi")
_IDENTITY = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"


def _text(form: str, block: np.ndarray, decimal: str = ".") -> bytes:
    return "".join(form % tuple(row) + "\n" for row in block.tolist()).replace(".", decimal).encode()


_SPACED = partial(_text, "%.3f %.3f %.3f %d")
# Each kind's file name, header and rows.
KINDS: dict[str, tuple[str, str, Callable[[np.ndarray], bytes]]] = {
    "commas": ("a.csv", "X,Y,Z,Intensity\n", partial(_text, "%.3f,%.3f,%.3f,%d")),
    "semicolons, decimal commas": ("a.csv", "X;Y;Z;Intensity\n", partial(_text, "%.3f;%.3f;%.3f;%d", decimal=",")),
    "quoted notes, CRLF": ("a.csv", "X,Y,Z,Note\r\n", partial(_text, '%.3f,%.3f,%.3f,"oak, %d"\r')),
    "spaces, no header": ("a.xyz", "", _SPACED),
    "aligned columns": ("a.txt", "X Y Z Intensity\n", partial(_text, "%13.3f%14.3f%9.3f%7d")),
    "PTX": ("a.ptx", "1\n{rows}\n" + _IDENTITY, _SPACED),
    "PLY, text": ("a.ply", _PLY.format("ascii") + "end_header\n", _SPACED),
    "PLY, binary": ("a.ply", _PLY.format("binary_little_endian") + "end_header\n", np.ndarray.tobytes),
}


def read(path: Path) -> None:
    """In a process of its own, so that the peak is the reader's."""
    import pyarrow.compute  # noqa: F401 - loaded once by a worker, whatever it goes on to read

    started, cpu = time.perf_counter(), time.process_time()
    source = open_source(path)
    rows = sum(part.batch.raw.shape[1] for span in source.spans() for part in source.read(span, [*"XYZ"], "laspy"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(rows, time.perf_counter() - started, time.process_time() - cpu, peak, len(source.spans()))


def _trials(folder: Path) -> Iterator[list[object]]:
    block = np.random.default_rng(0).uniform([515_000, 5_400_000, 0, 0], [516_000, 5_401_000, 90, 5e4], (BLOCK_ROWS, 4))
    for kind, (name, header, encode) in KINDS.items():
        body, peaks = encode(block), []
        for rows in ROWS:
            with (folder / name).open("wb") as file:
                file.write(header.format(rows=rows).encode())
                file.writelines([body] * (rows // BLOCK_ROWS))
            printed = check_output([sys.executable, "-m", "benchmarks.text", str(folder / name)])
            count, seconds, cpu, peak, spans = map(float, printed.split())
            assert count == rows
            peaks.append(f"{peak / 1e6:.0f} MB")
        (folder / name).unlink()
        verdict = "met" if rows / seconds >= TARGET_ROWS_A_SECOND else "MISSED"
        yield [kind, f"{rows / seconds / 1e6:.1f} M", f"{rows / cpu / 1e6:.1f} M", *peaks, int(spans), verdict]


def main() -> None:
    from benchmarks.measure import print_table

    header = ["File", "Rows a second", "a CPU second", *(f"Peak, {rows:,} rows" for rows in ROWS), "Jobs", "Target"]
    with tempfile.TemporaryDirectory(prefix="pointquilt-text-") as folder:
        print_table(header, list(_trials(Path(folder))))


if __name__ == "__main__":
    read(Path(sys.argv[1])) if sys.argv[1:] else main()
