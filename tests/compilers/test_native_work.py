"""The native allocations and the targets of the real compilers."""

import re

import pytest
from installed import needs, needs_cuda, needs_native_counter
from reading import KEEP_SPANS, record

pytestmark = needs_native_counter

NUMBA = """
from numba import njit

@njit
def callee(x):
    return x * x

@njit
def caller(n):
    return sum([callee(i) for i in range(n)])

def test_caller():
    assert caller(3) == 5

def test_callee():
    assert callee(2) == 4
"""

CUDA = """
import math, os

import cupy
from numba import cuda

MORE = "MORE" in os.environ

def compile_cpp(name, body, before=""):
    cupy.RawKernel(f'{before}\\nextern "C" __global__ void {name}(float* a) {{ {body} }}', name).compile()

def first(a):
    a[0] = math.sin(a[1])

def last(a):
    a[0] = math.cos(a[1])

def older(a):
    a[0] = 1

def test_first():
    cuda.jit("void(float32[::1])")(first)

def test_unroll():
    loop = "for (int i = 0; i < 512; i++) a[0] = sinf(a[0]) * a[i];"
    compile_cpp("unroll", f"\\n#pragma unroll {8 if MORE else 4}\\n{loop}")

def test_header(tmp_path):
    (tmp_path / "deep.h").write_text(f'''
        template <int N> __device__ float nest(float x) {{ return sinf(nest<N - 1>(x)); }}
        template <> __device__ float nest<0>(float x) {{ return x; }}
        const int DEPTH = {6 if MORE else 3};
    ''')
    compile_cpp("header", "a[0] = nest<DEPTH>(a[1]);", f'#include "{tmp_path}/deep.h"')

def test_explicit_architecture():
    cuda.compile_ptx(older, "void(float32[::1])", cc=(8, 0))

def test_last():
    cuda.jit("void(float32[::1])")(last)
"""

TRITON = """
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def nvidia(x):
    tl.store(x, tl.load(x) + 1)

@triton.jit
def amd(x):
    tl.store(x, tl.load(x) + 1)

def test_both():
    for kernel, target in ((nvidia, GPUTarget("cuda", 90, 32)), (amd, GPUTarget("hip", "gfx942", 64))):
        triton.compile(triton.compiler.ASTSource(kernel, {"x": "*fp32"}), target=target)
"""

LOOPY = """
import loopy as lp

def test_fill():
    kernel = lp.make_kernel("{[i]: 0<=i<n}", "a[i] = 1", name="fill", target=lp.CTarget(), lang_version=(2018, 2))
    lp.generate_code_v2(kernel)
"""

JAX = """
import jax

def test_double():
    jax.jit(lambda x: 2 * x)(1.0)
"""

# The driver is there, so NVRTC may answer from its cache.
REPEATED = """
from cupy.cuda import compiler
from pytest_compiletime.compilers import driver_cache

driver_cache._has_driver = lambda: True

def test_repeated():
    for name in ("once", "twice", "twice"):
        compiler._NVRTCProgram(f"__global__ void {name}() {{}}").compile(("-arch=compute_90",))
"""


def counts(span):
    costs = span.costs.items()
    return {phase: cost.native_allocations for phase, cost in costs if cost.native_allocations is not None}


def test_llvm_repeats_wherever_a_callee_compiles_and_its_target_follows_the_cpu(project):
    project.write(conftest=KEEP_SPANS, test_numba=NUMBA)
    inside = record(project)
    earlier = record(project, REVERSE="1")
    assert inside["callee"].parent_id is not None
    assert earlier["callee"].parent_id is None
    for name in ("caller", "callee"):
        assert counts(inside[name]).keys() == {"optimize", "link", "codegen"}
        assert min(counts(inside[name]).values()) > 100
        assert counts(earlier[name]) == pytest.approx(counts(inside[name]), rel=0.02)
    assert re.fullmatch(r"[\w-]+\+[0-9a-f]{6}", inside["callee"].target)
    assert inside["callee"].target == earlier["caller"].target

    generic = record(project, "-k", "test_callee", NUMBA_CPU_NAME="generic")
    assert generic["callee"].target.startswith("generic+")


@needs_cuda
def test_nvidias_compilers_repeat_in_any_order_and_show_more_work_from_the_same_size(project):
    project.write(conftest=KEEP_SPANS, test_cuda=CUDA)
    before = record(project, "--compile-timing-arch=sm_90")
    after = record(project, "--compile-timing-arch=sm_90", REVERSE="1", MORE="1")
    for name in ("first", "last"):
        assert counts(before[name]).keys() == {"validate", "codegen", "link"}
        assert min(counts(before[name]).values()) > 100
        # What NVVM and nvJitLink still do only once is under a thousand allocations, or about 2 ms.
        assert counts(after[name]) == pytest.approx(counts(before[name]), abs=1500)
    for name in ("unroll", "header"):
        assert after[name].input_size == before[name].input_size
        assert after[name].native_allocations > 1.2 * before[name].native_allocations
    assert before["older"].target == "sm_80"
    assert before["first"].target == before["unroll"].target != ""


@needs_cuda
def test_what_the_drivers_cache_may_answer_has_no_count(project):
    project.write(conftest=KEEP_SPANS, test_repeated=REPEATED)
    cold = record(project)
    assert cold["once"].native_allocations > 0
    assert cold["twice"].native_allocations is None
    assert record(project, "--compile-timing-cache=keep")["once"].native_allocations is None


@needs("triton")
def test_triton_is_counted_but_for_its_subprocess(project):
    project.write(conftest=KEEP_SPANS, test_triton=TRITON)
    spans = record(project)
    for name, target in (("nvidia", "sm_90"), ("amd", "gfx942")):
        assert spans[name].target == target
        assert counts(spans[name]).keys() == {"optimize", "lowering", "codegen"}
        assert min(counts(spans[name]).values()) > 100


@needs("loopy")
def test_isl_is_counted_and_has_no_target(project):
    project.write(conftest=KEEP_SPANS, test_loopy=LOOPY)
    span = record(project)["fill"]
    assert counts(span)["codegen"] > 100
    assert span.target == ""


@needs("jax")
def test_xla_has_a_target_and_its_threads_are_counted(project):
    project.write(conftest=KEEP_SPANS, test_jax=JAX)
    span = record(project, JAX_PLATFORMS="cpu")["<lambda>"]
    assert re.fullmatch(r"cpu .+\+[0-9a-f]{6}", span.target)
    # It makes three a microsecond or so, and the calling thread only a small part of those.
    assert span.costs["codegen"].native_allocations > 10_000
    assert span.costs["frontend"].rough_work == span.costs["frontend"].allocations > 0
