"""NVIDIA Warp itself, with no GPU. `make heavy` runs this in an environment of its own.

Each process that builds for the CPU spends seconds on Warp's headers, so most tests build CUDA code in a dry run.
"""

import cubins
import pytest
from checks import every_hook_is_there, files, findings, passed

DRY = "--compile-timing-dry-run"
SAVE = "--compile-timing-save=main"
GATE = "--compile-timing-baseline=main"
EXPLAIN = "--compile-timing-explain=5min"
CUDA = "cuda, block_dim=256"
CONFTEST = """
    import os

    def pytest_collection_modifyitems(items):
        if os.environ.get("REVERSE"):
            items.reverse()
"""
KERNELS = """
    import warp as wp

    STEPS = 4

    @wp.func
    def wave(x: float):
        return wp.sin(x) * x

    @wp.kernel
    def clear(a: wp.array(dtype=float)):
        a[wp.tid()] = 0.0

    @wp.kernel
    def smooth(a: wp.array(dtype=float)):
        i = wp.tid()
        for j in range(STEPS):
            a[i] += wave(a[j]) * 0.1
            a[i] += wave(a[j]) * 0.2
            a[i] += wave(a[j]) * 0.3
            a[i] += wave(a[j]) * 0.4
"""
TESTS = """
    import warp as wp
    import kernels

    def test_smooth():
        for _ in range(3):
            a = wp.ones(4, dtype=float)
            wp.launch(kernels.smooth, 4, [a])
            assert a.numpy()[0] > 1
"""
GROWING = """
    from typing import Any
    import warp as wp

    @wp.kernel
    def clear(a: wp.array(dtype=float)):
        a[wp.tid()] = 0.0

    @wp.kernel
    def double(a: wp.array(dtype=Any)):
        a[wp.tid()] += a[wp.tid()]

    def adder(n):
        @wp.kernel
        def add(a: wp.array(dtype=int)):
            a[wp.tid()] += n
        return add

    def test_clear():
        wp.launch(clear, 1, [wp.ones(1, dtype=float)])

    def test_double():
        wp.launch(double, 1, [wp.ones(1, dtype=wp.vec3)], block_dim=64)

    def test_add():
        for kernel in [adder(1), adder(2)]:
            wp.launch(kernel, 1, [wp.ones(1, dtype=int)])
"""
SMALL = """
    import warp as wp

    VALUE = 1

    @wp.kernel
    def fill(a: wp.array(dtype=int)):
        a[0] = VALUE

    def test_fill():
        wp.launch(fill, 1, [wp.zeros(1, dtype=int)])
"""


@pytest.fixture
def suite(project):
    project.write(conftest=CONFTEST, kernels=KERNELS, test_kernels=TESTS)
    return project


def names(compilations):
    """The names and signatures of all but the builds that were split."""
    return sorted(each["kernel"] + each["signature"] for each in compilations if "[build]" not in each["kernel"])


def flat(result):
    return " ".join(result.text.split())


def test_every_private_name_that_we_hook_is_still_there(project):
    every_hook_is_there(project, "warp")


def test_a_cpu_suite_runs_and_builds_the_same_code_for_both_targets(suite, monkeypatch):
    # The cache is kept, so that both runs leave their files.
    monkeypatch.setenv("WARP_CACHE_PATH", str(suite.path / "plain"))
    suite.write(test_zz="import warp as wp\ndef test_cuda(): wp.compile_aot_module('kernels', arch=80, use_ptx=True)")
    suite.pytest().assert_outcomes(passed=2)
    monkeypatch.setenv("WARP_CACHE_PATH", str(suite.path / "recorded"))
    suite.write(
        test_zz="""
        import warp as wp

        def test_cuda():
            assert not wp.is_cuda_available()
            wp.load_module("kernels", device="cuda")
            [path] = wp.compile_aot_module("kernels", device="cuda:0", use_ptx=True)
            assert ".target sm_80" in path.read_text()
        """
    )
    result = suite.run("--compile-timing-cache=keep", "--compile-timing-arch=sm_80")
    result.assert_outcomes(passed=2)
    cpu, cuda, again = passed(result)
    assert (cpu["kernel"], cpu["signature"], cpu["cache"]) == ("kernels", "(cpu)", "miss")
    assert (cpu["compiler"], cpu["file"], cpu["line"]) == ("warp", "kernels.py", 10)
    assert (cuda["signature"], cuda["target"], cuda["cache"]) == (f"({CUDA})", "sm_80", "miss")
    assert cuda["test"] == "test_kernels.py::test_smooth"
    assert (again["kernel_id"], again["cache"]) == (cuda["kernel_id"], "disk")
    assert {"lowering", "codegen", "cache", "startup"} <= set(cpu["phases"])
    counts = suite.sql("SELECT native_allocations FROM phase_times WHERE phase = 'codegen'")
    assert len(counts) == 2
    assert all(count > 50_000 for (count,) in counts)

    def contents(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    plain = contents(suite.path / "plain")
    assert {".o", ".cpp", ".cu", ".ptx"} <= {path.suffix for path in plain}
    assert contents(suite.path / "recorded") == plain


def test_a_child_process_gets_the_stand_in_too(suite):
    suite.write(
        test_kernels="""
        import subprocess, sys

        def test_child():
            code = "import warp, kernels; warp.load_module('kernels', device='cuda')"
            subprocess.run([sys.executable, "-c", code], check=True)
        """
    )
    [cuda] = passed(suite.run("--compile-timing-arch=sm_80"))
    assert (cuda["kernel"], cuda["signature"], cuda["target"]) == ("kernels", f"({CUDA})", "sm_80")


def test_the_first_build_of_a_process_or_thread_has_the_same_work_as_later_ones(project):
    project.write(
        test_kernels="""
        import warp as wp

        def module(n):
            @wp.kernel(module="unique")
            def add(a: wp.array(dtype=int)):
                a[0] += n
            return add.module

        def test_cpu():
            wp.force_load("cpu", [module(1), module(2)])

        def test_cuda_on_threads():
            wp.force_load("cuda", [module(3), module(4), module(5)], max_workers=2)
        """
    )
    result = project.run(DRY)
    result.assert_outcomes(passed=2)
    add = "test_kernels.module.<locals>.add"
    assert names(passed(result)) == [f"{add}(int32[:], cpu)"] * 2 + [f"{add}(int32[:], {CUDA})"] * 3
    counts = [count for (count,) in project.sql("SELECT native_allocations FROM phase_times WHERE phase = 'codegen'")]
    assert counts[0] == pytest.approx(counts[1], rel=0.02)
    assert min(counts[2:]) == pytest.approx(max(counts[2:]), rel=0.02)


def test_more_work_fails_and_names_the_kernel_and_its_line(suite):
    passed(suite.run(DRY, SAVE))
    suite.write(kernels=KERNELS + "            a[i] += wave(a[j]) * 0.5\n")
    result = suite.run(DRY, GATE, EXPLAIN, "--compile-timing-min-delta=1ms")
    assert findings(result) == {("kernels", "more-work")}
    assert "kernels.py:22 | a[i] += wave(a[j]) * 0.5" in flat(result)
    assert "new line in the kernel smooth" in flat(result)

    suite.write(kernels=KERNELS.replace("STEPS = 4", "STEPS = 6"))
    result = suite.run(DRY, GATE, "--compile-timing-min-delta=1ms")
    assert "STEPS, which it reads, changed from 4 to 6" in flat(result)


def test_a_failure_names_the_option_that_a_kernel_has_lost(suite):
    suite.write(
        kernels=KERNELS.replace("@wp.kernel\n    def smooth", "@wp.kernel(enable_backward=False)\n    def smooth")
    )
    passed(suite.run(DRY, SAVE))
    suite.write(kernels=KERNELS)
    assert "enable_backward=False is gone" in flat(suite.run(DRY, GATE, "--compile-timing-min-delta=1ms"))


def test_a_module_that_grows_passes_in_any_order_and_fails_for_one_more_overload(project, monkeypatch):
    project.write(conftest=CONFTEST, test_kernels=GROWING)
    expected = [
        f"test_kernels({CUDA})",
        "test_kernels(cuda, block_dim=64)",
        f"test_kernels.adder.<locals>.add(int32[:], {CUDA})",
        f"test_kernels.adder.<locals>.add(int32[:], {CUDA})",
        "test_kernels.double(vec3f[:], cuda, block_dim=64)",
    ]
    assert names(passed(project.run(DRY, SAVE))) == expected
    monkeypatch.setenv("REVERSE", "1")
    result = project.run(DRY, GATE, "--compile-timing-min-delta=1ms")
    assert names(passed(result)) == expected
    assert result.report["verdict"] == "pass"
    assert not result.report["findings"]

    project.write(test_kernels=GROWING + "        wp.launch(double, 1, [wp.ones(1, dtype=int)])\n")
    result = project.run(DRY, GATE, EXPLAIN)
    assert findings(result) == {("test_kernels.double", "new-signature")}
    assert "test_kernels.py:28 | wp.launch(double" in flat(result)


def test_the_cache_is_cold_and_the_users_own_is_untouched(project, monkeypatch):
    own = project.path / "own"
    monkeypatch.setenv("WARP_CACHE_PATH", str(own))
    project.write(test_kernels=SMALL)

    def states(*args):
        return [each["cache"] for each in passed(project.run(DRY, *args))]

    assert states("--compile-timing-cache=keep") == ["miss"]
    before = files(own)
    assert before
    project.write(
        test_kernels=SMALL
        + f"""
    def test_chosen_later():
        wp.config.kernel_cache_dir = {str(own)!r} + "/" + wp.config.version
        fill.module.unload()
        test_fill()
        wp.clear_kernel_cache()

    def test_switched_off():
        wp.config.cache_kernels = False
        test_fill()

    wp.config.kernel_cache_dir = {str(own)!r}
"""
    )
    first, *_, last = states()
    assert (first, last) == ("miss", "off")
    assert files(own) == before


def test_the_audit_says_that_a_modules_hash_differs_between_processes(project, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    project.write(
        stable=SMALL,
        unstable=SMALL.replace("VALUE = 1", "import os; VALUE = os.getpid()"),
        test_kernels="""
        import warp as wp
        import stable, unstable

        def test_build():
            wp.compile_aot_module(stable, arch=90)
            wp.compile_aot_module(unstable, arch=90)
        """,
    )
    done = project.compiletime("audit-cache")
    assert done.ret == 1
    assert "1 of 2 kernels that asked to be cached compiled again" in flat(done)
    assert "unstable(cubin, block_dim=256) unstable.py:6" in flat(done)
    assert "the module's hash differs between processes VALUE, which it reads, has another value" in flat(done)


def test_outcomes_in_a_dry_run(suite):
    suite.write(
        test_kernels="""
        import pytest
        import warp as wp
        import kernels

        def launch(device=None):
            a = wp.ones(4, dtype=float, device=device)
            wp.launch(kernels.clear, 4, [a], device=device)
            return a

        def test_memory():
            a = wp.array([[1, 2], [3, 4]], dtype=int)
            assert a.device.is_cuda and a.device.arch == 90
            assert wp.clone(a[:, 1]).numpy().tolist() == [2, 4]
            a.fill_(7)
            assert a.to("cpu").numpy().sum() == 28

        def test_cpu():
            assert launch("cpu").numpy().sum() == 0

        def test_wrong_on_the_cpu():
            assert launch("cpu").numpy().sum() == 4

        def test_launch():
            assert launch().numpy().sum() == 0

        def test_graph():
            with wp.ScopedCapture() as capture:
                launch()
            wp.capture_launch(capture.graph)
            wp.synchronize()

        def test_mesh():
            wp.Mesh(wp.zeros(3, dtype=wp.vec3), wp.array([0, 1, 2], dtype=int)).refit()

        def test_volume():
            wp.Volume.allocate_by_tiles(wp.zeros((1, 3), dtype=int), 1.0)

        def test_broken_python():
            launch()
            @wp.kernel(module="unique")
            def broken():
                nothing()
            wp.launch(broken, 1)

        def test_broken_cuda():
            launch()
            @wp.func_native("no C++;")
            def snippet(): ...
            @wp.kernel(module="unique")
            def broken():
                snippet()
            wp.launch(broken, 1)

        def test_wrong_argument():
            launch()
            wp.launch(kernels.clear, 4, [wp.ones(4, dtype=int)])
        """
    )
    result = suite.run(DRY)
    assert " WARNING " not in result.text
    assert dict(suite.sql("SELECT replace(test, 'test_kernels.py::test_', ''), outcome FROM tests")) == {
        "memory": "passed",
        "cpu": "passed",
        "wrong_on_the_cpu": "failed",
        "launch": "compiled-only",
        "graph": "compiled-only",
        "mesh": "compiled-only",
        "volume": "compiled-only",
        "broken_python": "failed",
        "broken_cuda": "failed",
        "wrong_argument": "failed",
    }
    assert "of which 1 stopped early" in flat(result)
    assert "does not stand in for Warp's volume_from_tiles_device" in flat(result)
    assert sum(each["failed"] for each in result.report["compilations"]) == 2


def test_a_missing_hook_warns_and_the_tests_go_on(project, monkeypatch):
    # Warp still finds the method through its instances, but the class has lost it.
    project.write(
        early="""
        from warp._src.context import Module

        moved = Module._run_codegen
        del Module._run_codegen
        Module.__getattr__ = lambda self, name: moved.__get__(self) if name == moved.__name__ else object().name
        """,
        test_kernels=SMALL.replace(
            "wp.launch(fill, 1, [wp.zeros(1, dtype=int)])", "wp.compile_aot_module(__name__, arch=90)"
        ),
    )
    monkeypatch.setenv("PYTEST_PLUGINS", "early,pytest_compiletime.plugin,untimed")
    result = project.run()
    result.assert_outcomes(passed=1)
    assert "has no warp._src.context:Module._run_codegen" in flat(result)
    assert names(result.report["compilations"]) == ["test_kernels(cubin, block_dim=256)"]


CUBIN = """
    import warp as wp

    wp.config.cuda_output = "cubin"

    @wp.kernel
    def pick(a: wp.array(dtype=float), at: int):
        table = wp.vector(dtype=float, length=64)
        table[at] = a[0]
        a[1] = table[at + 1]

    def test_pick():
        @wp.kernel
        def late(a: wp.array(dtype=float)):
            a[0] = 1.0

        wp.launch(late, 1, [wp.zeros(2)])
"""


@pytest.mark.parametrize("arch", cubins.ARCHITECTURES)
def test_each_unit_has_the_resources_that_cuobjdump_shows(project, monkeypatch, arch):
    monkeypatch.setenv("WARP_CACHE_PATH", str(project.path / "cache"))
    project.write(test_it=CUBIN)
    for cache in ("miss", "disk"):
        result = project.run(DRY, f"--compile-timing-arch={arch}", "--compile-timing-cache=keep")
        [path] = project.path.glob("cache/**/*.cubin")
        units = [each for each in result.report["compilations"] if not each["internal"]]
        assert {each["kernel"].rpartition(".")[2]: (each["cache"], each["resources"]) for each in units} == {
            "test_it": (cache, cubins.resources(path, "pick")),
            "late": (cache, cubins.resources(path, "test_pick")),
        }


def test_a_precompiled_module_is_loaded_from_a_folder_that_has_moved_unless_it_is_damaged(suite):
    assert suite.compiletime("precompile", "kept").ret == 0
    moved = (suite.path / "kept").rename(suite.path / "moved")
    found = suite.run(DRY, "--compile-timing-precompiled=moved").report["precompiled"]
    assert found["hits"]
    assert found["misses"] == []
    for file in moved.rglob("*.meta"):
        file.write_text("{")
    damaged = suite.run(DRY, "--compile-timing-precompiled=moved")
    assert damaged.ret == 0
    assert damaged.report["precompiled"]["hits"] == 0
