"""The implementation of the public `api.Hooks`, which documents each of its methods."""

from __future__ import annotations

import functools
import logging
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import CodeType, FunctionType
from typing import Any

from pytest_compiletime.api import Elsewhere, Function, Kernel, Part
from pytest_compiletime.model.events import Event, EventKind
from pytest_compiletime.model.phases import DEVICE_PASS, OWN_PHASES, PHASES, SETUP_PASS, STEPS, WHOLE
from pytest_compiletime.model.spans import CACHE_HITS, TUNING_SIGNATURE
from pytest_compiletime.record import (
    cold_cache,
    cpus,
    helper_cpu,
    identity,
    meters,
    native,
    outlines,
    private,
    wrappers,
)
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.patching import imports, targets
from pytest_compiletime.record.patching.targets import Aliases
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan


class CompilerHooks:
    """The hooks of one compiler. A target that this version of it lacks is reported, and the rest go on.

    With `wait_for_imports`, a target is hooked when the user's code imports its module, and not before.

    `entrance` is a target that the compiler cannot be used without calling. As long as that one is hooked, no other
    missing target hides anything before its first call, so the reports of those wait until then.
    """

    def __init__(self, compiler: str, wait_for_imports: bool = False) -> None:
        self.compiler = compiler
        self.installed: list[str] = []
        self.missing: list[str] = []
        self.missing_details: list[str] = []  # the optional targets that are missing
        self.entrance: str | None = None  # None again once something has compiled
        self.refusal: str | None = None  # why this version of the compiler is not recorded at all
        self._wait_for_imports = wait_for_imports
        self._waiting_problems: list[str] = []
        self._optional = False
        self._caches_cleared = False
        self._native_libraries: dict[str, list[str]] = {}  # by phase
        self._rough_libraries: tuple[str, ...] | None = None

    def compilation(
        self,
        target: str,
        describe: Callable[..., Kernel | None],
        phase: str | None = None,
        *,
        size: Callable[..., int] | None = None,
        elsewhere: Elsewhere | None = None,
    ) -> None:
        """Record each call as one compilation."""
        self.observe(target, self._compilation_callback(target, describe, phase, size), elsewhere=elsewhere)

    def step(
        self,
        target: str,
        describe: Callable[..., Kernel | None],
        phase: str,
        *,
        size: Callable[..., int] | None = None,
        elsewhere: Elsewhere | None = None,
        last: bool = False,
    ) -> None:
        """Record each call as one step of a compilation."""
        _check_step(phase)
        before = self._compilation_callback(target, describe, phase, size, step=phase, last=last)
        self.observe(target, before, elsewhere=elsewhere)

    def phase(
        self,
        target: str,
        phase: str,
        name: str | None = None,
        size: Callable[..., int] | None = None,
        *,
        elsewhere: Elsewhere | None = None,
        after: Function | None = None,
    ) -> None:
        """Record each call as a pass of the open compilation."""
        phase, pass_name = _phase_and_pass(target, phase, name)

        def before(*args: Any, **kwargs: Any) -> None:
            if size is None:
                self._enter(phase, pass_name, None)
            elif recorder.current is not None:
                self._enter(phase, pass_name, operator.index(size(*args, **kwargs)))

        self.observe(target, before, after, elsewhere=elsewhere)

    def cache(self, target: str, state: Callable[..., str | None]) -> None:
        """Set the open compilation's cache state after each call."""

        def after(*args: Any, **kwargs: Any) -> None:
            span = self.open_span
            if span is None:
                return
            found = state(*args, **kwargs)
            if found is None:
                return
            if found not in ("miss", "off", *CACHE_HITS):
                raise ValueError(f"a cache state is miss, memory, disk, off or None, not {found!r}")
            span.cache = found

        self.observe(target, after=after)

    def first_use(self, target: str, name: str) -> None:
        """Record each call as a pass whose work and time are not gated."""

        def before(*args: Any, **kwargs: Any) -> None:
            recorder.enter(None, name, counted=False, timed=False)

        self.observe(target, before)

    def cache_fill(self, target: str) -> None:
        """Leave each call's allocations out of the work."""
        self.replace(target, meters.uncounted)

    def device_setup(self, target: str) -> None:
        """Record each call as startup that is never gated."""
        self.observe(target, begin_device_setup)

    def setup(self, target: str, *, once: bool = False) -> None:
        """Record each call, or the first, as startup that is never gated."""

        def begin(*args: Any, **kwargs: Any) -> None:
            recorder.enter("startup", SETUP_PASS, counted=False, timed=False)

        def wrap(original: Function) -> Function:
            observed = _observed(original, target, begin, None, "processes")
            return wrappers.first_call_through(observed, original) if once else observed

        self.replace(target, wrap)

    def cache_clear(self, target: str) -> None:
        """Mark the compilations that follow a call as being after a clear."""

        def after(*args: Any, **kwargs: Any) -> None:
            self._caches_cleared = True

        self.observe(target, after=after)

    def count_native(self, library: str, *phases: str) -> None:
        """Make a library's allocations the work of these phases."""
        if not isinstance(library, str) or not library or "/" in library:
            raise ValueError(f"name a library by its file's name up to a dot, such as 'libmylang', not {library!r}")
        if not phases or not set(phases).issubset(OWN_PHASES):
            raise ValueError(f"name the phases that {library} runs in, out of {', '.join(OWN_PHASES)}; not {phases!r}")
        for phase in phases:
            self._native_libraries.setdefault(phase, []).append(library)

    def count_roughly(self, *libraries: str) -> None:
        """Make allocations the work of every phase."""
        self._rough_libraries = libraries

    def observe(
        self,
        target: str,
        before: Function | None = None,
        after: Function | None = None,
        *,
        elsewhere: Elsewhere | None = None,
        lock: AbstractContextManager[Any] | None = None,
    ) -> None:
        """Run callbacks around each call."""
        _check_elsewhere(elsewhere)
        if target == self.entrance:
            before = functools.partial(self._pass_entrance, before)

        def wrap(original: Function) -> Function:
            wrapper = _observed(original, target, before, after, elsewhere)
            if lock is not None:
                wrapper = wrappers.with_lock(wrapper, lock)
            return wrapper

        self.replace(target, wrap)

    def observed(
        self,
        function: Function,
        before: Function | None = None,
        after: Function | None = None,
        *,
        elsewhere: Elsewhere | None = None,
    ) -> Function:
        """Return a function with callbacks around each call."""
        _check_elsewhere(elsewhere)
        return _observed(function, f"the {self.compiler} adapter", before, after, elsewhere)

    def observed_block(self, before: Callable[[], None]) -> AbstractContextManager[None]:
        """Return a block that lasts as an observed call does."""
        return wrappers.block_with_callback(f"the {self.compiler} adapter", before)

    def replace(
        self, target: str, wrap: Callable[[Function], Function], aliases: Aliases = Aliases.OWN_PACKAGE
    ) -> None:
        """Put `wrap(original)` in place of a function."""

        is_optional = self._optional

        def patch() -> None:
            try:
                targets.wrap_function(target, wrap, aliases)
            except targets.NotWrappable as error:
                self._give_up(target, f"the {self.compiler} adapter cannot hook {target}: {error}")
            except (ImportError, AttributeError, TypeError):
                if is_optional:
                    self.installed.remove(target)
                    self.missing_details.append(target)
                    return
                self._give_up(target, f"this version of {self.compiler} has no {target}, so part of it goes unrecorded")

        self.installed.append(target)
        module = targets.module_of(target)
        if self._wait_for_imports and module not in sys.modules and imports.exists(module):
            imports.when_imported(module, patch)
        else:
            patch()

    @contextmanager
    def optional(self) -> Iterator[None]:
        """Take the hooks of a block for details, which a version of the compiler may lack."""
        before, self._optional = self._optional, True
        try:
            yield
        finally:
            self._optional = before

    def when_imported(self, module: str, callback: Callable[[], None]) -> None:
        """Call `callback` once a module has been imported."""

        def guarded() -> None:
            try:
                callback()
            except Exception as error:
                recorder.report_failure(f"the {self.compiler} adapter", error)

        imports.when_imported(module, guarded)

    def watch_logger(self, name: str) -> None:
        """Mark compilations during which this logger is at DEBUG level."""
        recorder.watched_loggers.append(logging.getLogger(name))

    @property
    def compiling(self) -> bool:
        """Whether the innermost span is this compiler's."""
        return self.open_span is not None

    def ran(self, *phases: str) -> bool:
        """Say whether the open compilation has been through any of these phases."""
        span = self.open_span
        return span is not None and any(phase in phases for phase, _ in span.tallies)

    def begin_compilation(self, kernel: Kernel, *, step: str | None = None, last: bool = False) -> None:
        """Begin a compilation, or one step of it."""
        if step is not None:
            _check_step(step)
        package = self.compiler.replace("-", "_")
        self.begin_identified(identity.of_kernel(kernel, package), step, last)

    def begin_pass(self, phase: str | None, name: str, size: int | None = None) -> None:
        """Begin a pass of the open compilation."""
        if phase is not None and phase not in PHASES:
            phase = "other"
        if size is not None:
            size = operator.index(size)
        self._enter(phase, identity.printable(name), size)

    def add_size(self, size: int) -> None:
        """Add to the work of the open pass."""
        recorder.add_size(operator.index(size))

    def add_work(self, allocations: int) -> None:
        """Add to the rough work of the open phase."""
        span = self.open_span
        if span is not None:
            phase = recorder.levels[-1].phase
            span.added_work = {**span.added_work, phase: span.added_work.get(phase, 0) + operator.index(allocations)}

    def set_target(self, target: str) -> None:
        """Say what the open compilation generates code for."""
        span = self.open_span
        if span is not None:
            span.target = identity.printable(target)

    def set_resources(self, cubin: bytes, kernels: Mapping[str, str] | None = None) -> None:
        """Record what the open compilation's kernels use of a GPU."""
        span = self.open_span
        if span is not None:
            _note_cubin(span, cubin, kernels)

    def add_input(self, name: str, value: int | str | CodeType) -> None:
        """Add to the outline of the open compilation."""
        span = self.open_span
        if span is not None:
            span.inputs = {**span.inputs, identity.printable(name): value}

    def add_option(self, name: str, value: object) -> None:
        """Add an option of its decorator to the outline of the open compilation."""
        span = self.open_span
        if span is not None:
            span.options = {**span.options, identity.printable(name): value}

    def add_event(
        self, kind: str, reason: str, *, file: str | None = None, line: int | None = None, cure: str = ""
    ) -> None:
        """Add an event to the open compilation."""
        span = self.open_span
        if span is None:
            return
        source = outlines.source_line(file, line) if file and line else ""
        reason, cure = private.hidden(identity.stable(reason)), private.hidden(identity.stable(cure))
        span.events += (Event(EventKind(kind), reason, file or "", line or 0, source, cure),)

    def add_tuning(
        self, function: Function, key: Sequence[str], value: str, seconds: float, *, cached: bool = False
    ) -> None:
        """Record one session of an autotuner, as a span that takes no time."""
        from pytest_compiletime.model import notes
        from pytest_compiletime.record import decorators

        code = function.__code__
        places = decorators.option_places(function) if type(function) is FunctionType else {}
        line = places["key"].line if "key" in places else code.co_firstlineno
        who = Identity(identity.function_name(function), TUNING_SIGNATURE, code.co_filename, line)
        digest = identity.digest(identity.stable(value))
        source = outlines.source_line(code.co_filename, line)
        with recorder.span(OpenSpan.of(None, who)) as span:
            span.notes.append(notes.Tuned(f"[{', '.join(key)}]", digest, float(seconds), cached, source))

    def unmeasured(self, function: Function) -> Function:
        """Return a function whose cost is never gated."""
        return wrappers.unmeasured(function)

    def uncounted(self, function: Function) -> Function:
        """Return a function whose allocations are not counted."""
        return meters.uncounted(function)

    def name_of(self, function: Function) -> str:
        """Return a function's name as a kernel."""
        return identity.function_name(function)

    def host_cpu(self) -> str:
        """Return this machine's CPU."""
        return cpus.host_cpu()

    def hide_private(self, text: str) -> str:
        """Return a text without its private values."""
        return private.hidden(text)

    def set_functions(self, functions: Sequence[Callable[..., Any]], *, as_source: bool = False) -> None:
        """Give the open compilation the outline of these functions, and if asked their digests."""
        span = self.open_span
        if span is None:
            return
        span.outline = wrappers.unmeasured(outlines.of_functions)(functions)
        if as_source:
            wrappers.unmeasured(_add_to_source)(span, functions)

    def split_compilation(self, parts: Sequence[Part]) -> Callable[[Part], None]:
        """Gate these parts of the open compilation in place of the whole."""
        from pytest_compiletime.record.splitting import Split

        span = self.open_span
        if span is None:
            raise ValueError(f"split_compilation needs an open compilation of {self.compiler}")
        split = Split(span)
        split.share_among(parts)
        return split.add_later

    @property
    def profiling_lines(self) -> bool:
        """Whether this run is a line profile."""
        return recorder.on_open is not None

    def begin_line(self, file: str | None, line: int | None, construct: str = "") -> None:
        """Charge the hooked call to a line."""
        if self.profiling_lines:
            from pytest_compiletime.record import lines

            lines.begin(lines.place(file, line, construct))

    def weigh_line(self, file: str | None, line: int | None, weight: int, construct: str = "") -> None:
        """Add to a line's weight."""
        if self.profiling_lines:
            from pytest_compiletime.record import lines

            lines.weigh(lines.place(file, line, construct), operator.index(weight))

    def name_arguments(self, arguments: Mapping[str, str]) -> None:
        """Note the arguments of the open compilation."""
        if self.profiling_lines:
            from pytest_compiletime.record import lines

            lines.add_arguments(self.open_span, arguments.items())

    def cold_folder(self, variable: str, chosen: str | None = None) -> str | None:
        """Return the folder for a cold cache, or None to leave the cache where it is."""
        return cold_cache.folder_for(variable, chosen)

    def set_cached(self, *phases: str) -> None:
        """Say what a second process can load of the open compilation."""
        if not set(phases).issubset(STEPS):
            raise ValueError(f"a cached phase is one of {', '.join(STEPS)}, not {phases!r}")
        span = self.open_span
        if span is not None:
            _note_cached(span, phases or (WHOLE,))

    def set_not_cached(self, reason: str, *, file: str | None = None, line: int | None = None, cure: str = "") -> None:
        """Say why a second process cannot load the open compilation."""
        wrappers.unmeasured(self.add_event)(EventKind.NOT_CACHED, reason, file=file, line=line, cure=cure)

    @property
    def auditing(self) -> bool:
        """Whether this run is part of a cache audit."""
        return cold_cache.auditing()

    def explain_miss(self, reason: str) -> None:
        """Say why the open compilation missed its cache."""
        if self.auditing and recorder.current is not None:
            from pytest_compiletime.model import notes

            recorder.current.notes.append(notes.Missed(identity.printable(reason)))

    # The rest is private to the bundled adapters. Some of them work out a kernel's name only once it has compiled, and
    # some make their own source digests, which released baselines hold.

    @property
    def open_span(self) -> OpenSpan | None:
        """The innermost span, if it is this compiler's."""
        span = recorder.current
        if span is not None and span.compiler == self.compiler:
            return span
        return None

    def begin_identified(self, who: Identity, step: str | None = None, last: bool = False) -> None:
        """Begin a compilation or a step, unless the call is part of the compilation that is open."""
        self._report_waiting()
        current = self.open_span
        if current is not None and current.identify().kernel == who.kernel:
            return
        recorder.open(self.new_span(who, step, last))

    def new_span(self, who: Identity, step: str | None = None, last: bool = False) -> OpenSpan:
        """Return a span for a compilation or a step, for the recorder to open."""
        span = OpenSpan.of(self.compiler, who)
        span.after_clear = self._caches_cleared
        if step is not None:
            span.mark_as_step(step, last)
        if self._rough_libraries is not None:
            span.is_rough = True
            if all(map(native.attach_once, self._rough_libraries)):
                span.native_phases = frozenset(OWN_PHASES)
        return span

    def span(
        self, target: str, describe: Callable[..., OpenSpan | None], lock: AbstractContextManager[Any] | None = None
    ) -> None:
        """Record each call as the span that `describe` returns, if it returns one."""

        def before(*args: Any, **kwargs: Any) -> None:
            span = describe(*args, **kwargs)
            if span is not None:
                recorder.open(span)

        self.observe(target, before, lock=lock)

    def refuse(self, problem: str) -> None:
        """Mark the run with a problem once the compiler is used. With no entrance to tell that by, do so now."""
        self.refusal = problem
        if self.entrance is None:
            recorder.report(problem)
            return
        self._waiting_problems.append(problem)
        self.observe(self.entrance)

    def _pass_entrance(self, before: Function | None, /, *args: Any, **kwargs: Any) -> None:
        self._report_waiting()
        if before is not None:
            before(*args, **kwargs)

    def _report_waiting(self) -> None:
        if self.entrance is not None:
            self.entrance = None
            for problem in self._waiting_problems:
                recorder.report(problem)

    def _enter(self, phase: str | None, name: str, size: int | None) -> None:
        """Begin a pass, and count the native libraries of its phase. One of them may have been loaded only just now."""
        began = recorder.enter(phase, name, size) is not None
        if began and phase is not None and phase in self._native_libraries:
            for library in self._native_libraries[phase]:
                native.count_in(self.open_span, library, phase)

    def _give_up(self, target: str, problem: str) -> None:
        self.installed.remove(target)
        self.missing.append(target)
        if self.entrance in (None, target):
            recorder.report(self.refusal or problem)
        else:
            self._waiting_problems.append(problem)

    def _compilation_callback(
        self,
        target: str,
        describe: Callable[..., Kernel | None],
        phase: str | None,
        size: Callable[..., int] | None,
        step: str | None = None,
        last: bool = False,
    ) -> Function:
        package = targets.module_of(target).partition(".")[0]

        def before(*args: Any, **kwargs: Any) -> None:
            kernel = describe(*args, **kwargs)
            if kernel is None:
                return
            work = None
            if size is not None:
                work = operator.index(size(*args, **kwargs))
            self.begin_identified(identity.of_kernel(kernel, package), step, last)
            if phase is not None:
                self._enter(*_phase_and_pass(target, phase, None), work)

        return before


def begin_device_setup(*args: Any, **kwargs: Any) -> None:
    """Begin the pass that takes the cost of a GPU's driver. As a `before` callback, this ignores its arguments."""
    recorder.enter("startup", DEVICE_PASS, counted=False, timed=False)


def _add_to_source(span: OpenSpan, functions: Sequence[Callable[..., Any]]) -> None:
    before = span.identify()
    who = before._replace(source=identity.digest(before.source, *map(identity.source_digest, functions)))
    span.identify = lambda: who


@wrappers.unmeasured
def _note_cubin(span: OpenSpan, cubin: bytes, kernels: Mapping[str, str] | None) -> None:
    from pytest_compiletime.record import cubins  # a run on a CPU can do without it

    cubins.note(span, cubin, kernels)


@wrappers.unmeasured
def _note_cached(span: OpenSpan, phases: tuple[str, ...]) -> None:
    from pytest_compiletime.model import notes  # a run with no disk cache can do without it

    span.notes.append(notes.Cached(phases))


def _observed(
    function: Function, where: str, before: Function | None, after: Function | None, elsewhere: Elsewhere | None
) -> Function:
    if elsewhere is not None:
        function = wrappers.with_helper_cpu(function, elsewhere)
    return wrappers.with_callbacks(function, where, before, after)


def _phase_and_pass(target: str, phase: str, name: str | None) -> tuple[str, str]:
    """Return where a hook's cost goes. A `phase` that is none of ours becomes a pass under `other`."""
    if phase in PHASES:
        return phase, identity.printable(name or target.partition(":")[2])
    return "other", identity.printable(name or phase)


def _check_step(phase: str) -> None:
    if phase not in STEPS:
        raise ValueError(f"a step's phase is one of {', '.join(STEPS)}, not {phase!r}")


def _check_elsewhere(elsewhere: str | None) -> None:
    if elsewhere is not None and elsewhere not in helper_cpu.METERS:
        raise ValueError(f'elsewhere is "threads" or "processes", not {elsewhere!r}')
