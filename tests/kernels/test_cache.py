import json
import os
import random
import re
import struct
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from devices import pretend_device

from pytest_compiletime.kernels import CacheWarning, KernelCompiler
from pytest_compiletime.kernels.cache.levels import Disk

cuda = pytest.importorskip("numba.cuda")
pytestmark = pytest.mark.filterwarnings("error::pytest_compiletime.kernels.CacheWarning")

SIGNATURE = "void(float64[::1])"
PRELUDE = """\
import collections, enum, math, operator
import numpy as np
from numba import cuda, njit
from numba.cuda.extending import intrinsic, overload, overload_method, register_jitable
"""


def module(source, name="kern", **given):
    made = types.ModuleType(name)
    vars(made).update(given)
    exec(PRELUDE + source, vars(made))
    return made


def instructions(ptx):
    """Without symbol names, which carry a counter."""
    return re.sub(r"\b(_Z|__local_depot|_cudapy_|\$?str)\w*", "symbol", re.sub(r"//.*", "", ptx))


def holds(ptx, number):
    bits = struct.pack(">d", number)
    return f"0d{bits.hex().upper()}" in ptx or f" {int.from_bytes(bits)};" in ptx


LIBRARY = {
    "scale": "SCALE = {}",
    "offset": "OFFSET = {}",
    "table": "TABLE = np.array([1, {}])",
    "pair": "PAIR = collections.namedtuple('Pair', 'a b')(1, {})",
    "nested": "NESTED = ((1.0, 2.0), ({}, 4.0))",
    "mode": "class Mode(enum.Enum):\n    FAST = {}",
    "leaf": "@cuda.jit(device=True)\ndef leaf(x, y={}): return x * SCALE + y",
    "fixed": "@cuda.jit('float64(float64)', device=True)\ndef fixed(x): return x * {}",
    "cpu": "@njit\ndef cpu(x): return x + {} + SCALE",
    "jitable": "@register_jitable\ndef jitable(x): return leaf(x) * {}",
    "closure": "closure = (lambda k: cuda.jit(device=True)(lambda x: x * k))({})",
    "unrelated": "def unrelated(): return {}",
}
KERNEL = """
@cuda.jit(device=True)
def middle(x): return lib.leaf(x) + lib.cpu(x) + lib.jitable(x) + lib.closure(x) + lib.fixed(x)
def kernel(a):
    a[0] = middle(a[1]) + lib.OFFSET + lib.TABLE[cuda.grid(1)] + lib.PAIR.b + lib.NESTED[1][0]
    a[2] = a[3] * lib.Mode.FAST.value
"""


@pytest.mark.parametrize("seed", range(2))
def test_the_cache_always_equals_a_fresh_compile(seed, tmp_path, monkeypatch):
    """The reference is built from new modules, so it can share no remembered value with the live ones."""
    # A device function with a signature compiles as it is decorated, and asks for a device.
    pretend_device(monkeypatch)
    rng = random.Random(seed)
    state = dict.fromkeys(LIBRARY, "2.0")

    def fresh_library():
        return module("\n".join(LIBRARY[name].format(value) for name, value in state.items()), "lib")

    lib = fresh_library()
    live = module(KERNEL, lib=lib)
    compiler, cold = KernelCompiler(tmp_path, positions="none"), KernelCompiler(cache=False, positions="none")
    references = {}

    def check():
        reached = tuple(value for name, value in state.items() if name != "unrelated")
        kernel = rng.choice([compiler, KernelCompiler(tmp_path, positions="none")]).compile(live.kernel, SIGNATURE)
        assert (kernel.cache == "miss") == (reached not in references), (state, kernel.miss_reason)
        if reached not in references:
            references[reached] = instructions(cold.compile(module(KERNEL, lib=fresh_library()).kernel, SIGNATURE).ptx)
        assert instructions(kernel.ptx) == references[reached], state

    check()
    for name in rng.sample(list(LIBRARY), len(LIBRARY)):
        before = state[name]
        after = rng.choice(["3.0", "0.0", "-0.0", "2.0000000000000004"] + ["2"] * (name != "nested"))
        for state[name] in [after, before][: rng.randint(1, 2)]:
            exec(LIBRARY[name].format(state[name]), vars(lib))
            check()


SHARED = """
K = 3.0
@cuda.jit(device=True)
def shared(x): return x * K
def one(a): a[0] = shared(a[1])
def two(a): a[1] = shared(a[0])
def apart(a): a[0] = 1
"""


def test_a_rebinding_invalidates_only_what_reaches_it_and_is_named():
    m, compiler = module(SHARED), KernelCompiler()
    assert compiler.compile(m.one, SIGNATURE).miss_reason == "not compiled before"
    compiler.compile(m.apart, SIGNATURE)
    m.K = 5.0
    kernel = compiler.compile(m.one, SIGNATURE)
    assert kernel.miss_reason == "K in kern.shared changed from 3.0 to 5.0"
    assert holds(kernel.ptx, 5.0)
    assert compiler.compile(m.apart, SIGNATURE).cache == "memory"
    assert not m.shared.overloads


def test_an_array_edited_in_place():
    m, compiler = module("T = np.ones(2)\ndef k(a): a[0] = T[1]"), KernelCompiler()
    compiler.compile(m.k, SIGNATURE)
    m.T[1] = 7
    assert compiler.compile(m.k, SIGNATURE).miss_reason == "T in kern.k changed"


@pytest.mark.parametrize(("cache", "times"), [(True, 1), (False, 2)])
def test_a_shared_device_function_is_typed_once_unless_the_cache_is_off(cache, times, monkeypatch):
    from numba.cuda import dispatcher

    m, typed, stock = module(SHARED), [], dispatcher.compile_cuda
    monkeypatch.setattr(dispatcher, "compile_cuda", lambda fn, *a, **kw: typed.append(fn) or stock(fn, *a, **kw))
    for kernel in (m.one, m.two):
        KernelCompiler(cache=cache).compile(kernel, SIGNATURE)
    assert typed.count(m.shared.py_func) == times


@pytest.mark.parametrize(("positions", "cache"), [("none", "memory"), ("light", "miss")])
def test_a_comment_above(positions, cache):
    compiler = KernelCompiler(positions=positions)
    compiler.compile(module(SHARED).one, SIGNATURE)
    assert compiler.compile(module("# a comment\n" + SHARED).one, SIGNATURE).cache == cache


@pytest.mark.parametrize("change", [{"arch": "sm_80"}, {"positions": "full"}, {"validate": True}])
def test_the_whole_job_is_in_the_key(change, tmp_path):
    m = module(SHARED)
    KernelCompiler(tmp_path, "sm_90").compile(m.apart, SIGNATURE)
    kernel = KernelCompiler(tmp_path, **{"arch": "sm_90", **change}).compile(m.apart, SIGNATURE)
    assert kernel.miss_reason.endswith(f"to {next(iter(change.values()))}")


def test_what_cannot_be_fingerprinted_is_named_and_built_afresh():
    m, compiler = module("def k(a):\n    alias = me\n    a[0] = alias.K"), KernelCompiler()
    m.me = m
    for m.K in (3.0, 5.0):
        with pytest.warns(CacheWarning, match="the module kern"):
            kernel = compiler.compile(m.k, SIGNATURE)
        assert kernel.cache == "off"
        assert holds(kernel.ptx, m.K)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"ret", b"nop")]
)
def test_a_damaged_entry_is_a_miss(damage, tmp_path):
    m = module(SHARED)
    KernelCompiler(tmp_path).compile(m.apart, SIGNATURE)
    for path in tmp_path.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert [KernelCompiler(tmp_path).compile(m.apart, SIGNATURE).cache for _ in range(2)] == ["miss", "disk"]


def test_the_oldest_use_goes_first_and_other_files_stay(tmp_path):
    (tmp_path / "notes").write_bytes(bytes(9000))
    disk, keys = Disk(str(tmp_path), 3500), [str(n) * 32 for n in range(4)]
    for key in keys[:3]:
        disk.write(key, bytes(1000))
    disk.read(keys[0])
    disk.write(keys[3], bytes(1000))
    assert [disk.read(key) is not None for key in keys] == [True, False, True, True]
    assert (tmp_path / "notes").exists()


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    m, compiler = module(SHARED), KernelCompiler(tmp_path / "file")
    with pytest.warns(CacheWarning, match="cannot write"):
        compiler.compile(m.apart, SIGNATURE)
    assert compiler.compile(m.apart, SIGNATURE).cache == "memory"


def python(code, *args, cwd=None):
    done = subprocess.run([sys.executable, "-c", code, *map(str, args)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_racing_processes_never_see_half_an_entry(tmp_path):
    code = """import sys
from pytest_compiletime.kernels.cache.levels import Disk
disk = Disk(sys.argv[1], 2**30)
for n in range(200):
    disk.write("a" * 32, bytes([n]) * 200_000)
    assert len(set(disk.read("a" * 32))) == 1
"""
    with ThreadPoolExecutor() as pool:
        list(pool.map(python, [code] * 3, [tmp_path] * 3))
    assert len(os.listdir(tmp_path)) == 1


def test_another_checkout_in_a_new_process_hits_with_its_own_paths_and_no_numba(tmp_path):
    code = """import json, sys, kern
from pytest_compiletime.kernels import KernelCompiler
k = KernelCompiler(sys.argv[1]).compile(kern.k, "void(float64[::1])")
if sys.argv[2] == "link": k.cubin
print(json.dumps([k.cache, k.ptx, "numba" in sys.modules]))
"""
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "kern.py").write_text("import math\ndef k(a): a[0] = math.sqrt(a[1])")

    def run(folder, link):
        return json.loads(python(code, tmp_path / "cache", link, cwd=tmp_path / folder))

    cache, ptx, _ = run("first", "link")
    assert cache == "miss"
    assert str(tmp_path / "first" / "kern.py") in ptx
    assert run("first", "link") == ["disk", ptx, False]
    assert run("second", "") == ["disk", ptx.replace(str(tmp_path / "first"), str(tmp_path / "second")), False]


def test_linked_files_are_in_the_key_and_link_after_a_disk_hit(tmp_path):
    file, cubins = tmp_path / "f.cu", set()
    m = module(f"f = cuda.declare_device('f', 'float64()', link={str(file)!r})\ndef k(a): a[0] = f()")
    for number in (1, 2):
        file.write_text(f'extern "C" __device__ int f(double *r) {{ *r = {number}; return 0; }}')
        kernels = [KernelCompiler(tmp_path).compile(m.k, SIGNATURE) for _ in range(2)]
        assert [kernel.cache for kernel in kernels] == ["miss", "disk"]
        cubins.add(kernels[1].cubin)
    assert len(cubins) == 2


def test_headers_at_any_depth(tmp_path):
    pytest.importorskip("cupy")
    (tmp_path / "outer.h").write_text('#include "inner.h"\n')

    def build(inner, above=""):
        (tmp_path / "inner.h").write_text(inner)
        source = above + "#include <outer.h>\n__global__ void k(double *x) { *x = K; }"
        return KernelCompiler(tmp_path / "cache").compile_source(source, "k", include_dirs=[tmp_path])

    first, again = build("#define K 3.0\n"), build("#define K 3.0 // three\n", "// note\n")
    assert again.cache == "disk"
    assert again.cubin == first.cubin
    assert again.parameters == first.parameters
    edited = build("#define K 5.0\n")
    assert edited.miss_reason == "the header inner.h changed"
    assert edited.cubin != first.cubin
    with pytest.warns(CacheWarning, match="#include NAME"):
        assert build("#define K 3.0\n", "#define NAME <inner.h>\n#include NAME\n").cache == "off"


def test_each_call_is_recorded_once(project):
    project.write(
        test_it="""
        from numba import cuda
        from pytest_compiletime.kernels import KernelCompiler

        @cuda.jit(device=True)
        def half(x): return x / 2
        def k(a): a[0] = half(a[1])

        def test_ours(tmp_path):
            first = KernelCompiler(tmp_path)
            for compiler in (first, first, KernelCompiler(tmp_path), KernelCompiler(cache=False)):
                compiler.compile(k, "void(f4[::1])").cubin
                compiler.compile_source("__global__ void c() {}", "c")
        """
    )
    result = project.run()
    assert result.ret == 0
    seen = {}
    for each in result.report["compilations"]:
        seen.setdefault((each["kernel"], each["signature"]), []).append(each["cache"])
    assert seen["test_it.k", "(float32[::1])"] == seen["c", "()"] == ["miss", "memory", "disk", "off"]
    assert seen["test_it.k", "(float32[::1]) link"] == ["miss", "off"]
    assert len(seen["test_it.half", "(float32)"]) == 2


def test_numbas_private_names_are_where_we_read_them():
    from pytest_compiletime.kernels.frontend import build, extensions, numba_state

    KernelCompiler().compile(module(SHARED).apart, SIGNATURE)
    classes = [place for places in numba_state._CLASSES.values() for place in places]
    settings = [(build.cuda.config.__name__, name) for name in numba_state.SETTINGS if name != "CUDA_ENABLE_NRT"]
    wanted = [*classes, *extensions.REGISTRIES, *settings]
    assert [place for place in wanted if not hasattr(sys.modules.get(place[0]), place[1])] == []
    assert numba_state.settings() == {}


@pytest.mark.parametrize(
    "source",
    [
        "@cuda.jit(device=True, inline='always')\ndef f(x): return x * K\ndef k(a): a[0] = f(a[1])",
        "@cuda.jit(device=True)\ndef f(x): return x * K\nFS = (f,)\ndef k(a): a[0] = FS[0](a[1])",
        "@cuda.jit(device=True)\ndef f(x): return K if x < 1 else x * f(x - 1)\ndef k(a): a[0] = f(a[1])",
        "def k(a):\n    def inner(x): return x * K\n    a[0] = inner(a[1])",
        "from numba.cuda.random import uint64_to_unit_float64 as u\ndef k(a): a[0] = u(np.uint64(a[1])) * a[2] + K",
    ],
    ids=["inlined", "in a tuple", "recursive", "inner function", "numba's own"],
)
def test_other_ways_to_reach_a_global(source):
    # numba-cuda finds a recursive call's target by way of a module that is really loaded.
    m, compiler = module(source, __name__), KernelCompiler()
    for m.K, cache in [(3.0, "miss"), (5.0, "miss"), (3.0, "memory")]:
        kernel = compiler.compile(m.k, SIGNATURE)
        assert kernel.cache == cache
        assert holds(kernel.ptx, m.K)


@pytest.mark.parametrize("folder", ["with space", "naïve"])
def test_paths_are_rewritten_as_a_compile_would_write_them(folder, tmp_path):
    def files(compiler, where):
        namespace = {}
        exec(compile("def k(a): a[0] = 1", str(tmp_path / where / "k.py"), "exec"), namespace)
        kernel = compiler.compile(namespace["k"], SIGNATURE)
        return kernel.cache, re.findall(r"\.file.*", kernel.ptx)

    compiler = KernelCompiler()
    files(compiler, "plain")
    assert files(compiler, folder) == ("memory", files(KernelCompiler(cache=False), folder)[1])
