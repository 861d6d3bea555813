"""Importing this module loads what a worker needs."""

import gc
from importlib import import_module

from clusterlib.io.pdal_reader import pdal_installed

_MODULES = (
    "distributed",
    "clusterlib.pipeline.deliver",
    "clusterlib.pipeline.dbscan",
    "clusterlib.algorithms.dbscan.tile",
)

gc.disable()
for _module in _MODULES + ("pdal",) * pdal_installed():
    import_module(_module)
# Collections then pass over the libraries' objects, and leave their pages shared between workers.
gc.freeze()
gc.enable()
