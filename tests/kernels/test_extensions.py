"""A user's overloads and intrinsics are cached where all that they reach is known, and never otherwise."""

import subprocess
import sys

import pytest
from test_cache import SIGNATURE, holds, module

from pytest_compiletime.kernels import CacheWarning, KernelCompiler

pytestmark = pytest.mark.filterwarnings("error::pytest_compiletime.kernels.CacheWarning")

IMPORTS = """\
import os, random, time
from llvmlite import ir
from numba.cuda import cgutils, types
from numba.cuda.extending import overload_attribute
def f(x): pass
def k(a): a[0] = f(a[1])
"""


def overloading(body, before=""):
    """An overload of `f` that works out a number while compiling."""
    return f"{before}\n@overload(f)\ndef ov(x):\n    value = {body}\n    return lambda x: value\n"


def intrinsic(body, before=""):
    return (
        f"{before}\n@intrinsic\ndef f(typing_context, x):\n    value = {body}\n"
        "    return x(x), lambda context, builder, signature, args: ir.Constant(ir.DoubleType(), value)\n"
    )


# In each, the global K ends up in the kernel.
FOLLOWED = {
    "in the implementation": "@overload(f)\ndef ov(x): return lambda x: K",
    "while typing": overloading("K if isinstance(x, types.Float) else 0"),
    "through a helper": overloading("helper()", "def helper(): return max(K, np.float64(1))"),
    "through a callee": "@cuda.jit(device=True)\ndef g(): return K\n@overload(f)\ndef ov(x): return lambda x: g()",
    "through another overload": overloading("K") + "def g(x): pass\n@overload(g)\ndef ov2(x): return lambda x: f(x)\n"
    "def k(a): a[0] = g(a[1])",
    "from a device function": intrinsic("K") + "@cuda.jit(device=True)\ndef g(x): return f(x)\n"
    "def k(a): a[0] = g(a[1])",
    "an intrinsic's typing": intrinsic("K + 0 * cgutils.intp_t.width"),
    "an intrinsic's lowering": "@intrinsic\ndef f(t, x): return x(x), lambda c, *_: c.get_constant(types.float64, K)",
    "beside plain classes and callees": overloading(
        "K * Mode.A.value * PAIR.a if g and inner else 0",
        "Mode = enum.Enum('Mode', 'A')\nPAIR = collections.namedtuple('Pair', 'a')(1)\n"
        "@cuda.jit(device=True)\ndef g(): pass\n@intrinsic\ndef inner(t): pass",
    ),
    "a method": "@overload_method(types.Array, 'odd')\ndef m(a): return lambda a: K\ndef k(a): a[0] = a.odd()",
    "an attribute": "@overload_attribute(types.Array, 'even')\ndef m(a): return lambda a: K\ndef k(a): a[0] = a.even",
}


@pytest.mark.parametrize("source", FOLLOWED.values(), ids=FOLLOWED)
def test_a_change_is_a_miss_that_takes_effect_and_the_rest_are_hits(source):
    m, compiler = module(IMPORTS + source), KernelCompiler()
    for m.K, cache in [(3.0, "miss"), (3.0, "memory"), (5.0, "miss"), (3.0, "memory")]:
        kernel = compiler.compile(m.k, SIGNATURE)
        assert kernel.cache == cache
        assert holds(kernel.ptx, m.K)


@pytest.mark.parametrize("make", [overloading, intrinsic])
def test_a_table_is_read_again_at_every_call(make):
    m, compiler = module(IMPORTS + make("TABLE[x][0]", "TABLE = {types.float64: [3.0]}")), KernelCompiler()
    assert [compiler.compile(m.k, SIGNATURE).cache for _ in range(2)] == ["miss", "memory"]
    m.TABLE[m.types.float64][0] = 5.0
    kernel = compiler.compile(m.k, SIGNATURE)
    assert kernel.miss_reason.startswith("TABLE in kern.")
    assert holds(kernel.ptx, 5.0)


def test_the_options_of_an_overload_are_in_the_key():
    compiler = KernelCompiler()
    caches = []
    for options in ("", "", ", inline='always'", ", jit_options={'fastmath': True}"):
        m = module(f"{IMPORTS}@overload(f{options})\ndef ov(x): return lambda x: x")
        caches.append(compiler.compile(m.k, SIGNATURE).cache)
    assert caches == ["miss", "memory", "miss", "miss"]


@pytest.mark.parametrize("make", [overloading, intrinsic])
@pytest.mark.parametrize(
    ("body", "before", "named"),
    [
        ("float(os.environ.get('SCALE', 1))", "", "os.environ in"),
        ("time.time()", "", "time.time in"),
        ("random.random()", "", "random.random in"),
        ("np.random.rand()", "", "np.random.rand in"),
        ("float(id(x))", "", "id in"),
        ("float(len(open(os.devnull).read()))", "", "open in"),
        ("float(cuda.is_available())", "", "cuda.is_available in"),
        ("helper()", "def helper():\n    import os\n    return 1.0", "an import inside"),
        ("helper.scale", "def helper(): pass\nhelper.scale = 1.0", "a function with attributes"),
        ("f.__class__ and 1.0", "", "__class__"),
        ("Settings.scale", "class Settings: scale = 1.0", "Settings.scale"),
        ("Mode.A.scale()", "class Mode(enum.Enum):\n    A = 1\n    def scale(self): return 1.0", "Mode.scale"),
        ("g.scale", "@cuda.jit(device=True)\ndef g(): pass\ng.scale = 1.0", "the attribute scale"),
        ("Mode.A.scale", "Mode = enum.Enum('Mode', 'A')\nMode.A.scale = 1.0", "the attribute scale"),
        ("Pair._scale", "class Pair(collections.namedtuple('Pair', 'a')): _scale = 1.0", "Pair._scale"),
        ("KIND.metadata['scale']", "KIND = np.dtype('f8', metadata={'scale': 1.0})", ".metadata"),
        ("float(len(LOOP))", "LOOP = []\nLOOP.append(LOOP)", "holds itself"),
    ],
)
def test_what_could_read_anything_is_named_and_not_cached(make, body, before, named):
    m = module(IMPORTS + make(body, before))
    with pytest.warns(CacheWarning, match=named):
        assert KernelCompiler().compile(m.k, SIGNATURE).cache == "off"


def test_an_overload_that_only_a_string_leads_to_is_not_cached():
    m = module(
        IMPORTS + "@overload_attribute(types.Float, 'unnamed')\ndef hidden(x): return lambda x: 3.0\n"
        "@intrinsic\ndef f(typing_context, x):\n    typing_context.resolve_getattr(x, 'unnamed')\n"
        "    return x(x), lambda c, builder, signature, args: args[0]"
    )
    with pytest.warns(CacheWarning, match="kern.hidden: no name in the kernel's code leads to it"):
        assert KernelCompiler().compile(m.k, SIGNATURE).cache == "off"


def test_another_process_hits(tmp_path):
    script = tmp_path / "kern.py"
    script.write_text(
        "from numba.cuda.extending import intrinsic\n"
        + IMPORTS
        + intrinsic("TABLE['b'] + len(NAMES)", "TABLE = {'b': 2.0}\nNAMES = {'x', 'y', 'z', types.float32}")
        + "from pytest_compiletime.kernels import KernelCompiler\n"
        f"print(KernelCompiler('cache').compile(k, {SIGNATURE!r}).cache)"
    )
    runs = [subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True).strip() for _ in range(2)]
    assert runs == ["miss", "disk"]


def test_a_signature_with_a_mixed_tuple_is_cached():
    m, compiler = module("from numba import typeof\ndef k(a, pair): a[0] = pair[0] + pair[1]"), KernelCompiler()
    signature = (m.cuda.float64[::1], m.typeof((1, 2.25)))
    assert [compiler.compile(m.k, signature).cache for _ in range(2)] == ["miss", "memory"]
