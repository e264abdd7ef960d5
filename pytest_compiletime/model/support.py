"""The problems by which a run says that the version of one of its compilers is not supported.

A run stores its problems as text, so the words that mark these are part of what a database holds.
"""

_NOT_SUPPORTED = " is not supported: "


def not_recorded(what: str, needed: str) -> str:
    """Return the problem of a compiler that is too old to record. `needed` is the oldest that is not."""
    return f"{what}{_NOT_SUPPORTED}what it compiles is not recorded; install {needed} or later"


def fails_check(compiler: str, version: str, tested: str, fault: str) -> str:
    """Return the problem of a compiler that is newer than tested, and that its adapter gets wrong."""
    cure = f"pin {compiler} to {tested}, or upgrade pytest-compiletime"
    return f"{compiler} {version}{_NOT_SUPPORTED}it fails the self-check ({fault}); {cure}"


def is_unsupported(problem: str) -> bool:
    """Say whether a problem is one of these two. A run that has one has false figures."""
    return _NOT_SUPPORTED in problem
