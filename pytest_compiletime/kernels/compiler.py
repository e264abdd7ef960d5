"""The entry point: turns a request into a job, and answers it from the cache or from the stage that builds it."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from pytest_compiletime.kernels import spans
from pytest_compiletime.kernels.cache import artifact
from pytest_compiletime.kernels.cache.artifact import Artifact
from pytest_compiletime.kernels.cache.levels import Cache
from pytest_compiletime.kernels.errors import CacheWarning, Opaque
from pytest_compiletime.kernels.fingerprint import keys, toolchain
from pytest_compiletime.kernels.fingerprint.walk import Fingerprint
from pytest_compiletime.kernels.frontend import linking, numba_state
from pytest_compiletime.kernels.job import POSITION_MODES, FunctionJob, SourceJob
from pytest_compiletime.kernels.kernel import Kernel
from pytest_compiletime.model.arch import Arch

Folder = str | os.PathLike[str]


class _Answer(NamedTuple):
    artifact: Artifact
    cache: Literal["miss", "memory", "disk", "off"]
    reason: str | None = None


class KernelCompiler:
    """Compiles CUDA kernels with no GPU and no driver, and caches them by content.

    ``cache_dir`` adds a disk level to the cache in memory; ``max_cache_bytes`` bounds each level, and
    ``cache=False`` switches both off. ``arch`` is a target such as ``"sm_90"``; None means the current
    device's, or sm_90 with no device. ``positions`` is ``"none"``, ``"light"`` or ``"full"``. ``validate``
    runs NVVM's verifier on every compile, and not only on one that fails.
    """

    def __init__(
        self,
        cache_dir: Folder | None = None,
        arch: str | None = None,
        positions: str = "light",
        validate: bool = False,
        *,
        cache: bool = True,
        max_cache_bytes: int = 256 * 2**20,
    ) -> None:
        if positions not in POSITION_MODES:
            raise ValueError(f"positions must be one of {', '.join(POSITION_MODES)}, not {positions!r}")
        if not isinstance(max_cache_bytes, int) or max_cache_bytes <= 0:
            raise ValueError(f"max_cache_bytes must be a positive integer, not {max_cache_bytes!r}")
        self._arch = None if arch is None else Arch.parse(arch)
        self._positions, self._validate = positions, bool(validate)
        folder = None if cache_dir is None else os.path.abspath(os.path.expanduser(os.fsdecode(cache_dir)))
        self._cache = Cache(folder, max_cache_bytes) if cache else None

    def compile(self, fn: Callable[..., object], signature: object) -> Kernel:
        """Compile a plain or ``@cuda.jit`` function, with the decorator's options.

        ``signature`` is a string such as ``"void(float32[::1], int32)"``, a numba signature, or a tuple
        of numba types.
        """
        unwrapped = numba_state.unwrap(fn)
        if unwrapped is None:
            importlib.import_module(f"{__package__}.frontend.build")  # a simulator's kernel gets the better error
            raise TypeError(
                f"cannot compile {fn!r}: pass a plain or @cuda.jit function, or use compile_source for CUDA C++"
            )
        function, options = unwrapped
        positions = "full" if options.lineinfo and self._positions == "none" else self._positions
        signature = tuple(signature) if isinstance(signature, list) else signature
        job = FunctionJob(function, signature, self._target(), options, positions, self._validate)
        answer = self._answer(job)
        return _kernel(job, answer, partial(self._link, job, answer.artifact))

    def compile_source(self, cuda_cpp: str, name: str, *, include_dirs: Iterable[Folder] = ()) -> Kernel:
        """Compile the ``__global__`` function ``name``, which may be qualified or a template instance."""
        if not isinstance(cuda_cpp, str):
            raise TypeError(f"compile_source takes the text of the source, not a {type(cuda_cpp).__name__}")
        if not isinstance(name, str) or not name:
            raise TypeError(f"compile_source needs the name of a __global__ function, not {name!r}")
        if isinstance(include_dirs, str | os.PathLike):
            raise TypeError(f"include_dirs is a list of folders: write [{include_dirs!r}]")
        job = SourceJob(cuda_cpp, name, self._target(), tuple(map(os.path.abspath, include_dirs)))
        answer = self._answer(job)
        return _kernel(job, answer, lambda: answer.artifact.cubin or b"")

    def _target(self) -> Arch:
        if self._arch is not None:
            return self._arch
        with spans.device_setup():
            return toolchain.device_arch()

    def _answer(self, job: FunctionJob | SourceJob) -> _Answer:
        with spans.compilation(job) as span:
            if self._cache is None:
                answer = _Answer(_builder(job, share=False)()[0], "off")
            else:
                if span:
                    span.cache = "miss"
                answer = _look_up(self._cache, job) or _build(self._cache, job)
            if span:
                span.cache = answer.cache
                if answer.artifact.cubin:
                    spans.set_resources(span, answer.artifact.cubin, answer.artifact.symbol)
                if isinstance(job, FunctionJob):
                    spans.name(span, job, answer.artifact.signature)
        if answer.cache == "off" and answer.reason:
            warnings.warn(f"{job.name} was compiled without the cache: {answer.reason}", CacheWarning, stacklevel=3)
        return answer

    def _link(self, job: FunctionJob, built: Artifact) -> bytes:
        cache, key = self._cache, None
        link_key = partial(linking.key, built.ptx, job.options.max_registers, built.link)
        if cache is not None:
            try:
                key = link_key()
            except Opaque as opaque:
                message = f"{job.name} was linked without the cache: cannot fingerprint {opaque}"
                warnings.warn(message, CacheWarning, stacklevel=4)
            if key and (found := cache.get(key, bytes)):
                return found[0]
        with spans.link(job, built.signature, "miss" if key else "off") as span:
            from pytest_compiletime.kernels.frontend import build

            cubin = build.link(job, built)
            spans.set_resources(span, cubin, built.symbol)
            with spans.bookkeeping("save"):
                if cache and key and key == link_key():
                    cache.put(key, cubin, cubin)
        return cubin

    def __repr__(self) -> str:
        return f"KernelCompiler(arch={str(self._arch) if self._arch else None!r}, positions={self._positions!r})"


def _kernel(job: FunctionJob | SourceJob, answer: _Answer, link: Callable[[], bytes]) -> Kernel:
    built = answer.artifact
    return Kernel(
        name=job.name,
        arch=job.arch,
        ptx=built.ptx,
        symbol=built.symbol,
        parameters=built.parameters,
        _link=link,
        cooperative=built.cooperative,
        cache=answer.cache,
        miss_reason=answer.reason,
        _callbacks=built.callbacks,
        _loaded=built.loaded,
    )


def _fingerprint(job: FunctionJob | SourceJob) -> Fingerprint:
    with spans.bookkeeping("fingerprint"):
        return keys.of_function(job) if isinstance(job, FunctionJob) else keys.of_source(job)


def _look_up(cache: Cache, job: FunctionJob | SourceJob) -> _Answer | None:
    wanted = _fingerprint(job)
    if wanted.refusal:
        return None
    with spans.bookkeeping("load"):
        found = cache.get(wanted.key, Artifact.decode)
        if found is None:
            return None
        cached, level = found
        moved = cached.moved_to(tuple(wanted.files))
    if moved is None:
        return None
    callbacks = linking.callbacks(wanted.linked, moved.link)
    if callbacks != moved.callbacks:
        moved = replace(moved, callbacks=callbacks)
    return _Answer(moved, level)


def _builder(job: FunctionJob | SourceJob, share: bool) -> Callable[[], tuple[Artifact, str | None]]:
    """Import the job's compiler, and return the function that builds the job.

    That function also names anything that the build used and that no key can hold.
    """
    if isinstance(job, FunctionJob):
        from pytest_compiletime.kernels.frontend import build

        return partial(build.build, job, share)
    from pytest_compiletime.kernels import cupy_backend

    return lambda: (cupy_backend.build(job), None)


def _build(cache: Cache, job: FunctionJob | SourceJob) -> _Answer:
    run_build = _builder(job, share=True)
    before = _fingerprint(job)  # again, since the compiler's settings may only now have been read
    built, opaque = run_build()
    refusal = before.refusal or opaque
    if not refusal and built.callbacks != linking.callbacks(before.linked, built.link):
        refusal = "the callbacks of a linked file that the code does not name"
    if refusal:
        return _Answer(built, "off", f"cannot fingerprint {refusal}")
    unchanged = _fingerprint(job) == before  # else there is no telling which values the build saw
    with spans.bookkeeping("save"):
        reason = cache.explain(job.name, before.parts)
        if unchanged:
            built = replace(built, files=tuple(before.files), packages=artifact.packages() if before.files else ())
            cache.put(before.key, built, built.encode())
    return _Answer(built, "miss", reason)
