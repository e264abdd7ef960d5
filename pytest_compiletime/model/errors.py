"""The error that reports bad input."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""


@contextmanager
def permissions_as_user_errors() -> Iterator[None]:
    """Report a file or folder that may not be opened as bad input. Even asking whether a path exists can raise this."""
    try:
        yield
    except PermissionError as error:
        raise UserError(
            f"cannot open {error.filename}: {error.strerror}; check its permissions and those of its folder"
        ) from None
