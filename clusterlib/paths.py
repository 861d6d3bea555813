"""Paths as users type them.

A URL becomes a `UPath`, which has the methods of a `Path` and is annotated as one. It is no `os.PathLike`, so handing
it to code that needs a disk fails loudly. `clusterlib.io.storage` has what differs between the two.
"""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from clusterlib.errors import InputError

# Headers are read in small pieces, and a listing that is remembered would hide what workers have written since.
_S3: dict[str, Any] = {"default_block_size": 2**18, "use_listings_cache": False}
# s3fs repeats each of these five times, and waits 15 s for each.
_S3["config_kwargs"] = {"retries": {"total_max_attempts": 2}}
_SCHEMES: dict[str, dict[str, Any]] = {"s3": _S3, "http": {"block_size": 2**18}, "https": {"block_size": 2**18}}


def user_path(text: str | os.PathLike[str]) -> Path:
    """Absolute, with `~` expanded where it names a home. Links keep the name that the user gave."""
    text = os.fspath(text) if isinstance(text, os.PathLike) else str(text)
    check_place(text)
    if not is_url(text):
        check_place(text := os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111
        return Path(text)
    scheme, _, rest = text.partition("://")
    if not (find_spec("upath") and find_spec("s3fs")):
        raise InputError(f"{text}: URLs need s3fs and universal-pathlib. Install pointquilt with its `s3` extra.")
    from upath import UPath

    options = _SCHEMES[scheme.lower()]
    if options is not _S3:
        from aiohttp import ClientTimeout

        # The default is five minutes for a whole request: too long for a silent server, too short for a slow one.
        options = options | {"client_kwargs": {"timeout": ClientTimeout(sock_connect=15, sock_read=15)}}
    return cast(Path, UPath(f"{scheme.lower()}://{rest.rstrip('/')}", **options))


def is_url(text: str) -> bool:
    return "://" in text


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def check_place(text: str) -> None:
    """Refuse what must not become a flow parameter. The message never repeats a URL, which may hold a secret."""
    if not is_url(text):
        # Prefect, PDAL and the summary all need names that are text.
        if (readable := os.fsencode(text).decode(errors="replace")) != text:
            raise InputError(f"{readable}: this name is not valid UTF-8. Rename it.")
        return
    scheme, _, rest = text.partition("://")
    if scheme.lower() not in _SCHEMES:
        raise InputError(
            f"{scheme[:20]}:// cannot be read. Give a path on a disk, or an s3://, http:// or https:// URL."
        )
    if "@" in rest.partition("/")[0] or ("?" in rest and (scheme.lower() != "s3" or "=" in rest.partition("?")[2])):
        raise InputError(
            f"A {scheme}:// URL holds a login or a query, which would end up in logs and summaries. Take it out, and "
            "put credentials in the environment or in ~/.aws."
        )
    if "::" in rest.partition("/")[2]:
        raise InputError(f"{text}: a URL with '::' in it cannot be opened. Rename it.")
    if not rest.strip("/"):
        raise InputError(f"{scheme}:// names no bucket or host. Give a whole URL.")
