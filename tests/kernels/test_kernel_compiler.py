import math
import os
import subprocess
import sys
import threading

import pytest

from pytest_compiletime.kernels import KernelCompiler

cuda = pytest.importorskip("numba.cuda")
pytest.importorskip("cupy")

VECTORS = "void(float32[::1], float32[::1])"
ELF = b"\x7fELF"

no_device = pytest.mark.skipif(cuda.is_available(), reason="needs a machine with no GPU")


def divide(out, x):
    i = cuda.grid(1)
    if i < out.size:
        out[i] /= x[i]


def new_caller():
    """A kernel whose device function has never been compiled."""

    @cuda.jit(device=True)
    def root(x):
        return math.sqrt(x)

    def caller(out, x):
        out[0] = root(x[0])

    return caller


@pytest.fixture
def compiler():
    return KernelCompiler(arch="sm_90")


@pytest.mark.parametrize("decorate", [lambda fn: fn, cuda.jit], ids=["plain", "jit"])
def test_compiles_to_ptx_and_cubin(compiler, decorate):
    kernel = compiler.compile(decorate(divide), VECTORS)
    assert f".visible .entry {kernel.symbol}(" in kernel.ptx
    assert "div.rn.f32" in kernel.ptx
    assert kernel.cubin.startswith(ELF)
    assert kernel.symbol.encode() in kernel.cubin
    assert kernel.cache == "miss"
    assert repr(kernel) == f"<Kernel {__name__}.divide for sm_90>"


def test_signature_may_be_numba_types(compiler):
    vector = cuda.types.float64[::1]
    for signature in [(vector, vector), cuda.types.void(vector, vector)]:
        assert "div.rn.f64" in compiler.compile(divide, signature).ptx


@pytest.mark.parametrize("arch", ["sm_75", "sm_90a", "sm_100"])
def test_arch_reaches_the_output(arch):
    kernel = KernelCompiler(arch=arch).compile(new_caller(), VECTORS)
    assert f".target {arch}\n" in kernel.ptx
    assert kernel.cubin.startswith(ELF)


@no_device
def test_default_arch_with_no_device():
    assert ".target sm_90\n" in KernelCompiler().compile(divide, VECTORS).ptx
    assert ".target sm_90\n" in KernelCompiler().compile_source("__global__ void k() {}", "k").ptx


def test_decorator_options_are_kept(compiler):
    ptx = compiler.compile(cuda.jit(fastmath=True, lineinfo=True, launch_bounds=128)(divide), VECTORS).ptx
    assert "div.approx.ftz.f32" in ptx
    assert ".loc" in ptx
    assert ".maxntid 128" in ptx


def test_links_once_and_only_on_demand(compiler, monkeypatch):
    from numba.cuda.cudadrv.driver import _Linker

    links = []
    complete = _Linker.complete
    monkeypatch.setattr(_Linker, "complete", lambda self: links.append(self) or complete(self))
    kernel = compiler.compile(divide, VECTORS)
    assert not links
    assert kernel.cubin is kernel.cubin
    assert len(links) == 1


def test_goes_through_the_entry_point_that_adapters_wrap(compiler, monkeypatch):
    from numba.cuda import compiler as module

    seen = []
    stock = module.compile
    monkeypatch.setattr(module, "compile", lambda fn, *a, **kw: seen.append(fn) or stock(fn, *a, **kw))
    compiler.compile(cuda.jit(divide), VECTORS)
    assert seen == [divide]


def test_device_functions_in_another_module(compiler, tmp_path, monkeypatch):
    (tmp_path / "far_callees.py").write_text(
        "import math\nfrom numba import cuda\n"
        "@cuda.jit(device=True)\ndef inner(x): return math.sqrt(x)\n"
        "@cuda.jit(device=True)\ndef outer(x): return inner(x) + x\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import far_callees

    def caller(out, x):
        out[0] = far_callees.outer(x[0])

    kernel = compiler.compile(caller, VECTORS)
    assert "sqrt.rn.f32" in kernel.ptx
    assert kernel.cubin.startswith(ELF)


def halves(x):
    x[0] = x[1] * x[2]


def reshapes(x):
    x[0] = x.reshape(4, -1)[1, 1]


def syncs_grid(x):
    cuda.cg.this_grid().sync()
    x[0] = 1


@pytest.mark.parametrize(("fn", "dtype"), [(halves, "float16"), (reshapes, "float32"), (syncs_grid, "float32")])
def test_links_what_numba_cuda_implements_in_cpp(compiler, fn, dtype):
    kernel = compiler.compile(fn, f"void({dtype}[::1])")
    assert ".extern .func" in kernel.ptx
    assert kernel.cubin.startswith(ELF)
    assert kernel.symbol.encode() in kernel.cubin
    assert kernel.cooperative == (fn is syncs_grid)


@pytest.mark.parametrize("named_by", ["declaration", "decorator"])
def test_links_the_users_own_cpp(compiler, named_by):
    link = [cuda.CUSource('extern "C" __device__ int twice(float *r, float x) { *r = 2 * x; return 0; }')]
    twice = cuda.declare_device("twice", "float32(float32)", link=link if named_by == "declaration" else None)

    @cuda.jit(link=link if named_by == "decorator" else ())
    def caller(out, x):
        out[0] = twice(x[0])

    assert b"twice" in compiler.compile(caller, VECTORS).cubin


@no_device
def test_stand_in_ends_with_a_failed_compile(compiler):
    def broken(out, x):
        out[0] = x.no_such_attribute

    with pytest.raises(Exception, match="no_such_attribute"):
        compiler.compile(broken, VECTORS)
    with pytest.raises(Exception, match=r"(?i)driver"):
        cuda.compile_ptx(new_caller(), VECTORS, cc=(9, 0))


@no_device
def test_stand_in_is_invisible_to_other_threads(compiler, monkeypatch):
    from numba.cuda import compiler as module
    from numba.cuda import dispatcher

    errors = []
    stock = module.compile

    def ask_for_the_device():
        try:
            dispatcher.get_current_device()
        except Exception as error:
            errors.append(str(error))

    def interleaved(*args, **kwargs):
        other = threading.Thread(target=ask_for_the_device)
        other.start()
        other.join()
        return stock(*args, **kwargs)

    monkeypatch.setattr(module, "compile", interleaved)
    assert "sqrt.rn.f32" in compiler.compile(new_caller(), VECTORS).ptx
    [error] = errors
    assert "driver" in error.lower()


@pytest.mark.parametrize("arch", ["90", "sm90", "compute_90", "sm_9", "sm_90x", "", 90, (9, 0)])
def test_malformed_arch(arch):
    with pytest.raises(ValueError, match="like 'sm_90'"):
        KernelCompiler(arch=arch)


@pytest.mark.parametrize(
    ("arch", "fix"), [("sm_20", "one of .*sm_90"), ("sm_99", "one of .*sm_90"), ("sm_80a", "use sm_80$")]
)
def test_unsupported_arch_is_not_rounded(arch, fix):
    with pytest.raises(ValueError, match=fix):
        KernelCompiler(arch=arch).compile(divide, VECTORS)
    with pytest.raises(ValueError, match=fix):
        KernelCompiler(arch=arch).compile_source("__global__ void k() {}", "k")


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("void(flaot32[::1], float32[::1])", "flaot32.*write it like"),
        ("void(float32[::1]", "write it like"),
        (None, "write it like"),
        ("float32(float32[::1], float32[::1])", "returns nothing"),
        ("void(float32[::1])", r"each of its parameters \(out, x\)"),
    ],
)
def test_bad_signature(compiler, signature, message):
    with pytest.raises(TypeError, match=f"bad signature .*divide.*{message}"):
        compiler.compile(divide, signature)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        ("__global__ void k() {}", "use compile_source"),
        (cuda.jit(device=True)(divide), "compile a kernel that calls it"),
        (cuda.jit(debug=True, opt=False)(divide), "use lineinfo=True"),
    ],
    ids=["source", "device", "debug"],
)
def test_not_a_kernel(compiler, fn, message):
    with pytest.raises(TypeError, match=message):
        compiler.compile(fn, VECTORS)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ('extern "C" __global__ void root(float *x) { *x = sqrtf(*x); }', "root"),
        ("namespace a { __global__ void root(float *x) { *x = sqrtf(*x); } }", "a::root"),
        ("template <class T> __global__ void root(T *x) { *x = sqrt(*x); }", "root<float>"),
        ("#include <cuda_fp16.h>\n__global__ void root(half *x) { *x = sqrtf(*x); }", "root"),
        ("#include <cupy/complex.cuh>\n__global__ void root(float *x) { *x = sqrtf(*x); }", "root"),
        ("#include <mma.h>\n__global__ void root(float *x) { *x = sqrtf(*x); }", "root"),
    ],
    ids=["c", "namespace", "template", "header", "cupy header", "crt header"],
)
def test_compiles_source(compiler, source, name):
    kernel = compiler.compile_source(source, name)
    assert f".entry {kernel.symbol}(" in kernel.ptx
    assert "sqrt.rn.f32" in kernel.ptx
    assert kernel.cubin.startswith(ELF)
    assert kernel.symbol.encode() in kernel.cubin
    assert kernel.name == name
    assert kernel.cache == "miss"


def test_source_errors(compiler, tmp_path):
    from cupy.cuda.compiler import CompileException

    with pytest.raises(CompileException, match=r'k\.cu\(2\).*"y" is undefined'):
        compiler.compile_source("__global__ void k(int *x) {\n *x = y; }", "k")
    with pytest.raises(CompileException, match='"other" is undefined'):
        compiler.compile_source("__global__ void k() {}", "other")
    with pytest.raises(ValueError, match="name a __global__ function"):
        compiler.compile_source("__device__ int k;", "&k")
    with pytest.raises(TypeError, match="text of the source"):
        compiler.compile_source(tmp_path / "k.cu", "k")


def run_python(code, **environment):
    code = f"import sys\nfrom pytest_compiletime.kernels import KernelCompiler\n{code}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)


def test_import_is_light():
    result = run_python("KernelCompiler(); print({'numba', 'numpy', 'cupy', 'pytest'} & set(sys.modules))")
    assert result.stdout == "set()\n"


@pytest.mark.parametrize(
    ("module", "call"), [("numba", "compile(lambda: None, 'void()')"), ("cupy", "compile_source('', 'k')")]
)
def test_missing_extra(module, call):
    result = run_python(f"sys.modules[{module!r}] = None\nKernelCompiler().{call}")
    last_line = result.stderr.splitlines()[-1]
    assert "ToolchainError" in last_line
    assert "pip install 'pytest-compiletime[cuda13]'" in last_line


def test_simulator_is_refused():
    result = run_python("KernelCompiler().compile(lambda: None, 'void()')", NUMBA_ENABLE_CUDASIM="1")
    assert "unset NUMBA_ENABLE_CUDASIM" in result.stderr.splitlines()[-1]


def test_linked_cpp_may_have_a_kernel_of_its_own():
    source = 'extern "C" __device__ int seven(int *result) { *result = 7; return 0; }\n__global__ void own() {}'
    seven = cuda.declare_device("seven", "int32()", link=[cuda.CUSource(source)])

    def kernel(out):
        out[0] = seven()

    assert KernelCompiler().compile(kernel, "void(int32[::1])").cubin.startswith(b"\x7fELF")
