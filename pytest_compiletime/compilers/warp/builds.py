"""Records each build or load of a Warp module.

A build that is one unit is recorded as that unit. Any other is split into those of its units that the tests need and
that have no record yet, so that the gate sees the same units in any order of the tests.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_compiletime.api import Hooks, Part
from pytest_compiletime.compilers.warp import modules, units
from pytest_compiletime.compilers.warp.generated import GeneratedCode
from pytest_compiletime.compilers.warp.modules import Variant
from pytest_compiletime.compilers.warp.units import Unit


@dataclass
class _History:
    """What this process has built of one module, for one variant and one set of options."""

    variant: Variant
    has_device: bool
    module_hashes: set[bytes] = field(default_factory=set)
    recorded: set[bytes] = field(default_factory=set)  # the keys of units
    # For each kernel that was built along with another, the function that records it at its first launch.
    waiting: dict[bytes, Callable[[], None]] = field(default_factory=dict)


@dataclass
class Build:
    """A build or a load in progress."""

    module: Any
    variant: Variant
    history: _History
    units: list[Unit]
    is_one_unit: bool
    began_in: str  # the target whose call has begun it, and will end it
    code: GeneratedCode = field(default_factory=GeneratedCode)
    cubin: bytes = b""  # by default Warp builds PTX, and leaves the rest to the driver


class Builds:
    """Follows the builds of all threads."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._thread = threading.local()
        self._histories: weakref.WeakKeyDictionary[Any, dict[object, _History]] = weakref.WeakKeyDictionary()

    @property
    def current(self) -> Build | None:
        """This thread's build in progress."""
        build: Build | None = getattr(self._thread, "build", None)
        if not self._hooks.compiling:  # one that has failed is still here
            return None
        return build

    def begin(self, module: Any, variant: Variant, began_in: str, has_device: bool) -> None:
        """Begin the record of a module that has been hashed."""
        history = self._history(module, variant, has_device)
        module_hash = modules.hash_of(module, variant.block_dim)
        if module_hash in history.module_hashes:  # nothing has joined the module, so this is a real repeat
            history.recorded.clear()
        history.module_hashes.add(module_hash)

        found = units.units_of(module, variant)
        is_one_unit = len(found) == 1 and found[0].key not in history.recorded
        self._thread.build = Build(module, variant, history, found, is_one_unit, began_in)
        if is_one_unit:
            self._hooks.begin_compilation(found[0].described)
        else:
            self._hooks.begin_compilation(units.describe_whole(module, variant))
        self._hooks.begin_pass("cache", "load and save")
        if variant.arch is None:
            self._hooks.set_target(self._hooks.host_cpu())
        else:
            self._hooks.set_target(f"sm_{variant.arch}")

    def end(self, target: str) -> None:
        """Finish the record of the build in progress, if a call of this target has begun it."""
        build = self.current
        if build is None or build.began_in != target:
            return
        self._thread.build = None  # Warp drops a kernel from its module once nothing refers to it
        if build.is_one_unit:
            [unit] = build.units
            build.history.recorded.add(unit.key)
            self._note_source(build, unit)
        else:
            self._split(build)

    def forget_failed(self) -> None:
        """Let go of this thread's build, which has raised. A broken kernel must be able to leave its module."""
        if not self._hooks.compiling:
            self._thread.build = None

    def note_binary(self, path: str) -> None:
        """Keep the file that the build in progress has made or is loading, if it is a cubin."""
        build = self.current
        if build is not None and str(path).endswith(".cubin") and Path(path).is_file():
            build.cubin = Path(path).read_bytes()

    def note_launch(self, loaded: Any, kernel: Any) -> None:
        """Record a kernel at its first launch, if it was built along with another. Every launch calls this."""
        for history in list(self._histories.get(kernel.module, {}).values()):
            if not history.waiting:
                continue
            variant = history.variant
            is_launched = variant.arch == loaded.compile_arch and variant.block_dim == loaded.block_dim
            # What a launch has had built with no device is the CUDA code of --compile-timing-arch.
            if is_launched or not history.has_device:
                key = modules.kernel_hash(kernel, variant.block_dim)
                record = history.waiting.pop(key, None)
                if record is not None and key not in history.recorded:
                    history.recorded.add(key)
                    record()

    def _history(self, module: Any, variant: Variant, has_device: bool) -> _History:
        options = repr(sorted(modules.options_of(module, variant.block_dim).items()))
        of_module = self._histories.setdefault(module, {})
        return of_module.setdefault((variant, options), _History(variant, has_device))

    def _split(self, build: Build) -> None:
        history = build.history
        launched = modules.kernel_being_launched(build.module)
        needed = []
        others = {}
        for unit in build.units:
            if unit.key in history.recorded:
                continue
            if self._is_needed(unit, launched, build.variant):
                history.recorded.add(unit.key)
                note_source = functools.partial(self._note_source, build, unit)
                needed.append(Part(unit.described, build.code.size_of(unit.kernels), inside=note_source))
            else:
                others[unit.key] = self._part_for_later(build, unit)

        add_later = self._hooks.split_compilation(needed)
        for key, part in others.items():
            history.waiting.setdefault(key, functools.partial(add_later, part))

    def _is_needed(self, unit: Unit, launched: Any, variant: Variant) -> bool:
        """Say whether a unit is recorded now. A line profile is never gated, and needs each unit's share of time."""
        if not unit.is_late or launched is None or self._hooks.profiling_lines:
            return True
        return unit.key == modules.kernel_hash(launched, variant.block_dim)

    def _part_for_later(self, build: Build, unit: Unit) -> Part:
        """Return a part that refers to Python functions only, and so keeps none of Warp's kernels in its module."""
        return Part(unit.described, build.code.size_of(unit.kernels), inside=self._describer(build, unit))

    def _describer(self, build: Build, unit: Unit) -> Callable[[], None]:
        """Return a function that gives the open compilation a unit's functions, options and resources."""
        functions, options, cubin = build.code.functions_of(unit.kernels), unit.options, build.cubin
        symbols = self._hooks.unmeasured(modules.symbols_of)(unit.kernels, build.variant.block_dim) if cubin else {}

        def describe() -> None:
            self._hooks.set_functions(functions)
            for name, value in options.items():
                self._hooks.add_option(name, value)
            if cubin:
                self._hooks.set_resources(cubin, symbols)

        return describe

    def _note_source(self, build: Build, unit: Unit) -> None:
        self._describer(build, unit)()
        if self._hooks.profiling_lines:
            self._hooks.unmeasured(build.code.weigh_lines)(self._hooks, unit.kernels)
