"""The error that reports bad input."""


class UserError(Exception):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""
