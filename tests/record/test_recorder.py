"""The span stack and its meters, with no compiler and no pytest plugin."""

import gc
import linecache
import subprocess
import sys
import textwrap
import threading
import types

import pytest
from installed import needs_counter
from spans import allocate, compiling, spent

from pytest_compiletime.model.spans import Interference
from pytest_compiletime.record import guards, meters, pace
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import Stack


def test_no_second_counts_twice(heard, advance):
    with compiling("outer"):
        advance(1)
        with recorder.phase("typing"):
            advance(2)
            with compiling("inner", "another"), recorder.phase("lowering"):
                advance(4)
            with recorder.phase("optimize", "inline", size=7):
                advance(8)
            advance(16)
    outer, inner = heard["outer"], heard["inner"]
    assert spent(outer) == {"other": 1, "typing": 18, "optimize": 8}
    assert outer.seconds == 31
    assert outer.self_seconds == 27
    assert outer.cpu_seconds == 27
    assert outer.input_size == 7
    assert inner.parent_id == outer.id
    assert inner.compiler == "another"
    assert spent(inner) == {"lowering": 4}
    assert recorder.current is None


def test_a_made_up_name_is_a_pass_under_other(heard, advance):
    with compiling("kernel"):
        for _ in range(2):
            with recorder.phase("meshing"):
                advance(1)
    assert ("other", "meshing", 2, 2) in [each[:4] for each in heard["kernel"].passes]


def test_a_build_is_no_parent(heard):
    with compiling("outer"), compiling("scene", None), compiling("inner"):
        pass
    assert heard["inner"].parent_id == heard["outer"].id


def test_an_error_marks_the_span_and_unwinds_the_stack(heard):
    with pytest.raises(KeyError), compiling("kernel"):
        recorder.enter("typing", "never left")
        raise KeyError
    assert heard["kernel"].failed
    assert recorder.current is None


def test_a_request_that_compiles_nothing_is_no_compilation(heard, advance):
    with compiling("caller"), recorder.phase("typing"), compiling("known") as request:
        request.tentative = True
        advance(1)
    assert list(heard) == ["caller"]
    assert spent(heard["caller"]) == {"typing": 1}


def test_repeats_are_recorded_but_not_counted(heard):
    with recorder.repeating(), compiling("again"):
        pass
    with compiling("once"):
        pass
    assert not heard["again"].counted
    assert heard["once"].counted


def test_nothing_is_recorded_with_no_listener(monkeypatch):
    monkeypatch.setattr(recorder, "listeners", ())
    with compiling("kernel"), recorder.phase("typing"):
        assert recorder.current is None


@needs_counter
def test_allocations_are_self_cost(heard):
    with compiling("outer"), recorder.phase("typing"):
        allocate(10_000)
        meters.uncounted(allocate)(50_000)
        with compiling("inner"):
            allocate(30_000)
    assert heard["outer"].allocations == pytest.approx(10_000, rel=0.02)
    assert heard["inner"].allocations == pytest.approx(30_000, rel=0.02)


@needs_counter
def test_an_error_does_not_leave_the_count_held(heard):
    with pytest.raises(ZeroDivisionError):
        meters.uncounted(divmod)(1, 0)
    before = meters.count()
    allocate(1000)
    assert meters.count() - before >= 1000


@needs_counter
def test_a_counter_that_tracemalloc_removed_reads_as_unmeasured():
    script = """
        import tracemalloc
        from pytest_compiletime.record.identity import Identity
        from pytest_compiletime.record.recorder import recorder
        from pytest_compiletime.record.stack import OpenSpan

        tracemalloc.start()
        recorder.listen(lambda span: print(span.allocations is None, span.interference.name))
        for _ in range(2):
            with recorder.span(OpenSpan("toy", lambda: Identity("kernel"))):
                pass
            tracemalloc.stop()
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)
    traced, displaced = output.splitlines()
    assert traced == "False TRACEMALLOC"
    assert displaced == "True COUNTER_DISPLACED"


def test_collection_is_not_the_phase_that_it_interrupts(heard, advance):
    class Garbage:
        def __del__(self):
            advance(4)
            allocate(50_000)

    with compiling("kernel"), recorder.phase("typing"):
        cycle = Garbage()
        cycle.itself = cycle
        del cycle
        advance(1)
        gc.collect()
    kernel = heard["kernel"]
    assert spent(kernel) == {"typing": 1, "gc": 4}
    assert kernel.costs["gc"].calls == 1
    assert (kernel.allocations or 0) < 5000


def test_a_lazy_import_is_startup(heard, advance, tmp_path, monkeypatch):
    (tmp_path / "lazy_part.py").write_text("import clock\nclock.advance(4)\ntable = [[] for _ in range(50_000)]")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "clock", types.SimpleNamespace(advance=advance))
    with compiling("kernel"), recorder.phase("typing"):
        __import__("lazy_part")
        advance(1)
    del sys.modules["lazy_part"]
    assert spent(heard["kernel"]) == {"typing": 1, "startup": 4}
    assert (heard["kernel"].allocations or 0) < 5000


def test_the_standard_library_is_guarded_only_inside_a_span(heard):
    names = (*guards.CACHE_FILLS, guards.IMPORT, *guards.IMPORT_FILES)
    before = [targets.find(name) for name in names]  # fails if Python has moved one
    with compiling("kernel"):
        assert targets.find(guards.IMPORT) is not before[len(guards.CACHE_FILLS)]
    assert [targets.find(name) for name in names] == before


def test_a_patch_of_the_users_own_is_left_alone(heard, monkeypatch):
    monkeypatch.setattr(linecache, "updatecache", print)
    with compiling("kernel"):
        assert linecache.updatecache is print
    assert linecache.updatecache is print


def test_threads_keep_their_own_stacks_and_counts(heard):
    both_open = threading.Barrier(2, timeout=60)

    def work(name, number):
        with compiling(name):
            both_open.wait()
            allocate(number)
            both_open.wait()

    threads = [threading.Thread(target=work, args=args, name=args[0]) for args in (("a", 20_000), ("b", 80_000))]
    with compiling("main"):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert [(heard[name].thread, heard[name].parent_id) for name in "ab"] == [("a", None), ("b", None)]
    if meters.HAVE_COUNTER:
        assert [heard[name].allocations for name in "ab"] == pytest.approx([20_000, 80_000], rel=0.05)
        assert heard["main"].allocations < 5000


def test_a_tracer_is_noted(heard):
    before = sys.gettrace()
    sys.settrace(lambda *args: None)
    try:
        with compiling("kernel"):
            pass
    finally:
        sys.settrace(before)
    assert Interference.TRACER in heard["kernel"].interference


@pytest.mark.skipif(not hasattr(sys, "monitoring"), reason="sys.monitoring came with Python 3.12")
@pytest.mark.parametrize(("tool", "kind"), [(1, "TRACER"), (2, "PROFILER"), (3, "TRACER")])
def test_a_tool_of_sys_monitoring_is_noticed(tool, kind):
    script = f"""
        import sys
        from pytest_compiletime.record import meters

        sys.monitoring.use_tool_id({tool}, "tool")
        print(meters.interference().name)
    """
    assert kind in subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)


@needs_counter
@pytest.mark.parametrize("seconds_a_pass", [0, 1])
def test_the_pace_is_read_by_work_at_any_speed(heard, advance, monkeypatch, seconds_a_pass):
    monkeypatch.setattr(pace, "measure", lambda: 10**9)
    monkeypatch.setattr(recorder._thread, "stack", Stack())
    with compiling("kernel"):
        for _ in range(40):
            with recorder.phase("typing"):
                allocate(pace.ALLOCATIONS_APART // 4)
                advance(seconds_a_pass)
    assert heard["kernel"].readings == 11


def test_the_pace_is_read_by_time_where_nothing_is_allocated(heard, advance, monkeypatch):
    monkeypatch.setattr(pace, "measure", lambda: 10**9)
    monkeypatch.setattr(recorder._thread, "stack", Stack())
    with compiling("kernel"):
        for _ in range(40):
            with recorder.phase("codegen"):
                advance(pace.LOOPS_APART // 4 + 1)
    assert heard["kernel"].readings == 11


def test_a_startup_pass_inside_itself_counts_both_calls_and_each_second_once(heard, advance):
    with compiling("kernel"), recorder.phase("startup", "load"):
        with recorder.phase("startup", "load"):
            advance(1)
        advance(2)
    assert ("startup", "load", 2, 3) in [each[:4] for each in heard["kernel"].passes]
