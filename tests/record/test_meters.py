"""The counter and the clocks. Each test has a process of its own, since what it switches on stays on."""

import os
import subprocess
import sys
import textwrap

import pytest
from installed import needs_counter

_SPANS = """
from pytest_compiletime.record import meters
from pytest_compiletime.record.recorder import recorder
from spans import allocate, compiling

heard = []
recorder.listen(heard.append)
"""


def run(*parts):
    """Run the parts of a script, which makes its own assertions."""
    script = f"import sys; sys.path.append({os.path.dirname(__file__)!r})\n" + "\n".join(map(textwrap.dedent, parts))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@needs_counter
def test_calls_are_counted_in_place_of_allocations():
    script = """
        import threading

        def nothing():
            pass

        def scan():
            for _ in [None] * 5000:
                nothing()
                len("")

        def compile_one():
            with compiling("kernel"):
                scan()
                meters.uncounted(scan)()
                list(map(str, range(50_000)))

        assert meters.count_calls_instead()
        compile_one()
        thread = threading.Thread(target=compile_one)
        thread.start()
        thread.join()
        sys.setprofile(sys.getprofile())
        compile_one()
        assert len(heard) == 3
        for span in heard:
            assert 10_000 <= span.allocations < 10_100, span.allocations
            assert "PROFILER" in span.interference.name

        sys.setprofile(None)
        compile_one()
        assert heard[-1].allocations is None
    """
    run(_SPANS, script)


def test_calls_cannot_be_counted_with_no_counter():
    no_counter = "sys.modules['pytest_compiletime.record._counter'] = None"
    run(no_counter, _SPANS, "assert not meters.count_calls_instead()")


@needs_counter
@pytest.mark.skipif(sys.platform == "win32", reason="it has no count of page faults")
def test_no_depth_of_the_stack_makes_calls_fault():
    script = """
        import resource

        def nothing():
            pass

        def faults_at(depth):
            if depth:
                return faults_at(depth - 1)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(1000):
                nothing()
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

        worst = max(map(faults_at, range(600)))
        assert worst < 100, worst
    """
    run(_SPANS, script)


@needs_counter
def test_threads_never_share_the_memory_of_their_frames():
    script = """
        from concurrent.futures import ThreadPoolExecutor

        def total(depth, step):
            return step + total(depth - 1, step) if depth else 0

        def work(step):
            return {total(900, step) for _ in range(200)}

        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(8))) == [{900 * step} for step in range(8)]
    """
    run(_SPANS, script)


def test_the_wall_clock_stands_in_for_a_coarse_cpu_clock():
    coarse = """
        import time
        fine = time.thread_time_ns
        time.thread_time_ns = lambda: fine() // 15_625_000 * 15_625_000
    """
    script = """
        for _ in range(20):
            with compiling("kernel"):
                allocate(100)
                recorder.add_helpers_cost(10**15, None)
        assert meters.clocks() == "wall"
        for span in heard:
            assert 0 < span.costs["other"].busy_seconds < 10**5
            assert span.costs["other"].blocked_seconds == 0
            assert span.pace > 1e-7
    """
    run(coarse, _SPANS, script)


@pytest.mark.skipif(sys.platform != "linux", reason="the scheduler's statistics are Linux's")
@pytest.mark.parametrize(("statistics", "clocks"), [("900 50 3\n", "scheduler"), ("0 0 0\n", "cpu"), (None, "cpu")])
def test_the_clocks_follow_the_schedulers_statistics(tmp_path, statistics, clocks):
    file = tmp_path / "schedstat"
    if statistics is not None:
        file.write_text(statistics)
    script = f"""
        import os
        meters.Real.open = lambda path, flags: os.open({str(file)!r}, flags)
        assert meters.clocks() == {clocks!r}
    """
    run(_SPANS, script)
