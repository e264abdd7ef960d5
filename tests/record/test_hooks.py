"""What an adapter can do with `Hooks`, on a toy compiler."""

import inspect
import logging
import os
import re
import sys
import types
from pathlib import Path

import pytest
from installed import needs_counter
from spans import allocate, compiling, opened, spent

from pytest_compiletime.api import Hooks, Kernel
from pytest_compiletime.model import notes
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.record import cold_cache
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan


@pytest.fixture
def library(monkeypatch):
    """A compiler of one function, which its package also exports."""
    package, module = types.ModuleType("toy"), types.ModuleType("toy.core")
    exec("def build(x): return 1 / x", vars(module))
    package.build = module.build
    monkeypatch.setitem(sys.modules, "toy", package)
    monkeypatch.setitem(sys.modules, "toy.core", module)
    return package


def test_a_hook_passes_results_and_errors_through(heard, library):
    CompilerHooks("toy").span("toy.core:build", lambda x: opened(f"by {x}"))
    assert library.build(2) == 0.5
    with pytest.raises(ZeroDivisionError):
        library.build(0)
    assert {name: span.failed for name, span in heard.items()} == {"by 2": False, "by 0": True}
    assert recorder.problems == []


@pytest.mark.parametrize("where", ["before", "after", "naming"])
def test_our_failure_is_reported_once_and_never_raised(heard, library, where):
    def fail(*args):
        raise RuntimeError("ours")

    toy = CompilerHooks("toy")
    if where == "naming":
        toy.span("toy.core:build", lambda x: OpenSpan("toy", fail))
    else:
        toy.observe("toy.core:build", **{where: fail})
    assert library.build(1) == 1
    assert library.build(2) == 0.5
    (problem,) = recorder.problems
    assert "RuntimeError: ours" in problem
    assert recorder.current is None


def test_a_span_that_cannot_be_named_does_not_take_its_caller_along(heard, library):
    CompilerHooks("toy").span("toy.core:build", lambda x: OpenSpan("toy", lambda: 1 / 0))
    with compiling("caller"):
        library.build(1)
    assert list(heard) == ["caller"]


def test_a_missing_hook_is_reported(heard, library):
    toy = CompilerHooks("toy")
    for target in ("toy.core:moved", "toy.gone:build", "toy.core:build"):
        toy.phase(target, "typing", "pass")
    assert toy.missing == ["toy.core:moved", "toy.gone:build"]
    assert toy.installed == ["toy.core:build"]
    assert "this version of toy has no toy.core:moved" in recorder.problems[0]


def test_a_block_ends_what_its_callback_began_and_hides_that_callbacks_failure(heard):
    toy = CompilerHooks("toy")
    with pytest.raises(ZeroDivisionError), toy.observed_block(lambda: toy.begin_compilation(Kernel("kernel"))):
        assert toy.compiling
        raise ZeroDivisionError
    assert heard["kernel"].failed
    with toy.observed_block(lambda: 1 / 0):
        assert not toy.compiling
    assert "ZeroDivisionError" in recorder.problems[0]


def test_a_missing_optional_hook_does_not_mark_the_run(heard, library):
    toy = CompilerHooks("toy")
    with toy.optional():
        toy.phase("toy.core:moved", "typing")
    assert (recorder.problems, toy.missing, toy.missing_details) == ([], [], ["toy.core:moved"])
    toy.phase("toy.core:gone", "typing")
    assert toy.missing == ["toy.core:gone"]


@pytest.mark.parametrize("missing_first", [True, False])
def test_behind_an_entrance_a_missing_hook_is_reported_only_if_something_compiles(heard, library, missing_first):
    toy = CompilerHooks("toy")
    toy.entrance = "toy.core:build"
    toy.compilation("toy.core:build", lambda x: Kernel("kernel"))
    if missing_first:
        toy.phase("toy.core:moved", "typing")
    assert recorder.problems == []
    library.build(1)
    library.build(2)
    if not missing_first:
        toy.phase("toy.core:moved", "typing")
    [problem] = recorder.problems
    assert "has no toy.core:moved" in problem


def test_a_missing_entrance_is_reported_at_once(heard, library):
    toy = CompilerHooks("toy")
    toy.entrance = "toy.core:moved"
    toy.compilation("toy.core:moved", lambda x: Kernel("kernel"))
    assert "has no toy.core:moved" in recorder.problems[0]


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", [name for name in vars(Hooks) if not name.startswith("_")])
def test_each_public_hook_is_implemented_as_declared_and_is_documented(name):
    declared, implemented = vars(Hooks)[name], vars(CompilerHooks)[name]
    if isinstance(declared, property):
        assert isinstance(implemented, property)
    else:
        assert parameters(implemented)[: len(parameters(declared))] == parameters(declared)
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "adapters.md").read_text(encoding="utf-8")
    assert re.search(rf"^\| `{name}[`(]", manual, re.MULTILINE)


def test_callbacks_begin_a_compilation_and_its_passes(heard, library, advance):
    toy = CompilerHooks("toy")
    seen = []

    def note_state(result):
        seen.append((toy.compiling, toy.ran("link"), toy.ran("typing")))

    link = toy.observed(lambda: advance(2), lambda: toy.begin_pass("link", "ld", 5), lambda result: toy.add_size(4))
    compile_kernel = toy.observed(link, lambda: toy.begin_compilation(Kernel("kernel", "(int)")), note_state)
    compile_kernel()
    note_state(None)

    span = heard["kernel"]
    assert span.signature == "(int)"
    assert spent(span) == {"link": 2}
    assert span.costs["link"].input_size == 9
    assert seen == [(True, True, False), (False, False, False)]


def test_a_pass_can_take_its_size_from_its_result(heard, library):
    toy = CompilerHooks("toy")
    toy.phase("toy.core:build", "codegen", after=lambda result, x: toy.add_size(round(result)))
    with compiling("kernel"):
        library.build(0.125)
    assert heard["kernel"].input_size == 8


@needs_counter
@pytest.mark.parametrize(("hook", "gated_seconds"), [("first_use", 0), ("cache_fill", 3), ("unmeasured", 0)])
def test_what_only_a_first_user_or_a_callback_pays_is_not_work(heard, library, advance, hook, gated_seconds):
    def fill_table():
        allocate(50_000)
        advance(3)

    library.fill_table = fill_table
    toy = CompilerHooks("toy")
    if hook == "first_use":
        toy.first_use("toy:fill_table", "fill the table")
    elif hook == "cache_fill":
        toy.cache_fill("toy:fill_table")
    else:
        toy.replace("toy:fill_table", toy.unmeasured)
    with compiling("kernel"), recorder.phase("typing"):
        library.fill_table()

    span = heard["kernel"]
    assert span.seconds == 3
    assert span.allocations < 5000
    assert sum(cost.busy_seconds for cost in span.costs.values()) == gated_seconds


def test_debug_logging_of_a_watched_logger_marks_the_compilation(heard, monkeypatch, caplog):
    monkeypatch.setattr(recorder, "watched_loggers", [])
    CompilerHooks("toy").watch_logger("toy.passes")
    with compiling("quiet"):
        pass
    with caplog.at_level(logging.DEBUG, "toy.passes"), compiling("logging"):
        pass
    assert Interference.DEBUG_LOGGING not in heard["quiet"].interference
    assert Interference.DEBUG_LOGGING in heard["logging"].interference


def test_a_failure_on_import_is_reported_and_never_raised(heard, library):
    CompilerHooks("toy").when_imported("toy.core", lambda: 1 / 0)
    [problem] = recorder.problems
    assert "the toy adapter: ZeroDivisionError" in problem


def test_each_folder_that_a_user_chose_gets_its_own_cold_one(monkeypatch):
    monkeypatch.delenv(cold_cache.COLD, raising=False)
    toy = CompilerHooks("toy")
    monkeypatch.setattr(cold_cache, "variables", {})
    assert toy.cold_folder("TOY_CACHE") is None
    monkeypatch.setattr(cold_cache, "variables", {"TOY_CACHE": "cold"})
    assert toy.cold_folder("TOY_CACHE") == "cold"
    folders = {toy.cold_folder("TOY_CACHE", chosen) for chosen in ("one", "other", "one")}
    assert [os.path.dirname(folder) for folder in folders] == ["cold", "cold"]


@pytest.mark.parametrize("auditing", [False, True])
def test_a_miss_is_explained_only_in_an_audit(heard, monkeypatch, auditing):
    if auditing:
        monkeypatch.setenv(cold_cache.AUDIT, "shared")
    toy = CompilerHooks("toy")
    with compiling("kernel"):
        toy.explain_miss("its key holds an address")
    assert toy.auditing == auditing
    assert notes.from_text(heard["kernel"].notes) == [notes.Missed("its key holds an address")] * auditing


def test_nested_compilations_overflow_the_stack_at_about_the_same_depth_as_unrecorded(heard, library):
    source = "def build(depth): return infer(depth)\ndef infer(depth): return depth and build(depth - 1)"
    exec(source, vars(library))
    limit = sys.getrecursionlimit()
    deepest = (limit - len(inspect.stack(0))) // 2 - 20
    library.build(deepest)

    toy = CompilerHooks("toy")
    toy.compilation("toy:build", lambda depth: Kernel(f"f{depth}"))
    toy.phase("toy:infer", "typing")
    library.build(deepest)
    assert len(heard) == deepest + 1
    assert recorder.problems == []
    with pytest.raises(RecursionError):
        library.build(deepest + 50)
    assert sys.getrecursionlimit() == limit
