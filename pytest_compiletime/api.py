"""The public interface for adapters, by which another package teaches pytest-compiletime its compiler.

A package offers an `Adapter` through the entry point group `pytest_compiletime.adapters`.
docs/reference/adapters.md has an example.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field
from types import CodeType
from typing import Any, Literal, Protocol

__all__ = ["Adapter", "DeviceHooks", "Hooks", "Kernel", "Part"]

Elsewhere = Literal["threads", "processes"]
EventKind = Literal["graph-break", "recompile", "fallback"]
Function = Callable[..., Any]


@dataclass(frozen=True)
class Kernel:
    """What is being compiled. Its name and signature must be the same in every process, checkout and machine."""

    function: Callable[..., Any] | str  # a Python function, which gives the name, file and line; or just a name
    signature: str = ""
    _: KW_ONLY
    source: str = ""  # text that changes when the kernel does, where there is no function to tell
    variant: str = ""  # what else tells two builds apart but may differ between machines, such as the target
    internal: bool = False  # the compiler's own helper, which is charged to the kernel that pulled it in
    name: str = ""  # in place of the function's, for a unit that holds several functions and begins with this one
    formerly: Kernel | None = None  # how an earlier version of the adapter described it, so that its baselines match


@dataclass(frozen=True, eq=False, repr=False)  # every recorded run would pay for making those methods
class Part:
    """One of several kernels that a compiler has built together. `Hooks.split_compilation` takes these."""

    kernel: Kernel
    size: int  # the size that its passes would have had if it had been built alone
    _: KW_ONLY
    inside: Callable[[], None] | None = None  # called while its record is open, as for `weigh_line`


class Hooks(Protocol):
    """What an adapter's `install` function is given, to hook its compiler with.

    A target is written `pkg.mod:Class.fn`. Each callback gets the arguments of the call. If a target is missing or a
    callback raises, the run is marked and the user's tests go on.
    """

    # Hooks that say what each call of a function is

    def compilation(
        self,
        target: str,
        describe: Callable[..., Kernel | None],
        phase: str | None = None,
        *,
        size: Callable[..., int] | None = None,
        elsewhere: Elsewhere | None = None,
    ) -> None:
        """Record each call as one compilation, unless `describe` returns None.

        Time that no inner hook claims goes to `phase`.
        """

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
        """Record each call as one step of a compilation, for a compiler that has no one call around the whole.

        `phase` is frontend, typing, lowering, optimize, codegen, link or validate. No two steps of a kernel may share
        one. `last` marks the step that ends the compilation.
        """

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
        """Record each call as a pass of the open compilation.

        With `size`, that is the pass's work in place of its allocations. `after(result, *args)` runs inside the pass.
        """

    def cache(self, target: str, state: Callable[..., str | None]) -> None:
        """Set the compilation's cache state to `state(result, *args)`: miss, memory, disk or off. None keeps it."""

    def first_use(self, target: str, name: str) -> None:
        """Record each call as a pass that is not gated, because only the first of many kernels pays for it."""

    def cache_fill(self, target: str) -> None:
        """Leave each call's allocations out of the work. This is `first_use` for a function too hot for a pass."""

    def device_setup(self, target: str) -> None:
        """Record each call as `startup` that is never gated: it starts a GPU's driver, or loads code onto the GPU."""

    def setup(self, target: str, *, once: bool = False) -> None:
        """Record each call, or with `once` the first, as `startup` that is never gated, with its subprocesses.

        Use it for what a process does once, and what a cache outside our reach may spare it.
        """

    def cache_clear(self, target: str) -> None:
        """Note that each call empties the compiler's caches, so that recompiling then follows the tests' order."""

    def count_native(self, library: str, *phases: str) -> None:
        """Make the allocations of a native library the work of these phases, wherever they can be counted.

        `library` is the name of its file up to a dot, such as `libmylang`. It must be loaded when a pass begins.
        Other threads are counted only in a pass whose work is done `elsewhere="threads"`.
        """

    def count_roughly(self, *libraries: str) -> None:
        """Make allocations the work of every phase, for a compiler whose caches or threads make them vary a little.

        Those of the native `libraries` count too. Sizes then only explain a change, and serve where nothing is counted.
        """

    # Hooks that run the adapter's own code

    def observe(
        self,
        target: str,
        before: Function | None = None,
        after: Function | None = None,
        *,
        elsewhere: Elsewhere | None = None,
        lock: AbstractContextManager[Any] | None = None,
    ) -> None:
        """Call `before(*args)` and `after(result, *args)` around each call, while a run is being recorded.

        A compilation or pass that `before` begins lasts until the call ends. `lock` is the compiler's own re-entrant
        lock. It is taken before the clock starts, so that threads do not count their waits for each other.
        """

    def observed(
        self,
        function: Function,
        before: Function | None = None,
        after: Function | None = None,
        *,
        elsewhere: Elsewhere | None = None,
    ) -> Function:
        """Return a function wrapped as by `observe`, for one that has no name that a target could give."""

    def observed_block(self, before: Callable[[], None]) -> AbstractContextManager[None]:
        """Return a `with` block that calls `before()`. A compilation or pass that this begins lasts until its end."""

    def replace(self, target: str, wrap: Callable[[Function], Function]) -> None:
        """Put `wrap(original)` in place of a function, as a cold cache may need. Its errors do reach the user."""

    def optional(self) -> AbstractContextManager[None]:
        """Return a block for the hooks that only add detail. If one's target is missing, the run is not marked."""

    def when_imported(self, module: str, callback: Callable[[], None]) -> None:
        """Call `callback` once the user's code has imported a module, or now if it has already."""

    def watch_logger(self, name: str) -> None:
        """Mark compilations during which this logger is at DEBUG level, since logging adds to their work."""

    # For use in callbacks

    @property
    def compiling(self) -> bool:
        """Whether the innermost open compilation or build is one of this compiler's."""

    def ran(self, *phases: str) -> bool:
        """Say whether this compiler's open compilation has been through any of these phases."""

    def begin_compilation(self, kernel: Kernel, *, step: str | None = None, last: bool = False) -> None:
        """Begin a compilation, or with `step` the step of that phase, from a `before` callback."""

    def begin_pass(self, phase: str | None, name: str, size: int | None = None) -> None:
        """Begin a pass of the open compilation, from a `before` callback. With no phase, the current one goes on."""

    def add_size(self, size: int) -> None:
        """Add to the work of the open pass, where that is known only from the call's result."""

    def add_work(self, allocations: int) -> None:
        """After `count_roughly`, add what cannot be counted to the open phase, as so many allocations' worth."""

    def set_target(self, target: str) -> None:
        """Say what the open compilation generates code for, such as `sm_90`. Native allocations hold for one target."""

    def set_resources(self, cubin: bytes, kernels: Mapping[str, str] | None = None) -> None:
        """Record what the open compilation's kernels use of a GPU, from their cubin. Other code, as PTX, is ignored.

        Where only some of the cubin's kernels are this compilation's, `kernels` has the user's name for each symbol.
        """

    def add_input(self, name: str, value: int | str | CodeType) -> None:
        """Note something that the open compilation depends on, such as an inlined function. A failure names changes."""

    def add_option(self, name: str, value: object) -> None:
        """Note an option that the open compilation's decorator was given. A failure names changes, at their line.

        Pass only those that the user has set. A list of dicts stands for configurations, as an autotuner has.
        """

    def add_event(
        self, kind: EventKind, reason: str, *, file: str | None = None, line: int | None = None, cure: str = ""
    ) -> None:
        """Note an event of the open compilation, in the user's terms. A new graph break or fallback is a regression."""

    def add_tuning(
        self, function: Function, key: Sequence[str], value: str, seconds: float, *, cached: bool = False
    ) -> None:
        """Note one session of a function's autotuner, which has timed its configurations. Many more are a regression.

        `key` names the arguments that it tunes for, and `value` is a text that differs when their values do.
        `seconds` is what the session takes on a GPU, and must not be measured. With `cached`, a second process loads
        the result from a disk cache.
        """

    def unmeasured(self, function: Function) -> Function:
        """Return a function whose cost counts as recording and is never gated. Use it for a slow callback."""

    def uncounted(self, function: Function) -> Function:
        """Return a function whose allocations are no work, as `cache_fill` makes of a target."""

    def name_of(self, function: Function) -> str:
        """Return the name that a function would have as a kernel, for a signature that holds one."""

    def host_cpu(self) -> str:
        """Return this machine's CPU for `set_target`, where the compiler does not say what it has detected."""

    def hide_private(self, text: str) -> str:
        """Return a text with placeholders for the environment's values and the home folder. Do so before cutting it."""

    # Compilations that hold several functions

    def set_functions(self, functions: Sequence[Callable[..., Any]], *, as_source: bool = False) -> None:
        """Name the Python functions of the open compilation, so that a failure can tell which lines are new.

        With `as_source`, an edit to one is an edit to the kernel. Use it where only tracing shows which they are.
        """

    def split_compilation(self, parts: Sequence[Part]) -> Callable[[Part], None]:
        """Gate these parts of the open compilation in place of the whole, from the last `after` callback.

        Use it where the order of the tests decides which kernels are built together. The result records a further
        part, for a kernel that was built along with these and turns out to be needed.
        """

    # Cost by line. A line profile is a separate run that is never gated, so its callbacks may be slow.

    @property
    def profiling_lines(self) -> bool:
        """Whether this run is a line profile. In any other, the next three methods do nothing."""

    def begin_line(self, file: str | None, line: int | None, construct: str = "") -> None:
        """Charge the hooked call to a line of the user's source, from a `before` callback.

        `construct` names what is being compiled, in the user's terms. With no file, it is one that has no line.
        """

    def weigh_line(self, file: str | None, line: int | None, weight: int, construct: str = "") -> None:
        """Add to a line's weight, such as its instructions. Time that `begin_line` did not claim is shared by these."""

    def name_arguments(self, arguments: Mapping[str, str]) -> None:
        """Give the type or value of each argument of the open compilation, by name, to say what a recompile had new."""

    # Caches

    def cold_folder(self, variable: str, chosen: str | None = None) -> str | None:
        """Return the empty folder behind one of the adapter's `cache_variables`, or None if caches are being kept.

        This works even after a test has cleared the environment. If the user's code has `chosen` a folder itself,
        return one to use in its place, or None if that is a test's new temporary folder and so is cold already.
        """

    def set_cached(self, *phases: str) -> None:
        """Say that a second process can load these phases of the open compilation from a disk cache.

        With no phases, the function has a cache of its own, which holds all of it and all that it pulls in.
        """

    def set_not_cached(self, reason: str, *, file: str | None = None, line: int | None = None, cure: str = "") -> None:
        """Say why a disk cache that is on cannot serve the open compilation, in this process or any other.

        This is a regression where the baseline had `set_cached`. If chance decides, as by the clock, call neither.
        """

    @property
    def auditing(self) -> bool:
        """Whether this is one of the runs of `compiletime audit-cache`."""

    def explain_miss(self, reason: str) -> None:
        """Tell `compiletime audit-cache` why the open compilation missed its cache."""


class DeviceHooks(Hooks, Protocol):
    """What an adapter's `stand_in` and `dry_run` functions are given. Each target is hooked at once."""

    @property
    def arch(self) -> str:
        """The GPU that is stood in for, such as `sm_90`. Once the run is over it is empty, and a stand-in must rest."""

    def count_launch(self) -> None:
        """Note that a dry run has left out a launch, so that the test's results are made up from here on.

        It raises an error once the test has launched too often, which ends a loop that waits for a result.
        """


class PrecompileHooks(Hooks, Protocol):
    """What an adapter's `precompile` function is given, in a run that has a folder of precompiled kernels."""

    @property
    def loading(self) -> bool:
        """Whether kernels may be loaded. A gated run compiles them all, and only adds them to the folder."""

    @property
    def ahead(self) -> bool:
        """Whether `compiletime precompile` has started this run, which should then build all that a GPU's would."""

    def keeps(self, variable: str) -> bool:
        """Say whether one of the adapter's cache variables leads into the folder."""

    def pool(self, target: str, compile: Function, instead: Function) -> None:
        """Let calls of a target, such as a launch, leave their compiling to another process.

        `instead(*args)` returns a function that can stand for this call, or None if nothing can. If the call then
        reaches `hand_over`, that function gives its result, and `compile(original, *args)` runs in a fork.
        """

    def hand_over(self, key: str) -> None:
        """Leave a pooled call that has missed its cache under this key. Call it from a wrapper of `replace`."""


@dataclass(frozen=True, eq=False, repr=False)
class Adapter:
    """All that is known of one compiler. Every recorded run loads it, so making it must not import the compiler.

    Each function may be given as a target, `pkg.mod:function`, whose module is then imported only when it is needed.
    """

    compiler: str
    module: str  # `install` is called once the user's code has imported this
    install: Callable[[Hooks], None] | str
    _: KW_ONLY
    distributions: Sequence[str] = ()  # the packages whose versions a report should name; * matches anything
    entrance: str | None = None  # a target that all compiling calls; other missing ones matter only once it is called

    # The compiler's versions. Only as many numbers count as these have, so "3.9" stands for 3.9.1 too.
    oldest: str | None = None  # an older one is not recorded, and is refused once `entrance` is called
    tested: str | None = None  # with a newer one, `self_check` runs before a regression is reported
    # Compiles one tiny kernel with no GPU, and returns the phases in which it must be recorded with work.
    self_check: Callable[[], Sequence[str]] | str | None = None

    # The disk cache
    cache_variables: Sequence[str] = ()  # environment variables, each set to an empty folder for a cold cache
    cache_overrides: Sequence[str] = ()  # variables that would defeat those, each emptied for a cold cache
    cache_advice: str = ""  # how to switch the cache on, for `compiletime advise`
    cache_is_global: bool = False  # one switch serves all kernels, and spares only their `codegen`
    # Those of `cache_variables` whose entries are keyed by content, so that a folder of precompiled kernels holds them.
    kept_caches: Sequence[str] = ()
    precompile: Callable[[PrecompileHooks], None] | str | None = (
        None  # called after `install` in a run with such a folder
    )

    # Settings
    settings: Mapping[str, str] = field(default_factory=dict)  # variables that change the work: defaults
    flag_lists: Sequence[str] = ()  # those of the settings that hold a command line's flags
    read_config: Callable[[], Mapping[str, str]] | str | None = None  # returns the variables that a config file sets
    jit_switch: str | None = None  # the variable that switches the JIT off
    jit_switch_value: str | None = None  # the target at which the compiler keeps that value, which a suite can assign

    # With no GPU
    launches_on_gpu: bool = False  # its kernels need a GPU, so its users need a dry run where there is none
    stand_in: Callable[[DeviceHooks], None] | str | None = None  # lets it compile for --compile-timing-arch
    stand_in_module: str | None = None  # the module that `stand_in` waits for, if that is not `module`
    dry_run: Callable[[DeviceHooks], None] | str | None = None  # lets it launch in a dry run
    # By module, the functions that can reject a kernel outside any compilation. A dry run excuses none of their errors.
    compile_checks: Mapping[str, Sequence[str]] | None = None
    assertions: Sequence[str] = ()  # modules whose `assert...` functions a dry run mutes after a launch

    # What `compiletime init` looks for
    requirement: str | None = None  # a regular expression for the names that it is installed under
    cpu_use: str | None = None  # a regular expression for source that compiles for the CPU with it
    cuda_extra: str | None = None  # this plugin's extra that installs it, without the 12 or 13 at the end

    def __post_init__(self) -> None:
        if not _is_name(self.compiler) or not _is_name(self.module):
            raise TypeError("an Adapter's compiler and module are names, such as 'mylang'")
        if not _is_function(self.install):
            raise TypeError("an Adapter's install is a function that takes the hooks")
        for name in ("read_config", "stand_in", "dry_run", "self_check", "precompile"):
            function = getattr(self, name)
            if function is not None and not _is_function(function):
                raise TypeError(f"an Adapter's {name} is a function or 'pkg.mod:function', not {function!r}")
        for name in ("distributions", "cache_variables", "cache_overrides", "kept_caches", "flag_lists", "assertions"):
            names = getattr(self, name)
            if not _are_names(names):
                raise TypeError(f"an Adapter's {name} is a list of names, not {names!r}")
        for name in ("oldest", "tested"):
            version = getattr(self, name)
            if version is not None and not _is_version(version):
                raise TypeError(f"an Adapter's {name} is a version such as '1.2', not {version!r}")
            if version is not None and not self.distributions:
                raise TypeError(f"an Adapter's {name} needs the compiler's package among its distributions")
        if not _maps_names(self.settings, lambda default: isinstance(default, str)):
            raise TypeError(f"an Adapter's settings give each variable's default as text, not {self.settings!r}")
        if self.compile_checks is not None and not _maps_names(self.compile_checks, _are_names):
            raise TypeError(f"an Adapter's compile_checks list functions by module, not {self.compile_checks!r}")
        if self.jit_switch_value is not None and not _is_target(self.jit_switch_value):
            raise TypeError(f"an Adapter's jit_switch_value is written 'pkg.mod:name', not {self.jit_switch_value!r}")


def _is_name(value: object) -> bool:
    return isinstance(value, str) and value != ""


def _are_names(value: object) -> bool:
    return isinstance(value, list | tuple) and all(map(_is_name, value))


def _maps_names(value: object, is_right: Callable[[object], bool]) -> bool:
    return isinstance(value, Mapping) and all(map(_is_name, value)) and all(map(is_right, value.values()))


def _is_version(value: object) -> bool:
    return isinstance(value, str) and all(number.isdecimal() for number in value.split("."))


def _is_target(value: object) -> bool:
    return isinstance(value, str) and ":" in value


def _is_function(value: object) -> bool:
    return callable(value) or _is_target(value)
