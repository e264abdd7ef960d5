"""An in-house compiler, timed with --compile-timing-wrap and explained; and the audit of real caches."""

import pstats

COMPILER = """
    import inspect

    def annotate(node):
        return {annotation}

    def lower(nodes):
        return [annotate([str(node)] * 5) for node in range(nodes)]

    class Compiler:
        def compile(self, fn, dtype):
            return lower(60)

    def unused():
        pass
"""
TESTS = """
    def saxpy():
        pass

    def test_compile():
        from inhouse import Compiler, lower as alias
        Compiler().compile(saxpy, "float32")
        alias(1)
"""
WRAPS = "[pytest]\ncompile_timing_wrap =\n  compile=inhouse:Compiler.compile\n  lowering=inhouse:lower"


def test_a_wrapped_compiler_is_gated_and_its_stack_walk_is_explained(project):
    project.write(inhouse=COMPILER.format(annotation="node"), test_inhouse=TESTS)
    project.write_ini(WRAPS)
    project.git("init", "-q")
    project.git("add", "inhouse.py", "test_inhouse.py", "tox.ini")
    project.git("commit", "-qm", "first")
    report = project.run("--compile-timing-save=main").report
    [each] = report["compilations"]
    assert each["compiler"] == "inhouse"
    assert each["kernel"] == "test_inhouse.saxpy"
    assert each["signature"] == "(Compiler, float32)"
    assert "lowering" in each["phases"]
    assert [build["name"] for build in report["builds"]] == ["inhouse.lower"]

    project.write(inhouse=COMPILER.format(annotation="inspect.stack()"))
    result = project.run("--compile-timing-baseline=main", "--compile-timing-confirm=0", "--compile-timing-min-delta=0")
    first = result.report["findings"][0]
    assert result.ret == 1
    assert first["name"] == "test_inhouse.saxpy"
    assert first["phase"] == "lowering"
    assert "explain: compiletime explain test_inhouse.saxpy" in result.text

    done = project.compiletime("explain", "saxpy", "--base", "HEAD", "--output", "saxpy.prof")
    assert done.ret == 0, done.text
    assert "in 60 calls of inspect.stack, for inhouse.annotate" in done.text
    assert "in calls" in done.text
    assert max(map(len, done.stdout.splitlines())) <= 80
    profiled = {name for _, _, name in pstats.Stats(str(project.path / "saxpy.prof")).stats}
    assert "annotate" in profiled
    assert "test_compile" not in profiled
    assert project.sql("SELECT count(*) FROM runs") == [(2,)]
    done = project.compiletime("explain", "nothing")
    assert done.ret == 2
    assert "names no kernel" in done.text


def test_a_wrong_target_is_reported_and_the_tests_go_on(project):
    project.write(inhouse=COMPILER.format(annotation="node"), test_inhouse=TESTS)
    targets = "build=inhouse:lowr", "tidy=inhouse:unused", "build=inhuose:lower", "build=inhouse:Compiler"
    result = project.run(*(f"--compile-timing-wrap={target}" for target in targets))
    result.assert_outcomes(passed=1)
    for text in (
        "cannot wrap inhouse:lowr",
        "inhouse:unused was never called",
        "inhuose:lower was never",
        "its __init__",
    ):
        assert text in result.text
    result = project.run("--compile-timing-wrap=inhouse.lower")
    assert result.ret == 4
    assert "write it like lowering=pkg.mod:Class.fn" in result.text


def test_explain_leaves_numbas_startup_out(project):
    project.write(test_it="import numba\n@numba.njit\ndef f(x):\n    return x + 1\ndef test_it():\n    f(1)")
    project.run()
    done = project.compiletime("explain", "f", "--output", "f.prof")
    assert done.ret == 0
    assert "llvmlite" in done.text
    profiled = {name for _, _, name in pstats.Stats(str(project.path / "f.prof")).stats}
    assert "lower_inst" in profiled
    assert "install_registry" not in profiled


def test_the_audit_names_what_asked_to_be_cached_and_was_not(project):
    project.write(
        test_cached="""
        import ctypes, numba

        @numba.njit(cache=True)
        def plain(x):
            return x + 1

        def make(inner):
            @numba.njit(cache=True)
            def closure(x):
                return inner(x)
            return closure

        callback = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(abs)

        @numba.njit(cache=True)
        def foreign(x):
            return callback(x)

        def test_plain():
            assert plain(1) == 2

        def test_others():
            assert make(plain)(1) + foreign(-1) == 3
        """
    )
    done = project.compiletime("audit-cache")
    assert done.ret == 1
    assert "2 of 3 kernels that asked to be cached compiled again" in done.text
    assert "lost: it closes over the jitted function inner" in done.text
    assert "lost: numba never saved it" in done.text
    done = project.compiletime("audit-cache", "--", "-k", "plain")
    assert done.ret == 0
    assert done.text.startswith("PASSED cache audit: 0 of 1 kernel")
    assert list(project.path.rglob("*.nbi")) == []


def test_wraps_reach_a_child_process_and_see_through_lru_cache(project):
    project.write(
        cached="import functools\n@functools.lru_cache\ndef build(name):\n    return name",
        test_cached="""
        import subprocess, sys

        def test_it():
            code = "import cached as c; c.build('k'); c.build('k'); c.build.cache_clear(); c.build('k')"
            subprocess.run([sys.executable, "-c", code], check=True)
        """,
    )
    result = project.run("--compile-timing-wrap=compile=cached:build")
    assert [(each["kernel"], each["cache"]) for each in result.report["compilations"]] == [
        ("k", "miss"),
        ("k", "memory"),
        ("k", "miss"),
    ]
    assert "never called" not in result.text


def test_what_a_function_cannot_stand_in_for_is_left_alone(project):
    project.write(
        odd="""
        import functools

        class Pass:
            runs = 0
            pair = functools.partial(divmod, 7)
            size = len

            def __call__(self):
                self.runs += 1

        unroll = Pass()

        async def later(): ...
        """,
        test_odd="""
        import inspect, odd

        def test_it():
            odd.unroll()
            assert (odd.unroll.runs, odd.unroll.pair(2), odd.unroll.size("ab")) == (1, (3, 1), 2)
            assert inspect.iscoroutinefunction(odd.later)
        """,
    )
    targets = "unroll", "Pass.pair", "Pass.size", "later"
    result = project.run(*(f"--compile-timing-wrap=build=odd:{target}" for target in targets))
    result.assert_outcomes(passed=1)
    assert [build["name"] for build in result.report["builds"]] == ["odd.Pass.size"]
    for text in ("it is a Pass and no function", "it is a partial and no function", "runs only after the call"):
        assert text in result.text
