"""`compiletime precompile`, and the folder that it fills."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from pytest_compiletime.runner.precompiled import Folder

KEPT = "--compile-timing-precompiled=kept"
DRY = "--compile-timing-dry-run"

SUITE = """
    import cupy
    import numpy as np
    import pytest
    import triton
    import triton.language as tl
    from numba import cuda

    class Pointer:
        dtype = tl.float32
        def data_ptr(self): return 256

    @triton.autotune([triton.Config({"N": n}) for n in (16, 32, 64)], key=[])
    @triton.jit
    def fill(out, N: tl.constexpr):
        tl.static_assert(N != 64)
        tl.store(out + tl.arange(0, N), 1.0)

    @triton.jit
    def single(out, N: tl.constexpr):
        tl.store(out + tl.arange(0, N), 2.0)

    @cuda.jit(device=True)
    def step(x):
        return x + 1

    @cuda.jit
    def bump(a):
        a[0] = step(a[0])

    def test_triton():
        fill[(1,)](Pointer())

    def test_a_launch_whose_kernel_is_read():
        assert "st.global" in single[(1,)](Pointer(), 16).asm["ptx"]
        single[(1,)](Pointer(), 32)

    def test_an_expected_error():
        with pytest.raises(triton.CompilationError):
            single[(1,)](Pointer(), 3)

    @pytest.mark.parametrize("name", ["one", "two", "three"])
    def test_cupy(name):
        cupy.RawKernel(f'extern "C" __global__ void {name}(int *a) {{ *a = 1; }}', name)((1,), (1,), (0,))

    @pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
    def test_numba_cuda(dtype):
        bump[1, 1](cuda.device_array(1, dtype))
"""


def misses(result):
    assert result.ret == 0, result.text
    return {miss["kernel"]: miss["reason"] for miss in result.report["precompiled"]["misses"]}


def test_after_precompile_another_checkout_compiles_nothing(project, tmp_path_factory):
    project.write(test_it=SUITE)
    first = project.compiletime("precompile", "kept", "--jobs=2")
    assert first.ret == 0
    assert "Precompiled 10 kernels" in first.text
    assert not (project.path / ".compiletime").exists()
    assert "Precompiled 0 kernels" in project.compiletime("precompile", "kept", "--", "-p", "xdist", "-n2").text

    other = type(project)(tmp_path_factory.mktemp("checkout") / "other", project.start)
    shutil.move(project.path, other.path)
    project.path.mkdir()
    result = other.run(DRY, KEPT)
    assert misses(result) == {}
    assert result.report["precompiled"]["hits"] == 10
    assert other.command(["pytest", DRY, KEPT, "-k", "numba"], COMPILETIME_CHECK_HITS="1").ret == 0

    elsewhere = misses(other.run(DRY, KEPT, "--compile-timing-arch=sm_80", "-k", "one or f4 or is_read"))
    assert {reason.partition(":")[0] for reason in elsewhere.values()} == {"another architecture"}
    assert len(elsewhere) == 3

    other.write(test_it=SUITE.replace("x + 1", "x + 2").replace("2.0", "3.0").replace('"three"', '"four"'))
    assert misses(other.run(DRY, KEPT)) == {
        "test_it.bump": "an edit: the code of test_it.step changed",
        "test_it.single": "an edit: its source has changed",
        "four": "not reached by the runs that have filled the folder",
    }

    for file in (other.path / "kept").rglob("*"):
        if file.suffix in (".cubin", ".kernel"):
            file.write_bytes(file.read_bytes()[:-9])
    damaged = other.run(DRY, KEPT)
    assert len(misses(damaged)) == 6
    assert damaged.report["precompiled"]["hits"] == 0


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("Pointer(), 32)", "Pointer(), 33)", "test_a_launch_whose_kernel_is_read: test_it.single does not compile"),
        ('"three"]', '"3"]', "test_cupy[3]:"),
        ('"i4"]', '"S1"]', "test_numba_cuda[S1]:"),
    ],
)
def test_a_compile_error_is_reported_with_its_test(project, old, new, said):
    project.write(test_it=SUITE.replace(old, new))
    result = project.compiletime("precompile", "kept", "--", "-k", said[:9])
    assert result.ret == 1
    assert f"FAILED test_it.py::{said}" in result.text
    assert "Error" in result.text or "Exception" in result.text


def test_with_a_baseline_it_compiles_everything_and_gates(project):
    project.write(test_it=SUITE)
    assert project.run(DRY, "--compile-timing-save=main").ret == 0
    for _ in range(2):
        gated = project.compiletime("precompile", "kept", "--", "--compile-timing-baseline=main")
        assert gated.ret == 0
        assert "PASSED compile time" in gated.text
    assert misses(project.run(DRY, KEPT)) == {}
    project.write(test_it=SUITE.replace("return x + 1", "return x" + " + x ** 1.5" * 40))
    assert project.compiletime("precompile", "kept", "--", "--compile-timing-baseline=main").ret == 1


@pytest.mark.gpu
def test_a_real_gpu_loads_what_was_precompiled_and_gets_the_right_results(project):
    from pytest_compiletime.kernels.fingerprint import toolchain

    project.write(
        test_it="""
        import cupy
        from numba import cuda

        @cuda.jit
        def bump(a):
            a[0] += 1

        def test_it():
            a = cupy.arange(3) * 2
            bump[1, 1](a)
            assert a.tolist() == [1, 2, 4]
        """
    )
    assert project.compiletime("precompile", "kept", f"--arch={toolchain.device_arch()}").ret == 0
    result = project.run(KEPT)
    assert misses(result) == {}
    assert result.report["precompiled"]["hits"] == 3


def test_a_precompiled_run_is_never_gated(project):
    project.write(test_it="import numba\ndef test_it():\n    assert numba.njit(lambda: 1)() == 1")
    assert project.run("--compile-timing-save=main").report["precompiled"] is None
    for flag in ("baseline=main", "save=main", "cache=keep"):
        refused = project.pytest(KEPT, f"--compile-timing-{flag}")
        assert refused.ret == pytest.ExitCode.USAGE_ERROR
        assert "Traceback" not in refused.text
    assert "name a folder" in project.pytest("--compile-timing-precompiled=test_it.py").text
    project.write_ini("[pytest]\ncompile_timing_baseline = main\n")
    result = project.run(KEPT)
    assert result.ret == 0
    assert "Not gated against main" in result.text


def test_jax_and_a_child_process_use_the_folder(project):
    project.write(
        child="import numba\n@numba.njit\ndef f(): return 1\nassert f() == 1",
        test_it="""
        import subprocess, sys
        import jax

        def test_it():
            assert int(jax.jit(lambda x: x + 1)(1)) == 2
            subprocess.run([sys.executable, "child.py"], check=True)
        """,
    )
    assert len(misses(project.run(KEPT))) == 2
    shutil.move(project.path / "kept", project.path / "moved")
    result = project.run("--compile-timing-precompiled=moved")
    assert misses(result) == {}
    assert result.report["precompiled"]["hits"] == 2


def test_writers_that_are_killed_leave_a_folder_that_works(project):
    project.write(
        test_it="""
        import pathlib
        import numba

        def test_it():
            pathlib.Path("began").touch()
            for n in range(12):
                assert numba.njit(lambda: n * 3)() == n * 3
        """
    )
    chance, began = random.Random(0), project.path / "began"
    for _ in range(2):
        writers = [subprocess.Popen([sys.executable, "-m", "pytest", KEPT], cwd=project.path) for _ in range(2)]
        while not began.exists() and writers[0].poll() is None:
            time.sleep(0.01)
        for writer in writers:
            time.sleep(chance.uniform(0.1, 0.4))
            writer.send_signal(signal.SIGKILL)
            writer.wait()
        began.unlink()
    misses(project.run(KEPT))
    assert misses(project.run(KEPT)) == {}


def entry(folder, name, age):
    file = folder / "caches" / "triton_cache_dir" / name / "kernel.cubin"
    file.parent.mkdir(parents=True)
    file.write_bytes(bytes(1000))
    os.utime(file, (time.time() - age,) * 2)
    return file


def test_the_entries_that_were_unused_for_longest_are_dropped_when_no_other_run_is_left(tmp_path):
    first, second = Folder(tmp_path, 2500, is_main=True), Folder(tmp_path, 2500, is_main=True)
    files = [entry(tmp_path, f"key{age}", age) for age in (30, 10, 20)]
    (tmp_path / "index.json").write_bytes(bytes(5000))
    first.close()
    assert all(file.exists() for file in files)
    second.close()
    assert [file.exists() for file in files] == [False, True, True]
    assert (tmp_path / "index.json").read_bytes() == bytes(5000)


def test_a_read_only_folder_is_used_and_left_as_it_is(tmp_path, monkeypatch):
    folder = Folder(tmp_path, 10**6, is_main=True)
    good, damaged = entry(tmp_path, "good", 0), entry(tmp_path, "damaged", 0)
    folder.close()
    damaged.write_bytes(b"")
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(os, "access", lambda *args: False)  # root may write anywhere
    folder = Folder(tmp_path, 10**6, is_main=True)
    assert (folder.path / good.relative_to(tmp_path)).read_bytes() == bytes(1000)
    assert not (folder.path / damaged.relative_to(tmp_path)).exists()
    entry(folder.path, "new", 0)
    folder.close()
    assert sorted(tmp_path.rglob("*")) == before
