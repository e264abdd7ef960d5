"""numba, numba-cuda and CuPy. Compiling is slow, so one suite runs once and many tests read its report."""

import json
import os
import re
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from installed import HAVE_CUDA, needs_cuda

from pytest_compiletime.model.phases import PHASES

# Kernels whose names or signatures hold an address, in numba's own spelling.
UNSTABLE = """
from numba import float64, njit
from numba.experimental import jitclass

@jitclass([("x", float64)])
class Point:
    def __init__(self, x):
        self.x = x

@jitclass([("x", float64)])
class Scale:
    def __init__(self, x):
        self.x = 2 * x

@njit
def read(point):
    return point.x

@njit
def apply(fn, x):
    return fn(x)

@njit
def square(x):
    return x * x

def adder(n):
    return njit(lambda x: x + n)

def test_jitclass():
    assert read(Point(2.0)) == Scale(1.0).x

def test_function_argument():
    assert apply(square, 3.0) == 9.0

def test_closures():
    assert (adder(1)(1), adder(2)(1)) == (2, 3)

def test_exec():
    scope = {}
    exec("def made(x): return x - 1", scope)
    assert njit(scope["made"])(1) == 0
"""

CPU = """
import numpy as np
import pytest
from numba import cfunc, guvectorize, njit, objmode, prange, stencil, vectorize
from numba.core.errors import TypingError
from numba.extending import overload

@njit("int64(int64)")
def eager(x):
    return x + 1

@njit
def inner(x):
    return x * 2

@njit
def outer(a):
    return inner(a[0])

@njit
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)

def test_njit():
    assert outer(np.ones(1)) == 2
    assert inner(1) == 2

def test_compiled_already():
    assert outer(np.ones(1)) == 2
    inner.compile("(int64,)")

def test_recursion():
    assert factorial(4) == 24

@njit(parallel=True)
def fill(a):
    for i in prange(len(a)):
        a[i] = 1.0

def test_parallel():
    a = np.zeros(4)
    fill(a)
    assert a.sum() == 4

def plus(a, b):
    return a + b

def minus(a, b):
    return a - b

def test_vectorize():
    assert vectorize(["float64(float64, float64)"])(plus)(1.0, 2.0) == 3
    assert vectorize(minus)(1.0, 2.0) == -1

def first(a, out):
    out[0] = a[0]

def test_guvectorize():
    assert guvectorize(["void(float64[:], float64[:])"], "(n)->()")(first)(np.ones(2)) == 1

def half(x):
    return x / 2

def test_cfunc():
    assert cfunc("float64(float64)")(half).ctypes(1.0) == 0.5

@stencil
def shift(a):
    return a[-1]

def test_stencil():
    assert list(shift(np.ones(2), out=np.zeros(2))) == [0, 1]

def negate(x):
    return -x

@overload(negate)
def negate_overload(x):
    def impl(x):
        return -x
    return impl

@njit
def overloaded(x):
    return negate(x) * np.isscalar(x)  # numba implements the latter with an overload of its own

def test_overload():
    assert overloaded(1) == -1

@njit
def escapes(x):
    with objmode(y="int64"):
        y = int(str(x))
    return y

def test_objmode():
    assert escapes(3) == 3

def cached(x):
    return x + 3

def test_cache():
    assert [njit(cache=True)(cached)(1) for _ in range(2)] == [4, 4]

@njit
def broken(x):
    return x.nothing

def test_failure():
    with pytest.raises(TypingError, match="nothing"):
        broken(1)
"""

CONFTEST = """
from numba import njit

@njit("int64(int64)")
def early(x):
    return x
"""

CUDA = """
import types

import pytest
from numba import cuda
from numba.cuda import codegen, dispatcher

@pytest.fixture(autouse=True)
def pretend_device(monkeypatch):
    device = types.SimpleNamespace(compute_capability=(9, 0), id=0)
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: device)
    monkeypatch.setattr(codegen.CUDACodeLibrary, "_ensure_cc", lambda self, cc: cc or (9, 0))
    monkeypatch.setattr(codegen.JITCUDACodegen, "magic_tuple", lambda self: ("test", (9, 0)))
    # Linking needs no device; loading the result does.
    monkeypatch.setattr(dispatcher._Kernel, "bind", lambda self: self._codelibrary.get_cubin())

@cuda.jit(device=True)
def twice(x):
    return 2 * x

def ahead(a):
    a[0] = twice(a[0])

def test_ahead_of_time():
    assert ".entry" in cuda.compile_ptx(ahead, "void(float32[::1])", cc=(9, 0))[0]

def every(a):
    a[0] = 1

def test_compile_all():
    assert cuda.compile_all(every, "void(float32[::1])", device=False, abi="numba", cc=(9, 0), output="ptx")[0]

def just_in_time(a):
    a[0] = twice(a[1])

def test_jit():
    assert len(cuda.jit("void(float64[::1])")(just_in_time).overloads) == 1

def cached(a):
    a[0] = 2

def test_cache():
    kernels = [cuda.jit("void(float64[::1])", cache=True)(cached) for _ in range(2)]
    assert [len(kernel.stats.cache_hits) for kernel in kernels] == [0, 1]

def broken(a):
    a.nothing = 1

def test_failure():
    with pytest.raises(Exception, match="nothing"):
        cuda.compile_ptx(broken, "void(float32[::1])", cc=(9, 0))

def bundled(a):
    a[0] = 3

def test_bundled(kernel_compiler):
    assert ".entry" in kernel_compiler.compile(bundled, "void(float32[::1])").ptx
"""

CUPY = """
import types

from cupy.cuda import compiler

SOURCE = '''
// __global__ void commented_out() {}
extern "C" __global__ void __launch_bounds__(64) NAME(float*   a) { a[0] *= 2; }
'''

def test_nvrtc():
    program = compiler._NVRTCProgram(SOURCE.replace("NAME", "direct"), method="cubin")
    assert program.compile(("-arch=sm_90",))[0]

def test_cache(monkeypatch):
    # Loading a module, and asking for the device's architecture, need a driver.
    loaded = []
    monkeypatch.setattr(compiler, "_get_arch", lambda: "90")
    monkeypatch.setattr(compiler, "_get_arch_for_options_for_nvrtc", lambda arch=None: ("-arch=sm_90", "cubin"))
    module = types.SimpleNamespace(load=loaded.append, _set_mapping=lambda mapping: None)
    monkeypatch.setattr(compiler, "function", types.SimpleNamespace(Module=lambda: module))
    for _ in range(2):
        compiler._compile_module_with_cache(SOURCE.replace("NAME", "scale"), arch="90")
    assert loaded[0] == loaded[1]
"""

# Runs last, in the process that has all three compilers.
HOOKS = """
import json

from pytest_compiletime.compilers import registry

def test_list_hooks():
    with open("hooks.json", "w") as file:
        json.dump({name: [hooks.installed, hooks.missing] for name, hooks in registry.hooked.items()}, file)
"""


class Suite:
    def __init__(self, path, start, **modules):
        self.path = path
        (path / "pytest.ini").write_text("[pytest]")
        for name, source in modules.items():
            (path / f"{name}.py").write_text(source)
        variables = {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "pytest_compiletime.plugin",
            "NUMBA_CACHE_DIR": str(path / "own-cache"),
            "CUPY_CACHE_DIR": str(path / "own-cache"),
        }
        done = start("pytest", ["--compile-timing-report=report.json"], path, os.environ | variables)
        assert done.ret == 0, done.stdout + done.stderr
        self.output = done.stdout
        self.report = json.loads((path / "report.json").read_text())
        self.compilations = self.report["compilations"]

    def named(self, kernel):
        return [each for each in self.compilations if each["kernel"] == kernel]

    def one(self, kernel):
        (found,) = self.named(kernel)
        return found

    def passes(self, compilation):
        with closing(sqlite3.connect(self.path / ".compiletime" / "timings.db")) as db:
            query = "SELECT pass, phase, input_size FROM pass_times WHERE compilation_id = ?"
            return {name: (phase, size) for name, phase, size in db.execute(query, [compilation["id"]])}


@pytest.fixture(scope="module")
def suite(tmp_path_factory, start):
    for_gpu = {"test_cuda": CUDA, "test_cupy": CUPY} if HAVE_CUDA else {}
    return Suite(
        tmp_path_factory.mktemp("compilers"),
        start,
        conftest=CONFTEST,
        test_cpu=CPU,
        test_unstable=UNSTABLE,
        test_zz=HOOKS,
        **for_gpu,
    )


def test_every_private_name_that_we_hook_is_still_there(suite):
    hooks = json.loads((suite.path / "hooks.json").read_text())
    assert set(hooks) == ({"numba", "numba-cuda", "cuda-core", "cupy"} if HAVE_CUDA else {"numba"})
    for compiler, (installed, missing) in hooks.items():
        assert not missing, f"{compiler} has moved {missing}: point its adapter in compilers/ at the new names"
        assert installed, f"the {compiler} adapter took this version for one that compiles nothing"
    assert "WARNING" not in suite.output


@needs_cuda
def test_numbas_clocks_are_hooked_once(suite):
    hooks = json.loads((suite.path / "hooks.json").read_text())
    targets = Counter(target for installed, _ in hooks.values() for target in installed)
    clocks = [target for target in targets if "SimpleTimer" in target or "TimingListener" in target]
    assert len(clocks) == 8  # four in numba, and four in numba-cuda's copy
    assert [target for target in clocks if targets[target] > 1] == []


def test_phases_add_up_and_no_second_counts_twice(suite):
    for each in suite.compilations:
        children = sum(child["seconds"] for child in suite.compilations if child["parent_id"] == each["id"])
        assert set(each["phases"]) <= set(PHASES)
        assert sum(each["phases"].values()) == pytest.approx(each["self_seconds"])
        assert each["self_seconds"] + children == pytest.approx(each["seconds"], abs=1e-6), each["kernel"]


def test_njit(suite):
    outer, (nested, alone) = suite.one("test_cpu.outer"), suite.named("test_cpu.inner")
    assert outer["compiler"] == "numba"
    assert outer["signature"] == "(float64[::1])"
    assert outer["cache"] == "off"
    assert outer["test"] == "test_cpu.py::test_njit"
    assert outer["file"] == "test_cpu.py"
    assert CPU.splitlines()[outer["line"] - 1 : outer["line"] + 1] == ["@njit", "def outer(a):"]
    assert [(each["signature"], each["parent_id"]) for each in (nested, alone)] == [
        ("(float64)", outer["id"]),
        ("(int64)", None),
    ]
    assert set(outer["phases"]) >= {"frontend", "typing", "lowering", "optimize", "codegen", "link"}
    assert outer["input_size"] > nested["input_size"] > 0
    assert not [each for each in suite.compilations if each["test"] == "test_cpu.py::test_compiled_already"]


@pytest.mark.parametrize("name", ["factorial", "fill", "plus", "minus", "half", "shift", "overloaded"])
def test_each_kind_of_kernel_is_one_compilation_down_to_machine_code(suite, name):
    kernel = suite.one(f"test_cpu.{name}")
    assert set(kernel["phases"]) >= {"frontend", "typing", "lowering", "optimize", "codegen"}
    assert kernel["parent_id"] is None
    assert not kernel["failed"]
    assert not kernel["internal"]


def test_passes_are_kept_beneath_their_phases(suite):
    passes = suite.passes(suite.one("test_cpu.fill"))
    assert passes["nopython_type_inference"] == ("typing", None)
    assert passes["parfor_pass"] == ("lowering", None)
    assert passes["module passes"][1] > 0
    assert {name for name, (phase, _) in passes.items() if phase == "other"} <= {"unmarked", "recording"}


def test_ufunc_loops_which_no_pipeline_builds(suite):
    body, loop = suite.named("test_cpu.first")
    assert loop["signature"] == f"{body['signature']} loop"
    assert "ufunc loop" in suite.passes(loop)
    assert "ufunc loop" in suite.passes(suite.one("test_cpu.plus"))


def test_what_a_kernel_pulls_in_is_its_child(suite):
    assert suite.one("test_cpu.negate_overload.<locals>.impl")["parent_id"] == suite.one("test_cpu.overloaded")["id"]
    kernel, block = suite.named("test_cpu.escapes")
    assert block["parent_id"] == kernel["id"]
    assert block["signature"].split()[-1] == "lifted"
    helpers = [each for each in suite.compilations if each["kernel"].startswith("numba.")]
    assert helpers
    assert all(each["internal"] and each["parent_id"] and each["file"].startswith("numba/") for each in helpers)


def test_jitclass(suite):
    assert suite.one("test_unstable.Point.__init__")["parent_id"] == suite.one("test_unstable.Point")["id"]
    assert suite.one("test_unstable.Point")["kernel_id"] != suite.one("test_unstable.Scale")["kernel_id"]


@pytest.mark.parametrize("kernel", ["test_cpu.cached", *(["test_cuda.cached", "scale"] if HAVE_CUDA else [])])
def test_a_cache_load_is_a_compilation_of_the_same_kernel(suite, kernel):
    built, loaded = suite.named(kernel)
    assert built["cache"] == "miss"
    assert loaded["cache"] == "disk"
    assert built["kernel_id"] == loaded["kernel_id"]
    assert {"cache", "codegen"} <= set(built["phases"])
    assert not {"typing", "lowering", "codegen"} & set(loaded["phases"])


def test_the_users_caches_are_not_touched(suite):
    assert not (suite.path / "own-cache").exists()
    assert not list(suite.path.rglob("*.nb[ic]"))


def test_failed_compiles(suite):
    failed = {each["kernel"] for each in suite.compilations if each["failed"]}
    assert failed == ({"test_cpu.broken", "test_cuda.broken"} if HAVE_CUDA else {"test_cpu.broken"})


def test_compiles_during_import_and_collection(suite):
    assert [each["kernel"] for each in suite.compilations if each["test"] is None] == [
        "conftest.early",
        "test_cpu.eager",
    ]
    assert "load registries" in suite.passes(suite.one("conftest.early"))


@pytest.mark.parametrize("name", ["ahead", "every", "just_in_time", "bundled"])
@needs_cuda
def test_cuda_kernels_reach_nvvm(suite, name):
    kernel = suite.one(f"test_cuda.{name}")
    assert kernel["compiler"] == "numba-cuda"
    assert kernel["parent_id"] is None
    assert set(kernel["phases"]) >= {"frontend", "typing", "lowering", "codegen"}
    assert ("validate" in kernel["phases"]) == (name != "bundled")  # the bundled compiler validates only when asked
    assert suite.passes(kernel)["nvvm"][1] > 0


@needs_cuda
def test_cuda_device_functions_and_linking(suite):
    callers = [suite.one("test_cuda.ahead"), suite.one("test_cuda.just_in_time")]
    assert [each["parent_id"] for each in suite.named("test_cuda.twice")] == [each["id"] for each in callers]
    phase, size = suite.passes(callers[1])["nvjitlink"]
    assert phase == "link"
    assert size > 0


@needs_cuda
def test_cupy(suite):
    kernel = suite.one("direct")
    assert kernel["compiler"] == "cupy"
    assert kernel["signature"] == "(float* a)"
    assert kernel["file"] == "test_cupy.py"
    assert suite.passes(kernel)["nvrtc"] == ("codegen", kernel["input_size"])
    assert kernel["input_size"] == suite.named("scale")[0]["input_size"] > 0


def test_ids_are_the_same_in_another_process_checkout_and_order(suite, project):
    def kernels(compilations):
        ours = [each for each in compilations if (each["test"] or "").startswith("test_unstable")]
        return sorted((each["kernel"], each["signature"], each["kernel_id"]) for each in ours)

    project.write(test_unstable="\n\n" + UNSTABLE, conftest="def pytest_collection_modifyitems(items): items.reverse()")
    again = kernels(project.run().report["compilations"])
    assert again == kernels(suite.compilations)
    assert ("test_unstable.apply", "(test_unstable.square, float64)") in [each[:2] for each in again]
    assert not [each for each in suite.compilations if re.search(r"0x|#|/", each["kernel"] + each["signature"])]


def test_generated_code_is_unchanged_and_keep_uses_the_users_cache(project):
    project.write(
        test_code="""
        import os, re
        from numba import cuda, njit

        def add(x):
            return x + 1

        def kernel(a):
            a[0] += 1

        def test_code():
            built = njit("int64(int64)")(add)
            code = built.inspect_asm(built.signatures[0]) + cuda.compile_ptx(kernel, "void(int64[:])", cc=(9, 0))[0]
            with open("code.txt", "a") as file:
                file.write(code + "<end>")
            assert njit(cache=True)(add)(1) == 2
        """
    )
    project.pytest().assert_outcomes(passed=1)
    cache = {path: path.read_bytes() for path in project.path.rglob("*.nb[ic]")}
    kept = project.run("--compile-timing-cache=keep")
    off, on, _ = (project.path / "code.txt").read_text().split("<end>")
    assert on == off
    assert [each["cache"] for each in kept.report["compilations"]] == ["off", "off", "disk"]
    assert cache == {path: path.read_bytes() for path in project.path.rglob("*.nb[ic]")}


def test_a_missing_hook_or_a_failure_of_ours_marks_the_run_and_the_tests_go_on(project):
    project.write(test_it="def test_it(): pass")
    project.pytest("--compile-timing-save=main")
    project.write(
        # A plugin named with -p comes in before ours is switched on.
        older="import numba.np.ufunc.parallel as module; del module._launch_threads",
        test_it="""
        from numba import njit
        from pytest_compiletime.compilers.numba import pipeline

        def test_it(monkeypatch):
            monkeypatch.setattr(pipeline, "instructions", None)
            assert njit(cache=True)(lambda: 1)() == 1
        """,
    )
    result = project.run(
        "-p", "older", "-W", "error", "--compile-timing-baseline=main", "--compile-timing-min-delta=1h"
    )
    assert result.ret == 1
    assert " passed, 1 compile-time failure" in result.outlines[-1]
    assert result.report["verdict"] == "inconclusive"
    result.assert_outcomes(passed=1)
    assert "this version of numba has no numba.np.ufunc.parallel:_launch_threads" in result.text
    assert "recording failed in numba.core.codegen:CPUCodeLibrary.add_ir_module: TypeError" in result.text
    assert [each["cache"] for each in result.report["compilations"]] == ["miss"]
    assert not list(project.path.rglob("*.nb[ic]"))


def test_the_cuda_simulator_never_passes_blind(project, monkeypatch):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    project.write(test_it="def test_it(): pass")
    project.pytest("--compile-timing-save=main")
    project.write(test_it="from numba import cuda\ndef test_it(): cuda.jit(lambda: None)[1, 1]()")
    result = project.run("--compile-timing-baseline=main")
    assert result.ret == 1
    assert result.report["verdict"] == "inconclusive"
    assert "CUDA simulator is on" in result.text
    assert "has no" not in result.text
