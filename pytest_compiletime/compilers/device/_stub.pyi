from collections.abc import Callable

_Sizes = tuple[int, int, int]

def is_the_driver() -> bool:
    """Say whether the loader gives out this library as libcuda.so.1. It keeps to the first that it loaded."""

def describe(name: str, driver_version: int, memory: int, elapsed: float, attributes: dict[int, int], /) -> None:
    """Set what the device says of itself."""

def share_tally(path: str, launch_limit: int, wait_limit: int, /) -> None:
    """Keep the counters in this file from now on."""

def counters() -> memoryview:
    """Return the bytes of the counters, to read and write."""

def add_one(counter: int, /) -> bool:
    """Add one to a counter, and say whether it is still within its limit."""

def add_refusal(what: str, /) -> None:
    """Count a refusal, and keep its name if the count was 0."""

def first_refusal() -> str:
    """Return the name that was kept last."""

def watch(watcher: Callable[[str, _Sizes, _Sizes, int, int, bool, int], object] | None, /) -> None:
    """Call `watcher(name, grid, block, shared bytes, stream, cooperative, parameter array)` at each launch."""

def audit(listeners: dict[str, Callable[..., object]], /) -> None:
    """From now on, call the listener of each of Python's audit events about files, with the event's arguments."""
