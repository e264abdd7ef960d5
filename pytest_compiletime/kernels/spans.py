"""Records the bundled compiler's jobs, under the names that the adapters would give them."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from pytest_compiletime.compilers.cupy import adapter as cupy
from pytest_compiletime.compilers.numba import names
from pytest_compiletime.compilers.numba.pipeline import PipelineSpan
from pytest_compiletime.compilers.numba_cuda import adapter as numba_cuda
from pytest_compiletime.kernels.frontend import numba_state
from pytest_compiletime.kernels.job import FunctionJob, SourceJob
from pytest_compiletime.model.phases import DEVICE_PASS
from pytest_compiletime.model.spans import LINK_SUFFIX
from pytest_compiletime.record import identity
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

_NOT_RECORDING = nullcontext()


def signature_text(signature: object) -> str:
    """Spell a signature as the numba adapters do."""
    if not numba_state.is_imported():  # this is a compile that failed for the lack of numba
        return str(signature)
    return names.signature_text(signature)


def compilation(job: FunctionJob | SourceJob) -> AbstractContextManager[OpenSpan | None]:
    """Record a block as the compilation of a job. It gives the open span, or None if nothing is being recorded."""
    if not recorder.listeners:
        return _NOT_RECORDING
    if isinstance(job, SourceJob):
        return recorder.span(cupy.span_for(job.source, [job.name]))
    span = PipelineSpan(numba_cuda.COMPILER, lambda: _identity(job, signature_text(job.signature)), job.function)
    return recorder.span(span)


def name(span: OpenSpan, job: FunctionJob, signature: str) -> None:
    """Name a span by a signature that is already spelt out, so that a cache hit needs no numba."""
    span.identify = lambda: _identity(job, signature)


def link(job: FunctionJob, signature: str, cache: str) -> AbstractContextManager[OpenSpan]:
    """Record a block as the link step of a job."""
    span = OpenSpan(numba_cuda.COMPILER, lambda: _identity(job, signature + LINK_SUFFIX))
    span.cache = cache
    return recorder.span(span)


def set_resources(span: OpenSpan, cubin: bytes, symbol: str) -> None:
    """Record what a kernel uses of a GPU, in the span that is open."""
    CompilerHooks(str(span.compiler)).set_resources(cubin, {symbol: symbol})


def bookkeeping(what: str, phase: str = "cache", timed: bool = True) -> AbstractContextManager[None]:
    """Record a block as a pass that is never work, since what it allocates depends on what was compiled before."""
    return recorder.phase(phase, what, counted=False, timed=timed) if recorder.listeners else _NOT_RECORDING


def device_setup() -> AbstractContextManager[None]:
    """Record a block in which the driver starts or loads code, so that a build around it is not charged."""
    return bookkeeping(DEVICE_PASS, "startup", timed=False)


def _identity(job: FunctionJob, signature: str) -> identity.Identity:
    return identity.of_function(job.function, signature, names.PACKAGES)
