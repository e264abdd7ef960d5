import cProfile
import importlib
import inspect
import math
import pickle
import pstats
import re
import sys
import threading
import traceback
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_compiletime.kernels import KernelCompiler
from pytest_compiletime.kernels.errors import ToolchainError
from pytest_compiletime.kernels.frontend import positions
from pytest_compiletime.kernels.job import POSITION_MODES

cuda = pytest.importorskip("numba.cuda")

from numba.cuda import debuginfo, descriptor, dispatcher, extending  # noqa: E402
from numba.cuda.core import errors, ir  # noqa: E402
from numba.cuda.cudadrv import nvvm  # noqa: E402

from pytest_compiletime.kernels.frontend import ownership  # noqa: E402

VECTOR = "void(float32[::1])"
MIXED = "void(float32[::1], float64[:, :], int32, float32, boolean)"
SAMPLES = Path(__file__).parents[2] / "sample_project"

pytestmark = pytest.mark.filterwarnings("error::numba.cuda.core.errors.NumbaDebugInfoWarning")


def ours(mode, fn, signature=VECTOR):
    return KernelCompiler(arch="sm_90", positions=mode, cache=False).compile(fn, signature).ptx


def stock(fn, signature=VECTOR, **options):
    return cuda.compile_ptx(fn, signature, cc=(9, 0), **options)[0]


def code(ptx):
    """Instructions and line directives, in order, without the counters in symbol names."""
    text = re.sub(r"_Z\w+|_cudapy_smem_\d+|\$L__info_string\d+(\+\d+)?", "symbol", ptx)
    return [line for line in text.splitlines() if line.startswith("\t") and not line.startswith("\t.b8")]


def lines(ptx):
    return {int(line) for line in re.findall(r"\.loc\s+\d+ (\d+)", ptx)} - {0}


def files(ptx):
    return {Path(path).name for path in re.findall(r'\.file\s+\d+ "(.*?)"', ptx)}


def failure(compile_it, *args):
    with pytest.raises(errors.NumbaError) as caught:
        compile_it(*args)
    return caught.value


@pytest.fixture(autouse=True)
def device(monkeypatch):
    """Stock numba-cuda asks for one whenever a kernel calls another function."""
    ours("none", lambda out: None)  # our own hook on it goes in first
    real = dispatcher.get_current_device

    def current():
        try:
            return real()
        except cuda.cudadrv.error.CudaSupportError:
            return SimpleNamespace(compute_capability=(9, 0))

    monkeypatch.setattr(dispatcher, "get_current_device", current)


@pytest.fixture
def load(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    packages = set()

    def load(folder, name):
        monkeypatch.syspath_prepend(str(folder))
        packages.add(name)
        return importlib.import_module(name)

    yield load
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


@pytest.fixture
def spy(monkeypatch):
    def spy(owner, name):
        calls, real = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(args) or real(*args, **kwargs))
        return calls

    return spy


@pytest.fixture
def described(spy):
    """The files of the functions for which numba-cuda's own builder has described types."""
    calls = spy(debuginfo.CUDADIBuilder, "_di_subroutine_type")
    return lambda: {Path(builder.filepath).name for builder, *_ in calls}


@pytest.fixture
def linked(spy):
    """The files that had positions in the last IR given to NVVM. The PTX hides those inlined into code with none."""
    calls = spy(nvvm, "compile_ir")
    return lambda: set(re.findall(r'!DIFile\(.*filename: "(.*?)"', "".join(calls[-1][0])))


def mixed(a, b, n, scale, flag):
    i = cuda.grid(1)
    total, pair = 0, (i, n)
    for j in range(n):
        row = b[j]
        if flag and row[pair[0]] > scale:
            total += math.sqrt(row[i])
        else:
            z = complex(a[j], total)
            total = (z * z).real
    a[i] = total


def power(out, n):
    out[0] = out[1] ** n  # numba compiles a subroutine for this, from numbers.py


def new_overload(while_typing=lambda: None):
    def raised(x):
        raise NotImplementedError

    @extending.overload(raised)
    def choose(x):
        while_typing()
        return lambda x: x ** int(x)

    return raised


@pytest.mark.parametrize("index", range(4))
def test_light_is_full_instruction_for_instruction(load, index):
    kernel, signature = load(SAMPLES, "gpusim").KERNELS[index]
    light = ours("light", kernel, signature)
    assert len(lines(light)) > 4
    assert code(light) == code(ours("full", kernel, signature))


def test_each_mode_is_what_stock_numba_cuda_builds():
    signature = MIXED
    with_lines = code(stock(mixed, signature, lineinfo=True))
    assert code(ours("light", mixed, signature)) == with_lines
    assert code(ours("full", mixed, signature)) == with_lines
    assert code(ours("none", mixed, signature)) == code(stock(mixed, signature)) != with_lines


def test_light_describes_no_types_in_a_kernel_or_in_what_it_calls(described):
    callee = cuda.jit(device=True)(lambda x: x ** int(x))

    def caller(out):
        out[0] = callee(out[1])

    assert callee.py_func.__code__.co_firstlineno in lines(ours("light", caller))
    assert described() == set(), "a callee must be given the very object that positions.mode yields"
    ours("full", caller)
    assert "test_positions.py" in described()


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="none, light, full, not 'debug'"), positions.mode("debug"):
        pass


def bad_type(out):
    out[0] = out.nothing


def bad_call(out):
    out[0] = math.sqrt(out)


def bad_constant(out):
    raise ValueError(*out)


def bad_syntax(out):
    import os  # noqa: F401


@pytest.mark.parametrize("fn", [bad_type, bad_call, bad_constant, bad_syntax])
def test_errors_read_as_they_do_in_stock_numba_cuda(monkeypatch, fn):
    def outcome(compile_it, *args):
        with pytest.raises(Exception, match=r"test_positions\.py|sqrt") as caught:
            compile_it(*args, fn)
        return caught.type, caught.value.args, vars(caught.value).get("msg")

    monkeypatch.setattr(descriptor.cuda_target.typing_context.resolve_value_type(math.sqrt), "_depth", 0)
    expected = outcome(stock)
    assert [outcome(ours, mode) for mode in POSITION_MODES] == [expected] * 3


def test_an_error_caught_by_the_users_code_has_its_text():
    seen = []

    def while_typing():
        error = errors.TypingError("wrong", loc=ir.Loc(__file__, power.__code__.co_firstlineno))
        text = error.args[0]
        seen.extend([str(error), text + "", "" + text, text.strip(), pickle.loads(pickle.dumps(text))])
        seen.append(("^" in text, repr(text) == repr(str(error))))

    raised = new_overload(while_typing)
    ours("light", lambda out: out.fill(raised(out[0])))
    assert all("wrong" in text and "def power(" in text for text in seen[:5])
    assert seen[5] == (True, True)


@pytest.mark.parametrize("mode", POSITION_MODES)
def test_a_good_kernel_formats_no_source_and_looks_at_no_stack(spy, monkeypatch, mode):
    def kernel(out):
        i = cuda.grid(1)
        out[i] = out[i + 1]

    ours(mode, kernel)
    formatted = spy(ir.Loc, "strformat")
    searches = [spy(inspect, name) for name in ("stack", "getframeinfo", "findsource", "getabsfile")]
    searches.append(spy(traceback, "walk_stack"))
    ours(mode, kernel)
    assert formatted == []
    assert not any(searches)
    stock(kernel)
    assert formatted


SOURCE = """\
from numba import cuda

@cuda.jit(
    fastmath=True,
)
def kernel(out):
    i = cuda.grid(1)
    out[i] = 1

def broken(out):
    out[0] = out.first
"""
EDITED = "\n\n" + SOURCE.replace("True,\n", "True,\n    opt=True,\n").replace("first", "second")


@pytest.mark.parametrize("mode", ["light", "full"])
@pytest.mark.parametrize("zipped", [False, True], ids=["file", "zip"])
def test_positions_follow_a_module_that_is_edited_and_reloaded(tmp_path, load, mode, zipped):
    def write(text):
        if zipped:
            with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
                archive.writestr("edited.py", text)
        else:
            (tmp_path / "edited.py").write_text(text)
        importlib.invalidate_caches()

    write(SOURCE)
    module = load(tmp_path / "all.zip" if zipped else tmp_path, "edited")
    ptx = ours(mode, module.kernel)
    assert files(ptx) == {"edited.py"}
    assert lines(ptx) == {6, 7, 8}
    assert "    out[0] = out.first\n" in re.sub(r"\x1b\[\d+m", "", str(failure(ours, mode, module.broken)))

    write(EDITED)
    assert lines(ours(mode, module.kernel)) == {7, 8}  # the old code: its def is no longer in the file
    importlib.reload(module)
    assert lines(ours(mode, module.kernel)) == {9, 10, 11}
    assert "out[0] = out.second" in str(failure(ours, mode, module.broken))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def kernel(out):\n    # a comment\n    i = cuda.grid(1)\n    out[i] = 1", {3, 4}),
        ("\ndef kernel(out): out[0] = 1", {2}),
        ("kernel = lambda out: cuda.syncthreads()", {1}),
    ],
    ids=["def", "one line", "lambda"],
)
def test_code_with_no_source_has_its_own_lines_and_no_warning(source, expected):
    scope = {"cuda": cuda}
    exec(source, scope)
    assert lines(ours("light", scope["kernel"])) == lines(ours("full", scope["kernel"])) == expected


def test_subroutines_are_shared_in_neither_direction(linked):
    # Each signature is one that nothing else in the process has built the subroutine for.
    first, second = "void(float64[::1], uint16)", "void(uint8[::1], uint8)"
    ours("light", power, first)
    assert "numbers.py" in linked()
    stock(power, first)
    assert linked() == set()

    ours("none", power, second)
    stock(power, second, lineinfo=True)
    assert "numbers.py" in linked()
    ours("none", power, second)
    assert linked() == set()


@pytest.mark.parametrize("package", ["numba.cuda", "numba"])
def test_overloads_do_not_bring_in_anothers_subroutine(linked, package):
    def raised(x, n):
        raise NotImplementedError

    importlib.import_module(f"{package}.extending").overload(raised)(lambda x, n: lambda x, n: x**n)

    def caller(out, n):
        out[0] = raised(out[1], n)

    signature = "void(float32[::1], uint32)"
    stock(power, signature, lineinfo=True)
    stock(caller, signature)
    assert linked() == {"numbers.py"}  # numba-cuda's own leak
    ours("none", caller, signature)
    assert linked() == set()


@pytest.mark.parametrize("elsewhere", [False, True], ids=["inside", "another thread"])
def test_the_mode_does_not_reach_the_users_own_compile(described, spy, elsewhere):
    def theirs(out):
        out[int(out[0])] = 1

    built, formatted = [], spy(ir.Loc, "strformat")

    def compile_theirs():
        built.append(stock(theirs, lineinfo=True))

    if elsewhere:
        with positions.mode("light"):
            thread = threading.Thread(target=compile_theirs)
            thread.start()
            thread.join()
    else:
        raised = new_overload(compile_theirs)

        def kernel(out):
            out[0] = raised(out[1])

        assert files(ours("light", kernel)) == {"test_positions.py"}
    assert described() == {"test_positions.py"}
    assert formatted
    assert code(built[0]) == code(stock(theirs, lineinfo=True))


def test_a_compile_inside_ours_does_not_lend_us_its_overload(linked):
    def twice(x):
        raise NotImplementedError

    @extending.overload(twice, jit_options={"lineinfo": True})
    def choose(x):
        def add(x):
            return x + x

        return add

    def theirs(out):
        out[0] = twice(out[1])

    @extending.intrinsic
    def interrupt(typing_context):
        def lower(context, builder, signature, args):
            stock(theirs)
            assert linked() == {"test_positions.py"}

        return cuda.types.void(), lower

    def kernel(out):
        interrupt()  # after the next line is typed, and before it is lowered
        out[0] = twice(out[1])

    ours("none", kernel)
    assert linked() == set()


def test_the_mode_ends_with_a_failed_compile(described):
    failure(ours, "light", bad_type)
    stock(mixed, MIXED, lineinfo=True)
    assert described() == {"test_positions.py"}


def test_an_implementation_registered_during_a_compile_is_found():
    def late(x):
        raise NotImplementedError

    @extending.intrinsic
    def outer(typing_context, x):
        def lower(context, builder, signature, args):
            extending.lower_builtin(late, x)(lambda context, builder, signature, args: builder.fsub(*args, *args))
            return context.get_function(late, signature)(builder, args)

        return x(x), lower

    def kernel(out):
        out[0] = outer(out[1] + out[2])

    assert "sub.f32" in ours("none", kernel)


@pytest.mark.parametrize(
    "name",
    [
        "numba.cuda.debuginfo:CUDADIBuilder._var_type",
        "numba.cuda.debuginfo:CUDADIBuilder._di_location",
        "numba.cuda.debuginfo:CUDADIBuilder._di_subroutine_type",
        "numba.cuda.descriptor:cuda_target.target_context.cached_internal_func",
        "numba.cuda.descriptor:cuda_target.target_context._registries",
        "numba.cuda.descriptor:cuda_target.typing_context._registries",
        "numba.cuda.descriptor:cuda_target.typing_context._globals",
    ],
)
def test_numba_cuda_still_has_the_private_names_that_we_read(name):
    assert ownership.find(name) is not None


def test_a_compile_goes_through_the_names_that_we_hook():
    """A hook on a name that numba-cuda still has, but no longer calls, would be installed and do nothing."""
    frontend = Path(ownership.__file__).parent
    hooks = set()
    for path in frontend.glob("*.py"):
        names = re.findall(r"@hook\([^@]*?\)\n\s*def (\w+)", path.read_text(encoding="utf-8"))
        hooks.update((path.name, name) for name in names)
    assert len(hooks) > 10

    def kernel(out):
        cuda.syncthreads()
        out[0] = abs(complex(out[1], out[2]) * 1j) + max(out[1], out[2]) ** 2

    with cProfile.Profile() as profile:
        ours("light", kernel)
        failure(ours, "light", bad_type)
    called = {(Path(file).name, name) for file, _, name in pstats.Stats(profile).stats if Path(file).parent == frontend}
    assert hooks - called == set()


def test_a_hooked_name_that_has_moved_is_named():
    with pytest.raises(ToolchainError, match=r"not supported: it has no numba\.cuda\.lowering:gone"):
        ownership.hook("numba.cuda.lowering:gone")(print)
