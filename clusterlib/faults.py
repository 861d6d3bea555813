"""Failures of disks and networks: which of them may pass, and what to tell the user of the others."""

import errno
import functools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from clusterlib.errors import InputError, PointquiltError, StorageError

SECONDS_BEFORE_RETRIES = (1, 3, 9)
_PASSING = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.EINTR, errno.EHOSTUNREACH, errno.ENETUNREACH}
_PASSING |= {errno.ENETDOWN, errno.EHOSTDOWN, errno.ETIMEDOUT, getattr(errno, "EREMOTEIO", errno.EIO)}
_FULL = {errno.ENOSPC, errno.EDQUOT}
# By name, since the libraries behind URLs are optional.
_NETWORK_ERRORS = {"ConnectionError", "TimeoutError", "HTTPClientError", "ClientConnectionError", "ClientPayloadError"}
_NETWORK_ERRORS |= {"IncompleteReadError", "FSTimeoutError"}
_CREDENTIAL_ERRORS = {"NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "CredentialRetrievalError"}
_CREDENTIAL_ERRORS |= {"TokenRetrievalError", "SSOError"}
_RETRYING = ContextVar("retrying", default=False)


def may_pass(error: BaseException) -> bool:
    busy_server = (getattr(error, "status", None) or 0) in (429, 500, 502, 503, 504)
    return bool(_kinds(error) & _NETWORK_ERRORS) or getattr(error, "errno", None) in _PASSING or busy_server


def is_full_disk(error: BaseException | None) -> bool:
    return error is not None and (getattr(error, "errno", None) in _FULL or is_full_disk(error.__cause__))


def retried[Result](call: Callable[[], Result]) -> Result:
    """Call again after a failure that may pass. Bad input never does. Of nested calls, only the outermost retries."""
    pauses = () if _RETRYING.get() else SECONDS_BEFORE_RETRIES
    token = _RETRYING.set(True)
    try:
        for seconds in pauses:
            try:
                return call()
            except Exception as error:
                # The S3 client raises that one only after minutes of its own tries.
                if not may_pass(error) or "ReadTimeoutError" in _kinds(error):
                    raise
            time.sleep(seconds)
        return call()
    finally:
        _RETRYING.reset(token)


def with_retries[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        return retried(functools.partial(function, *arguments, **named))

    return call


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn a failure of storage into a few lines that say what failed and why. Other errors are only told where."""
    try:
        yield
    except PointquiltError:
        raise
    except Exception as error:
        cause = str(error).replace(":\n", ": ").partition("\n")[0].rstrip(".") or type(error).__name__
        if _kinds(error) & _CREDENTIAL_ERRORS:
            raise InputError(
                f"{doing}: {cause}. Put S3 credentials in the environment or in ~/.aws, for the workers too."
            ) from None
        if is_full_disk(error):
            remedy = "The disk is full. Free some space"
        elif may_pass(error):
            remedy = "Check the disk or the network"
        elif isinstance(error, PermissionError) or getattr(error, "errno", None) == errno.EROFS:
            remedy = "Check the permissions or the credentials"
        elif _kinds(error) & {"OSError", "BotoCoreError", "ClientError"}:
            remedy = "Mend that"
        else:
            error.add_note(f"{doing}.")
            raise
        raise StorageError(f"{doing} failed: {cause}. {remedy}, and run again to resume.") from error


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}
