from collections.abc import Callable
from typing import Any

def make(function: Callable[..., Any], parameters: str, result: str, /) -> int:
    """Return the address of a C function that calls `function`. Each letter is the kind of one value."""

def read_capsule(capsule: object, /) -> tuple[str, int]:
    """Return the C signature and the address of a function that a Cython module exports."""

def write_capsule(capsule: object, address: int, /) -> None:
    """Change the address that modules get when they import the function from now on."""

def rewrite(path: str, changes: dict[int, int], /) -> int:
    """Replace the addresses that a loaded module has imported already, and return how many there were."""

def watch_calls(kind: type, watcher: Callable[[Any], Callable[[Any, Any, Any], None] | None], /) -> None:
    """Call `watcher(instance)` before each call of an instance of a compiled type.

    If that returns a function, a successful call ends by giving it the result, arguments and keywords (or None).
    """
