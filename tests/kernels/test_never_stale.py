"""Routes to old code that no name in a kernel shows, and requests that must not be taken for others."""

import shutil
import subprocess
import sys
import types
import warnings
from pathlib import Path

import pytest
from devices import pretend_device

from pytest_compiletime.kernels import CacheWarning, KernelCompiler
from pytest_compiletime.kernels.fingerprint import headers, toolchain

pytest.importorskip("numba.cuda")
pytestmark = pytest.mark.filterwarnings("error::pytest_compiletime.kernels.CacheWarning")

SIGNATURE = "void(float64[::1])"
PRELUDE = """\
import operator, warnings
import numpy as np
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import overload
from pytest_compiletime.kernels import KernelCompiler
"""
FIVE = "4014000000000000"


def module(source):
    made = types.ModuleType("kern")
    exec(PRELUDE + source, vars(made))
    return made


def test_operators_of_the_users():
    """In a process of its own, since nothing can be taken out of numba's registries."""
    script = f"""
compiler = KernelCompiler()
def build(fn):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel = compiler.compile(fn, {SIGNATURE!r})
    assert (kernel.cache == "off") == any(kernel.miss_reason in str(each.message) for each in caught)
    return kernel.cache, "{FIVE}" in kernel.ptx or " {int(FIVE, 16)};" in kernel.ptx

def adds(a): a[0] = a[1] + a[2]
def subtracts(a): a[0] = a[1] - a[2]
def multiplies(a): a[0] = a[1] * a[2]

class Interval: pass
class IntervalType(types.Type): pass
ON = False
def wanted(x): return ON and x == types.float64
@overload(operator.add)
def _(x, y):
    if wanted(x): return lambda x, y: 5.0
@overload(operator.add)
def _(x, y):
    if isinstance(x, IntervalType):
        def add(x, y): return Interval()
        return add
assert [build(adds), build(adds)] == [("miss", False), ("memory", False)]
ON = True
assert [build(adds), build(adds)] == [("miss", True), ("memory", True)]
ON = False
assert build(adds) == ("memory", False)

# numba's helper for this divides floats, and is kept for the process.
def divides(a): a[0] = (complex(a[1], a[2]) / complex(a[3], a[4])).real
assert build(divides) == ("miss", False)
@overload(operator.truediv)
def divide(x, y):
    if x == types.float64: return lambda x, y: QUOTIENT
for QUOTIENT in (3.0, 5.0):
    assert build(divides) == ("miss", QUOTIENT == 5.0)

import argparse
SETTINGS = argparse.Namespace(on=False)
@overload(operator.sub)
def hidden(x, y):
    if SETTINGS.on and x == types.float64: return lambda x, y: 5.0
assert [build(subtracts), build(multiplies), build(multiplies)] == [("off", False), ("miss", False), ("memory", False)]
SETTINGS.on = True
assert build(subtracts) == ("off", True)

from numba.cuda.typing.templates import AbstractTemplate, infer_global, signature
NARROW = False
@infer_global(operator.matmul)
class Template(AbstractTemplate):
    def generic(self, args, kws):
        if NARROW: return signature(types.float32, *args)
for NARROW, cache in [(False, "miss"), (False, "memory"), (True, "miss"), ([], "off")]:
    assert build(multiplies)[0] == cache
"""
    done = subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("signature", "body", "before", "after", "cache"),
    [
        ("(float64,)", "K", "3", "5.0", "miss"),
        ("(float64,)", "K\n    if x > 1: return 1", "3.0", "5.0", "miss"),
        ("float64(float64)", "K", "3", "5.0", "miss"),
        ("float64(float64)", "K", "3.0", "5.0", "miss"),
        ("(float64,)", "K", "np.float32(3)", "5.0", "off"),
    ],
    ids=["a literal", "several returns", "declared", "the same type", "no telling"],
)
def test_the_return_type_of_an_explicit_signature(signature, body, before, after, cache, monkeypatch):
    pretend_device(monkeypatch)
    result, _, early = body.partition("\n")
    m = module(
        f"K = {before}\n@cuda.jit({signature!r}, device=True)\ndef f(x):\n{early}\n    return {result}\n"
        "def k(a): a[0] = f(a[1])"
    )
    compiler = KernelCompiler()
    assert compiler.compile(m.k, SIGNATURE).cache == "miss"
    m.K = float(after)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CacheWarning)
        kernel = compiler.compile(m.k, SIGNATURE)
    assert kernel.cache == cache
    assert FIVE in kernel.ptx or f" {int(FIVE, 16)};" in kernel.ptx
    assert any("the return type of f" in str(each.message) for each in caught) == (cache == "off")


def test_one_of_the_toolchains_modules_used_as_a_value():
    m = module("def k(a):\n    alias = np\n    a[0] = alias.pi")
    with pytest.warns(CacheWarning, match="the module numpy"):
        KernelCompiler().compile(m.k, SIGNATURE)


def test_a_forced_target_is_in_the_key(monkeypatch):
    m, compiler = module("def k(a): a[0] = 1"), KernelCompiler(arch="sm_90")
    with monkeypatch.context() as patch:
        patch.setattr(m.cuda.config, "FORCE_CUDA_CC", (8, 0))
        compiler.compile(m.k, SIGNATURE)
    kernel = compiler.compile(m.k, SIGNATURE)
    assert kernel.cache == "miss"
    assert ".target sm_90" in kernel.ptx


def test_spaces_in_a_signature():
    m, compiler = module("def k(a): a[0] = 1"), KernelCompiler()
    compiler.compile(m.k, SIGNATURE)
    assert compiler.compile(m.k, "void( float64 [::1] )").cache == "memory"
    with pytest.raises(TypeError, match="bad signature"):
        compiler.compile(m.k, "void(float 64[::1])")


@pytest.mark.parametrize(("text", "same"), [('asm("" :: "r"(1)); printf("ERROR");', True), ("assert(0);", False)])
def test_a_header_in_another_checkout(text, same, tmp_path):
    keys = []
    for folder in (tmp_path / "one", tmp_path / "two"):
        folder.mkdir()
        (folder / "f.h").write_text(text)
        keys.append(headers.parts("the source", "#include <f.h>", [str(folder)]))
    assert (keys[0] == keys[1]) == same


def test_odd_requests(tmp_path):
    m, compiler = module("def k(a): a[0] = 1\ndef g(a): yield 1"), KernelCompiler(bytes(tmp_path))
    compiler.compile(m.k, SIGNATURE)
    assert KernelCompiler(tmp_path).compile(m.k, SIGNATURE).cache == "disk"
    with pytest.raises(TypeError, match="cannot yield"):
        compiler.compile(m.g, SIGNATURE)
    with pytest.raises(TypeError, match="name of a __global__ function"):
        compiler.compile_source("__global__ void k() {}", None)


def test_an_edit_in_any_subfolder_of_our_own_compiler_changes_the_key(tmp_path):
    ours = Path(toolchain.__file__).parents[1]
    copy = shutil.copytree(ours, tmp_path / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
    digests = [toolchain.source_digest(copy)]
    assert digests[0] in toolchain.versions().values()
    for name in ("compiler.py", "frontend/build.py", "fingerprint/keys.py", "cache/artifact.py"):
        with open(copy / name, "a") as file:
            file.write("edited = True\n")
        digests.append(toolchain.source_digest(copy))
    assert len(set(digests)) == len(digests)
