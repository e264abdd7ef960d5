"""Quadrants itself, on its CPU back end. `make heavy` runs this in an environment of its own."""

import json

import pytest
from checks import findings, passed

GATE = ("--compile-timing-baseline=main", "--compile-timing-min-delta=1ms")
CONFTEST = """
    import os
    import pytest
    import quadrants as qd

    def pytest_collection_modifyitems(items):
        if os.environ.get("REVERSE"):
            items.reverse()

    @pytest.fixture(autouse=True)
    def program():
        qd.init(arch=qd.cpu, offline_cache=not os.environ.get("NO_DISK"))
"""
KERNELS = """
    import quadrants as qd

    @qd.func
    def square(x):
        return x * x

    @qd.kernel
    def power(a: qd.types.ndarray(), n: qd.template(), shift: qd.f32):
        for i in a:
            for _ in qd.static(range(n)):
                a[i] = square(a[i]) + shift

    @qd.data_oriented
    class Spring:
        def __init__(self):
            self.x = qd.field(qd.f32, 4, needs_grad=True)
            self.energy = qd.field(qd.f32, (), needs_grad=True)

        @qd.kernel
        def measure(self):
            for i in self.x:
                for _ in qd.static(range(1)):
                    self.energy[None] += square(self.x[i])
"""
TESTS = """
    import numpy as np
    import pytest
    import quadrants as qd
    import kernels

    def test_power():
        for n in [2]:
            for size in range(1, 50):
                a = np.full(size, 2, np.float32)
                kernels.power(a, n, 0)
                assert a[0] == 2 ** 2**n

    def test_spring():
        spring = kernels.Spring()
        spring.x.fill(3)
        with qd.ad.Tape(spring.energy):
            spring.measure()
        assert spring.x.grad[0] == 6

    def test_broken():
        @qd.kernel
        def broken():
            nothing()

        with pytest.raises(qd.QuadrantsNameError):
            broken()
"""
CACHED = """
    import numpy as np
    import quadrants as qd

    @qd.kernel(fastcache=False)
    def one(a: qd.types.ndarray()):
        a[0] = 1

    def test_first():
        one(qd.ndarray(qd.f32, 1))

    def test_after_another_init():
        one(qd.ndarray(qd.f32, 1))
"""


@pytest.fixture
def suite(project):
    project.write(conftest=CONFTEST, kernels=KERNELS, test_kernels=TESTS)
    return project


def named(compilations):
    return {each["kernel"] + each["signature"]: each for each in compilations}


def test_each_kernel_is_recorded_once_however_often_it_is_launched(suite):
    compilations = passed(suite.run())
    own = [each for each in compilations if not each["kernel"].startswith("quadrants.")]
    assert [(each["kernel"] + each["signature"], each["failed"]) for each in own] == [
        ("kernels.power(f32[:], n=2, f32)", False),
        ("kernels.Spring.measure(self=Spring)", False),
        ("kernels.Spring.measure(self=Spring) autodiff reverse", False),
        ("test_kernels.test_broken.<locals>.broken()", True),
    ]
    assert "quadrants._kernels.fill_field(field=f32[4], val=3)" in named(compilations)
    power = own[0]
    assert power["compiler"] == "quadrants"
    assert power["file"] == "kernels.py"
    assert power["cache"] == "miss"
    assert {"frontend", "codegen", "startup"} <= set(power["phases"])
    assert power["input_size"] > 0
    work = dict(suite.sql("SELECT phase, sum(allocations) FROM phase_times WHERE phase != 'startup' GROUP BY 1"))
    assert work["other"] < 0.05 * sum(work.values())


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "2")], ids=["alone", "workers"])
def test_unchanged_code_passes_in_reverse_order(suite, monkeypatch, workers):
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    before = named(passed(suite.run("--compile-timing-save=main")))
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    monkeypatch.setenv("REVERSE", "1")
    suite.write(kernels="\n" * 100 + KERNELS)
    result = suite.run(*GATE, *workers)
    after = named(passed(result))
    assert result.report["verdict"] == "pass"
    assert set(after) == set(before)
    for name, was in before.items():
        assert after[name]["kernel_id"] == was["kernel_id"]
        assert after[name]["input_size"] == was["input_size"]
        assert after[name]["allocations"] == pytest.approx(was["allocations"], abs=2000), name


def test_extra_specialisations_and_more_work_fail(suite):
    passed(suite.run("--compile-timing-save=main"))
    suite.write(test_kernels=TESTS.replace("in [2]", "in [2, 1, 3]"))
    assert findings(suite.run(*GATE)) == {("kernels.power", "new-signature")}
    longer = KERNELS.replace("+ shift", "+ shift" + "; a[i] += qd.sin(shift)" * 30)
    suite.write(test_kernels=TESTS, kernels=longer)
    assert findings(suite.run(*GATE)) == {("kernels.power", "more-work")}


@pytest.mark.parametrize("no_disk", ["", "1"], ids=["disk", "memory"])
def test_kernels_with_the_same_ir_pass_in_another_order(suite, monkeypatch, no_disk):
    monkeypatch.setenv("NO_DISK", no_disk)
    suite.write(
        test_kernels="""
        import os
        import quadrants as qd

        @qd.kernel
        def one(a: qd.types.ndarray(), unused: qd.template()):
            a[0] = 1

        def test_both():
            for unused in [1, 2] if os.environ.get("REVERSE") else [2, 1]:
                one(qd.ndarray(qd.f32, 1), unused)
        """
    )
    assert [each["cache"] for each in passed(suite.run("--compile-timing-save=main"))] == ["miss", "memory"]
    monkeypatch.setenv("REVERSE", "1")
    result = suite.run(*GATE)
    assert result.ret == 0, result.text
    assert result.report["verdict"] == "pass", result.text


@pytest.mark.parametrize("fastcache", [False, True])
def test_the_cache_is_cold_and_the_users_own_is_untouched(suite, monkeypatch, fastcache):
    own, scratch = suite.path / "own", suite.path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("XDG_CACHE_HOME", str(own))
    monkeypatch.setenv("QD_OFFLINE_CACHE_FILE_PATH", str(own))
    source = CACHED.replace("False", str(fastcache))
    suite.write(test_kernels=source)

    def states(*args):
        return [each["cache"] for each in passed(suite.run(*args)) if each["kernel"] == "test_kernels.one"]

    assert states("--compile-timing-cache=keep") == ["miss", "disk"]
    assert states("--compile-timing-cache=keep") == ["disk", "disk"]
    files = {path: path.stat().st_mtime_ns for path in own.rglob("*")}
    assert files
    assert states("-k", "first") == ["miss"]
    suite.write(conftest=CONFTEST.replace("qd.init(", "del os.environ['QD_OFFLINE_CACHE_FILE_PATH']; qd.init("))
    assert states() == ["miss", "disk"]
    suite.write(conftest=CONFTEST.replace("qd.init(", f"qd.init(offline_cache_file_path={str(own)!r}, "))
    assert states() == ["miss", "disk"]
    assert {path: path.stat().st_mtime_ns for path in own.rglob("*")} == files
    assert not list(scratch.glob("compiletime-*"))


def test_the_audit_finds_a_kernel_that_never_hits(suite, monkeypatch):
    suite.write(test_kernels=CACHED)
    done = suite.compiletime("audit-cache")
    assert done.ret == 0 and "PASSED cache audit: 0 of 1 kernel" in done.text, done.text
    suite.write(test_kernels=CACHED.replace("a[0] = 1", "a[0] = PID") + "\n    import os; PID = os.getpid()")
    done = suite.compiletime("audit-cache")
    assert done.ret == 1 and "test_kernels.one(f32[:])" in done.text, done.text
    monkeypatch.setenv("NO_DISK", "1")
    assert "NOTHING TO CHECK" in suite.compiletime("audit-cache").text


def test_observing_changes_no_generated_code(suite, monkeypatch):
    monkeypatch.setenv("NO_DISK", "1")
    suite.write(
        test_kernels="""
        import pathlib
        import numpy as np
        import kernels

        def test_code():
            kernels.power(np.zeros(1, np.float32), 2, 0)
            pathlib.Path("power.ll").write_text(kernels.power._primal._last_compiled_kernel_data._debug_dump_to_string())
        """
    )
    suite.pytest().assert_outcomes(passed=1)
    plain = (suite.path / "power.ll").read_text()
    assert passed(suite.run())
    assert "fmul" in plain and (suite.path / "power.ll").read_text() == plain


def test_every_private_name_that_we_hook_is_still_there(suite):
    suite.write(
        test_zz="""
        import json, pathlib, sys
        from pytest_compiletime.compilers import registry

        def test_hooks():
            hooks = registry.hooked["quadrants"]
            waiting = [target for target in hooks.installed if target.partition(":")[0] not in sys.modules]
            pathlib.Path("hooks.json").write_text(json.dumps(hooks.missing + waiting))
        """
    )
    result = suite.run()
    passed(result)
    missing = json.loads((suite.path / "hooks.json").read_text())
    assert not missing, f"Quadrants has moved {missing}: point compilers/quadrants/ at the new names"
    assert "recording failed" not in result.text, result.text


def test_a_missing_hook_warns_and_the_tests_go_on(suite, monkeypatch):
    # Quadrants still finds the method through its instances, but the class has lost it.
    suite.write(
        early="""
        from quadrants.lang.kernel import Kernel

        moved = Kernel._try_load_fastcache
        del Kernel._try_load_fastcache
        Kernel.__getattr__ = lambda self, name: moved.__get__(self) if name == moved.__name__ else object().name
        """
    )
    monkeypatch.setenv("PYTEST_PLUGINS", "early,pytest_compiletime.plugin,untimed")
    result = suite.run()
    result.assert_outcomes(passed=3)
    assert "has no quadrants.lang.kernel:Kernel._try_load_fastcache" in result.text
    assert "kernels.power(f32[:], n=2, f32)" in named(result.report["compilations"])
