"""The pytest plugin: its options and its fixtures.

pytest loads this in every run, so it imports nothing more until the plugin is switched on. `wiring.py` then starts a
`Worker` in each process that runs tests, and a `Controller` in the main one.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pathlib import Path

    from pytest_compiletime.kernels import KernelCompiler
    from pytest_compiletime.plugin.benchmark import CompileBenchmark
    from pytest_compiletime.plugin.timer import CompileTimer

# Each option's name after --compile-timing-, its placeholder and its help. The defaults are in `settings`, since one
# here would hide the ini key's value.
OPTIONS = (
    ("db", "PATH", "the database (default: .compiletime/timings.db in the rootdir)"),
    ("save", "REF", "keep this run as a baseline: a name, or a *.json file to commit"),
    ("baseline", "REF", "compare and gate: a name, a *.json file, run:7, git:BRANCH or none"),
    ("threshold", "PERCENT", "relative limit (default: 10%)"),
    ("min-delta", "TIME", "a regression must exceed this as well (default: 20ms)"),
    ("net-threshold", "PERCENT", "tolerate regressions until the whole suite, gains included, has grown by this much"),
    ("ignore", "PATTERN", "tolerate the kernels and builds whose names match this glob; repeatable"),
    ("basis", "LIST", "the evidence that may fail a run: any of count, work, time (default: all three)"),
    ("fail-on", "LIST", "regressed,inconclusive (the default), no-baseline, new-test, stale, spill; or never"),
    ("confirm", "TIME", "most time to spend re-measuring suspects; 0 switches it off (default: as they need)"),
    ("explain", "TIME", "most time to spend finding the lines behind a failure; 0 switches it off (default: 2min)"),
    ("cache", "cold|keep", "cold gives every compiler a new, empty disk cache (default: cold)"),
    ("precompiled", "DIR", "load kernels from this folder, and add those that had to be compiled; nothing is gated"),
    ("precompiled-size", "SIZE", "the most that this folder may hold (default: 2GB)"),
    ("arch", "sm_90", "compile CUDA kernels for this architecture, in a dry run or with no GPU"),
    ("report", "PATH", "write a report, in the format that the ending names; repeatable"),
    ("wrap", "KIND=pkg.mod:Class.fn", "time any function as a phase, a pass, a build or a compile; repeatable"),
)
REPEATABLE = ("ignore", "report", "wrap")
_DRY_RUN_HELP = "stand in for a GPU: launches compile and do not run, and their tests are reported as compiled-only"


def ini_key(name: str) -> str:
    """Return the ini key of an option, which is also its attribute among the parsed flags."""
    return f"compile_timing_{name.replace('-', '_')}"


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the flags and their ini keys."""
    group = parser.getgroup("compile-timing", "compile time")
    group.addoption("--compile-timing", action="store_true", help="record, store and summarise compile time")
    group.addoption("--no-compile-timing", action="store_true", help="switch it off, whatever else is set")
    parser.addini("compile_timing", "record, store and summarise compile time", type="bool", default=False)
    group.addoption("--compile-timing-dry-run", action="store_true", help=_DRY_RUN_HELP)
    group.addoption("--no-compile-timing-dry-run", action="store_true", help="switch a dry run off, whatever is set")
    parser.addini("compile_timing_dry_run", _DRY_RUN_HELP, type="bool", default=False)
    for name, placeholder, text in OPTIONS:
        action = "append" if name in REPEATABLE else "store"
        group.addoption(f"--compile-timing-{name}", action=action, metavar=placeholder, help=text.replace("%", "%%"))
        kind: Any = "linelist" if name in REPEATABLE else "string"
        parser.addini(ini_key(name), text, type=kind, default=None)


def _switched_on(config: pytest.Config, flags: Any) -> bool:
    if flags.no_compile_timing or flags.help or flags.version:
        return False
    if flags.compile_timing or flags.compile_timing_dry_run or flags.no_compile_timing_dry_run:
        return True
    if any(getattr(flags, ini_key(name)) is not None for name, _, _ in OPTIONS):
        return True
    try:
        return bool(config.getini("compile_timing"))
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"compile_timing: {error}; write true or false") from None


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    """Start recording before the conftests load. One may compile, or import a compiler and so fix its cache."""
    if _switched_on(early_config, early_config.known_args_namespace):
        from pytest_compiletime.plugin import loading

        loading.stop_rewriting(early_config)
        from pytest_compiletime.record.collector import collector_paused

        with collector_paused():
            from pytest_compiletime.plugin import wiring

        wiring.start_recording(early_config, early_config.known_args_namespace)
    return (yield)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Skip a checkout of this plugin inside a project, unless the command line names it. Its tests are ours."""
    # Unlike Path's methods, these do not raise for a folder that may not be opened.
    if os.path.isfile(collection_path / "pytest_compiletime.pth") and os.path.isfile(collection_path / "setup.py"):
        return True
    return None  # False would overrule pytest's own reasons to ignore a path


class _NoBenchmark:
    """Takes the place of `compile_benchmark` where pytest-benchmark is missing, to say what to install."""

    @pytest.fixture
    def compile_benchmark(self) -> None:
        """Cold compiles as benchmark rounds. Needs pytest-benchmark."""
        pytest.fail("compile_benchmark needs pytest-benchmark; install the extra `benchmark`", pytrace=False)


def pytest_configure(config: pytest.Config) -> None:
    """Register the marker, and the plugin's hooks if it is switched on."""
    config.addinivalue_line(
        "markers",
        "compile_timing(threshold=None, max_seconds=None, max_compilations=None, ignore=False): "
        "this test's own limit and budgets for compile time",
    )
    if not hasattr(config.option, "benchmark_min_rounds"):
        config.pluginmanager.register(_NoBenchmark())
    if _switched_on(config, config.option):
        from pytest_compiletime.plugin import wiring

        wiring.register(config)


@pytest.fixture
def compile_timer(request: pytest.FixtureRequest) -> Iterator[CompileTimer]:
    """Marks builds and phases, and lists this test's compilations."""
    from pytest_compiletime.plugin.timer import CompileTimer

    with CompileTimer(request.node.nodeid) as timer:
        yield timer


@pytest.fixture(scope="session")
def kernel_compiler(pytestconfig: pytest.Config) -> KernelCompiler:
    """The bundled GPU kernel compiler, set up from the options."""
    from pytest_compiletime.kernels import KernelCompiler
    from pytest_compiletime.plugin import wiring

    return KernelCompiler(cache_dir=wiring.kernel_cache(pytestconfig), arch=wiring.arch(pytestconfig))


@pytest.fixture
def compile_benchmark(request: pytest.FixtureRequest, compile_timer: CompileTimer, benchmark: Any) -> CompileBenchmark:
    """Cold compiles as pytest-benchmark rounds, with the phases in `extra_info`."""
    from pytest_compiletime.kernels import KernelCompiler
    from pytest_compiletime.plugin import wiring
    from pytest_compiletime.plugin.benchmark import CompileBenchmark

    marker = request.node.get_closest_marker("benchmark")
    rounds = (marker and marker.kwargs.get("min_rounds")) or request.config.getoption("benchmark_min_rounds")
    compiler = KernelCompiler(arch=wiring.arch(request.config), cache=False)
    return CompileBenchmark(benchmark, compiler, compile_timer, rounds)
