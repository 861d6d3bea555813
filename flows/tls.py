"""A guard against CPython's issue 148594, which breaks sound TLS connections.

OpenSSL keeps one queue of errors for each thread, and Python does not clear it before a read or a write. A peer that
hangs up, as every new worker's nanny does, leaves an entry that is then blamed on another connection of Dask's loop.
"""

import _ssl
import ctypes
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tornado.iostream import SSLIOStream


@functools.cache
def clear_stale_tls_errors() -> None:
    with suppress(AttributeError, OSError):  # Some builds of Python hide OpenSSL's functions.
        clear = ctypes.PyDLL(getattr(_ssl, "__file__", None)).ERR_clear_error
        for name in ("read_from_fd", "write_to_fd"):
            setattr(SSLIOStream, name, _after(clear, getattr(SSLIOStream, name)))


def _after(clear: Callable[[], None], transfer: Callable[..., Any]) -> Callable[..., Any]:
    def cleared(stream: SSLIOStream, data: Any) -> Any:
        clear()
        return transfer(stream, data)

    return cleared
