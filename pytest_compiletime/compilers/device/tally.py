"""Counts what the running test has asked of the stand-in device, in all its threads and child processes."""

from __future__ import annotations

import enum

from pytest_compiletime.compilers.device import _stub

# For one test. A loop that waits for a kernel's result would never end without them.
LAUNCH_LIMIT = 10_000
WAIT_LIMIT = 100_000

# A library's own error is a refusal if it holds one of these texts. NVIDIA's runtime fails without telling us.
refusal_phrases = ["cudaErrorNotSupported"]
# A machine with one GPU gives these too, so a test may probe for them. One that ends on them needs a second device.
_NO_SUCH_DEVICE = ("cudaErrorInvalidDevice:", "CUDA_ERROR_INVALID_DEVICE")


class Counter(enum.IntEnum):
    """One of the counts. `stub/stub.h` has the same order."""

    LAUNCHES = 0
    WAITS = 1  # after a launch: copies to the host, synchronisations and muted assertions
    REFUSALS = 2  # calls of what we do not stand in for
    FAILED_COMPILES = 3  # in other threads and processes, whose errors the test may never see
    UNLINKED = 4  # objects that the stand-in has passed off as linked, in the compilation that is going on
    FIRST_LAUNCH = 5  # no count, but that launch's time in nanoseconds since the epoch
    COMPUTED = 6  # those of the launches whose results were worked out on the host
    MADE_UP_READS = 7  # calls of `note_read` after any other launch, except those of assertions
    TOO_LARGE = 8  # kernels that needed more shared memory, registers or threads than the device allows them
    NOTED_FILES = 9  # changes to the user's files that a journal has noted, also in earlier tests


class CutOff(RuntimeError):
    """The test has reached a limit."""


class Unsupported(RuntimeError):
    """The test has called something that a dry run does not stand in for."""


def share(path: str) -> None:
    """Keep the counts in a file that other processes use too."""
    _stub.share_tally(path, LAUNCH_LIMIT, WAIT_LIMIT)


def read(counter: Counter) -> int:
    """Return a count."""
    return _stub.counters().cast("q")[counter]


def write(counter: Counter, value: int) -> None:
    """Set a count."""
    _stub.counters().cast("q")[counter] = value


def clear() -> None:
    """Set the running test's counts to zero."""
    for counter in Counter:
        if counter is not Counter.NOTED_FILES:
            write(counter, 0)


def add_one(counter: Counter) -> None:
    """Add one to a count, and raise CutOff if that takes it past its limit."""
    if not _stub.add_one(counter):
        raise CutOff(why_cut_off())


def launched() -> bool:
    """Say whether the test has launched a kernel."""
    return read(Counter.LAUNCHES) > 0


def count_launch() -> None:
    """Count a launch that does not go through the driver."""
    add_one(Counter.LAUNCHES)


def count_wait() -> None:
    """Count something that a loop may repeat while it waits for a kernel's result."""
    if launched():
        add_one(Counter.WAITS)


def note_read() -> None:
    """Note that an array library hands a result to Python code, which may build a kernel's source from it."""
    if has_made_up_results():
        add_one(Counter.MADE_UP_READS)


def has_made_up_results() -> bool:
    """Say whether the test has launched a kernel whose result nothing has worked out."""
    return read(Counter.LAUNCHES) > read(Counter.COMPUTED)


def refusal(what: str) -> Unsupported:
    """Count a call of something that we do not stand in for, and return the error to raise."""
    _stub.add_refusal(what)
    return Unsupported(sentence_for(what))


def refused() -> str:
    """Return the name of the first thing that the test was refused, in any thread or process, or else nothing."""
    return _stub.first_refusal() if read(Counter.REFUSALS) > 0 else ""


def sentence_for(what: str) -> str:
    """Say that we do not stand in for something."""
    return f"a dry run does not stand in for {what}"


def is_refusal(error: BaseException) -> bool:
    """Say whether an error may come of what we do not stand in for."""
    return read(Counter.REFUSALS) > 0 or any(phrase in str(error) for phrase in (*refusal_phrases, *_NO_SUCH_DEVICE))


def reports_refusal(error: BaseException | None) -> bool:
    """Say whether an error is itself a refusal, in our words, the driver's or a library's."""
    phrases = (*refusal_phrases, "CUDA_ERROR_NOT_SUPPORTED")
    return isinstance(error, Unsupported) or any(phrase in str(error) for phrase in phrases)


def why_cut_off() -> str | None:
    """Say which limit the test has gone past, if any."""
    if read(Counter.LAUNCHES) > LAUNCH_LIMIT:
        return f"it reached the limit of {LAUNCH_LIMIT:,} launches"
    if read(Counter.WAITS) > WAIT_LIMIT:
        return f"it reached the limit of {WAIT_LIMIT:,} reads, waits and failed assertions after a launch"
    return None
