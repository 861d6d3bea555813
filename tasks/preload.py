"""Imported by the process that local workers are forked from, to load what they need."""

import gc
import signal
from importlib import import_module

from clusterlib.io.pdal_reader import pdal_installed

_MODULES = (
    "distributed",
    "clusterlib.pipeline.deliver",
    "clusterlib.pipeline.methods.dbscan",
    "clusterlib.algorithms.dbscan.tile",
)

# Ctrl-C reaches every process of the terminal, and the flow stops its workers itself.
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()
for _module in _MODULES + ("pdal",) * pdal_installed():
    import_module(_module)
# Numba's first call spends a third of a second on this, in every worker.
import_module("numba.core.registry").cpu_target.target_context.refresh()
# Collections then pass over the libraries' objects, and leave their pages shared between workers.
gc.freeze()
gc.enable()
