"""Small projects with one planted regression each, for gate_catches.py. A project maps file names to their text."""

import subprocess
from dataclasses import dataclass

KERNEL = """
@njit
def {name}(x, scale=1.0):
    total = 0.0
{body}
    return total * scale{tail}
"""
TEST = """
def test_{name}():
    assert lib.{name}(np.ones((99, 2)), 2.0) > 0
"""


def numba_project(sizes, tail="", every="", library="", test=""):
    """Return a project with one kernel and one test for each of `sizes`, which maps names to numbers of lines.

    `tail` is added to the result of the kernel `a`, and `every` to that of each kernel. `test` is added to the test of
    `a`, and `library` to the kernels' module.
    """
    kernels = "import numpy as np\nfrom numba import njit\n"
    tests = "import lib, numba, numpy as np\n"
    for name, size in sizes.items():
        body = "\n".join(f"    total += x[{i}, 0] * x[{i + 1}, 1]" for i in range(size))
        kernels += KERNEL.format(name=name, body=body, tail=every + (tail if name == "a" else ""))
        tests += TEST.format(name=name) + (test if name == "a" else "")
    return {"lib.py": kernels + library, "test_lib.py": tests}


CUDA_TEST = '''
import os, cupy

SOURCE = """
#include "wave.h"
#include "{header}"
extern "C" __global__ void wave(const float* a, float* out) {{
    float s = 0;
    {body}
    out[threadIdx.x] = s;
}}
"""

def test_wave():
    cupy.RawKernel(SOURCE, "wave", options=("-I" + os.path.dirname(__file__),)).compile()
'''
WAVE_HEADER = """
template <int N> __device__ float nest(const float* a, float s) {{ return nest<N - 1>(a, sinf(s) * a[N] + expf(s)); }}
template <> __device__ float nest<0>(const float* a, float s) {{ return s; }}
constexpr int DEPTH = {depth};
"""
LOOP = """#pragma unroll {unroll}
    for (int i = 0; i < {trips}; i++) s = sinf(s) * a[i + threadIdx.x] + expf(s);"""
HEADER_FUNCTION = "__device__ inline float f{0}(float x) {{ return x > {0} ? sinf(x) * {0} : expf(x) + {0}; }}\n"
# The functions in each header. The kernel calls none of them. They are so many that a fifth of the time is well over
# the gate's minimum of 20 ms on a fast CPU too.
HEADERS = {"empty.h": 0, "light.h": 18000, "heavy.h": 23100}


def cuda_project(body, header="empty.h", depth=1):
    """Return a project with one CuPy kernel. Its source has as many tokens whatever the header and the depth."""
    functions = "".join(HEADER_FUNCTION.format(number) for number in range(HEADERS[header]))
    return {
        "test_wave.py": CUDA_TEST.format(header=header, body=body),
        "wave.h": WAVE_HEADER.format(depth=depth),
        header: functions,
    }


def unrolled(factor):
    # Both factors that are used divide the number of trips, so neither has a loop for the remainder.
    return cuda_project(LOOP.format(unroll=factor, trips=1280))


@dataclass(frozen=True)
class Edit:
    """A project before and after an edit, and the kernel and cause that the gate must blame."""

    before: dict[str, str]
    after: dict[str, str]
    kernel: str
    cause: str = "more-work"


SIZES = {"a": 20, "b": 4, "c": 4, "d": 4, "e": 4}
TINY = dict.fromkeys(SIZES, 1)  # so that 15% of each stays below the minimum
PLAIN = numba_project(SIZES)
EAGER = "\n@njit('f8(f8[:])')\ndef eager(x):\n    return x[0] + x[1]\n"
REBUILD = "    for _ in range(2):\n        numba.njit(lib.a.py_func)(np.ones((99, 2)), 2.0)\n"
NUMBA_EDITS = {
    "20% more work in one kernel": Edit(PLAIN, numba_project(SIZES | {"a": 24}), "lib.a"),
    "an omitted default argument": Edit(
        PLAIN, numba_project(SIZES, test="    lib.a(np.ones((99, 2)))\n"), "lib.a", "new-signature"
    ),
    "another array layout": Edit(
        PLAIN, numba_project(SIZES, test="    lib.a(np.ones((2, 99)).T, 2.0)\n"), "lib.a", "new-signature"
    ),
    "rebuilt on every call": Edit(PLAIN, numba_project(SIZES, test=REBUILD), "lib.a", "recompiled"),
    "a new eager compile at import": Edit(PLAIN, numba_project(SIZES, library=EAGER), "lib.eager", "new-kernel"),
    "a heavy library routine": Edit(PLAIN, numba_project(SIZES, tail=" + np.median(x)"), "lib.a", "new-kernel"),
    "15% more work in every kernel": Edit(numba_project(TINY), numba_project(TINY, every=" + x[0, 0]"), "all kernels"),
}
NESTED = "s = nest<DEPTH>(a, a[0]);"
NATIVE_EDITS = {
    "an unroll factor": Edit(unrolled(16), unrolled(20), "wave"),
    "a template depth in a header": Edit(cuda_project(NESTED, depth=17), cuda_project(NESTED, depth=20), "wave"),
    "a heavier #include": Edit(cuda_project("", "light.h"), cuda_project("", "heavy.h"), "wave"),
}

# Uses up `percent` of the CPU time that the thread has taken since the last call. A slowdown is thus the same share
# of a compilation at any speed of the machine. It is in C so that it allocates nothing and makes no Python call.
SPIN = """
#include <time.h>
static long long last;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

void spin(int percent) {
    long long began = now();
    long long until = began + (began - last) * percent / 100;
    while ((last = now()) < until)
        for (volatile int i = 0; i < 5000; i++) {}
}
"""
# The same Python code runs with and without a slowdown. Only the number that it gives to `spin` differs.
SLOWDOWN = """
import ctypes, gc
from numba.core import event

PERCENTS = {percents}
spin = ctypes.PyDLL("{library}").spin

class AfterPass(event.Listener):
    percent = 0

    def on_start(self, started):
        pass

    def on_end(self, ended):
        spin(AfterPass.percent)

class AroundKernel(AfterPass):
    def on_start(self, started):
        AfterPass.percent = PERCENTS[started.data["dispatcher"].__name__]
        spin(0)

# numba's one-time set-up and full garbage collections are no kernel's time, so they must not be multiplied.
njit(lambda x: x[0, 0] * x[1, 1] + 1.0)(np.ones((2, 2)))
gc.freeze()
event.register("numba:run_pass", AfterPass())
event.register("numba:compile", AroundKernel())
"""


def build_spin(folder):
    """Compile the library that `slowed_project` needs, and return its path."""
    library = folder / "spin.so"
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", "-xc", "-", "-o", library], input=SPIN, text=True, check=True)
    return library


def slowed_project(library, sizes, percents):
    """Return a numba project in which each kernel in `percents` takes that much longer to compile, for no more work."""
    percents = dict.fromkeys(sizes, 0) | percents
    return numba_project(sizes, library=SLOWDOWN.format(percents=percents, library=library))
