"""The `compile_timer` fixture."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import pytest

from pytest_compiletime.compilers import registry
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record import blocks
from pytest_compiletime.record.identity import Identity, printable
from pytest_compiletime.record.recorder import recorder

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
        blocks.end_all(owner=self)
        recorder.forget(self._heard)

    def _heard(self, span: Span) -> None:
        if span.compiler is not None:
            self._compilations.append(span._replace(test=self._test))

    def build(self, name: str) -> AbstractContextManager[object]:
        """Time a named region, such as a scene build."""
        return self._block(name, is_phase=False)

    def phase(self, name: str) -> AbstractContextManager[object]:
        """Time a phase of the open build or compilation. Outside any, it is a build of that name."""
        return self._block(name, is_phase=True)

    def _block(self, name: str, is_phase: bool) -> blocks.Block:
        caller = sys._getframe(2)  # the test's line, above the method that called this
        identity = Identity(_checked(name), file=caller.f_code.co_filename, line=caller.f_lineno)
        return blocks.Block(identity, is_phase, owner=self)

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
