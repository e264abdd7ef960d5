"""The `compile_timer` fixture."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import pytest

from pytest_compiletime.compilers import registry
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record.identity import Identity, printable
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

_MAX_KERNELS_NAMED = 10  # in the failure of `no_compiles`


class CompileTimer:
    """Marks builds and phases, and lists the compilations of one test."""

    def __init__(self, test: str) -> None:
        self._test = test
        self._compilations: list[Span] = []

    @property
    def compilations(self) -> list[Span]:
        """What this process has compiled so far in this test."""
        recorder.held_steps.release_all()
        return self._compilations

    def __enter__(self) -> CompileTimer:
        registry.install()
        recorder.listen(self._heard)
        return self

    def __exit__(self, *error: object) -> None:
        recorder.forget(self._heard)

    def _heard(self, span: Span) -> None:
        if span.compiler is not None:
            self._compilations.append(span._replace(test=self._test))

    def build(self, name: str) -> AbstractContextManager[object]:
        """Time a named region, such as a scene build."""
        return _build(_checked(name))

    def phase(self, name: str) -> AbstractContextManager[object]:
        """Time a phase of the open build or compilation. Outside any, it is a build of that name."""
        name = _checked(name)
        return _phase(name, _build(name))

    @contextmanager
    def no_compiles(self) -> Iterator[None]:
        """Fail the test if anything is compiled in the block. A load from a cache is no compile."""
        __tracebackhide__ = True
        before = len(self.compilations)
        yield
        built = [span for span in self.compilations[before:] if not span.loaded]
        if built:
            shown = [span for span in built if not span.internal] or built
            lines = "".join(
                f"\n  {span.kernel}{span.signature}   {span.file}:{span.line}" for span in shown[:_MAX_KERNELS_NAMED]
            )
            pytest.fail(f"expected no compilation, but this was compiled:{lines}")


def _checked(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f'a build or a phase needs a name such as "scene", not {name!r}')
    return printable(name)


def _build(name: str) -> AbstractContextManager[object]:
    caller = sys._getframe(2)  # the test's line, above the method that called this
    identity = Identity(name, file=caller.f_code.co_filename, line=caller.f_lineno)
    return recorder.span(OpenSpan.of(None, identity))


@contextmanager
def _phase(name: str, build: AbstractContextManager[object]) -> Iterator[None]:
    if recorder.current is None:
        with build, recorder.phase(name):
            yield
    else:
        with recorder.phase(name):
            yield
