"""Opens spans of a toy compiler, and reads them."""

from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan


def opened(name, compiler="toy"):
    return OpenSpan(compiler, lambda: Identity(name))


def compiling(name, compiler="toy"):
    return recorder.span(opened(name, compiler))


def allocate(number):
    for _ in [None] * number:
        object()


def spent(span):
    return {phase: seconds for phase, seconds in span.phases.items() if seconds}
