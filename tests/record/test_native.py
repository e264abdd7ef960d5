"""The native counter, on small libraries that are built here in each of the ways that a real one may be."""

import ctypes
import itertools
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from installed import needs_native_counter

from pytest_compiletime.api import Kernel
from pytest_compiletime.record import native
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder

pytestmark = [needs_native_counter, pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")]
needs_cpp = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")

C = """
#include <malloc.h>
#include <stdlib.h>
int work(void) {
    void *aligned;
    free(realloc(malloc(1), 99));
    free(calloc(3, 5));
    free(aligned_alloc(64, 64));
    free(memalign(64, 1));
    if (posix_memalign(&aligned, 4096, 1) != 0 || (size_t)aligned % 4096 != 0) return 0;
    free(aligned);
    return posix_memalign(&aligned, 3, 1) != 0;
}
"""
C_CALLS = 7
CPP = """
#include <new>
extern "C" int work() {
    delete new int;
    delete[] new int[9];
    delete new (std::nothrow) int;
    return 1;
}
extern "C" int too_much() {
    try { return !operator new(~0UL / 2); } catch (const std::bad_alloc &) { return 7; }
}
"""
CPP_CALLS = 3
PRELOADED = """
#include <stddef.h>
void *__libc_malloc(size_t);
long odd_requests;
void *malloc(size_t size) { odd_requests += size == 12345; return __libc_malloc(size); }
"""
numbers = itertools.count()


@pytest.fixture
def build(tmp_path):
    """Builds a library, and returns its name and its path."""

    def build(source, *flags):
        name = f"libcounted{next(numbers)}"
        path = tmp_path / f"{name}.so.1"
        command = ["c++", "-xc++"] if source is CPP else ["cc", "-xc"]
        options = ["-shared", "-fPIC", "-fno-builtin", "-o", path, *flags]
        subprocess.run([*command, "-", *options], input=source, text=True, check=True)
        return name, str(path)

    return build


def load_lazily(path):
    """ctypes alone would bind every slot at once."""
    dlopen = ctypes.CDLL(None).dlopen
    dlopen.restype = ctypes.c_void_p
    return ctypes.CDLL(path, handle=dlopen(os.fsencode(path), os.RTLD_LAZY))


def counted(function):
    before = native.count()
    assert function() == 1
    return native.count() - before


def mappings(path):
    return [line.split()[:2] for line in Path("/proc/self/maps").read_text().splitlines() if line.endswith(path)]


@pytest.mark.parametrize("flags", [["-Wl,-z,lazy"], ["-Wl,-z,relro,-z,now"], ["-fno-plt", "-Wl,-z,relro"]], ids=str)
def test_each_call_counts_once_and_protections_are_restored(build, flags):
    name, path = build(C, *flags)
    assert not native.attach(name)
    library = load_lazily(path)
    protections = mappings(path)
    assert native.attach(name)
    assert native.attach(name)
    assert mappings(path) == protections
    assert [counted(library.work), counted(library.work)] == [C_CALLS, C_CALLS]


def test_other_libraries_and_other_threads_are_not_counted(build):
    (name, path), (_, other_path) = build(C), build(C)
    library, other = ctypes.CDLL(path), ctypes.CDLL(other_path)
    assert not native.attach(name[:-1])
    assert native.attach(name)
    assert counted(other.work) == 0

    in_thread = []
    thread = threading.Thread(target=lambda: in_thread.append(counted(library.work)))
    before = native.count()
    thread.start()
    thread.join()
    assert in_thread == [C_CALLS]
    assert native.count() == before


@needs_cpp
@pytest.mark.parametrize("flags", [[], ["-static-libstdc++"]], ids=str)
def test_operator_new_counts_once_and_can_still_throw(build, flags):
    name, path = build(CPP, *flags)
    library = ctypes.CDLL(path, os.RTLD_DEEPBIND)  # so that it uses its own operator new, if it has one
    assert native.attach(name)
    assert counted(library.work) == CPP_CALLS
    assert library.too_much() == 7


def test_a_preloaded_allocator_keeps_its_calls(build):
    _, allocator = build(PRELOADED)
    name, path = build("#include <stdlib.h>\nvoid work(void) { free(malloc(12345)); }")
    script = f"""if True:
        import ctypes
        from pytest_compiletime.record import native
        library = ctypes.CDLL({path!r})
        requests = ctypes.c_long.in_dll(ctypes.CDLL({allocator!r}), "odd_requests")
        assert native.attach({name!r})
        before = requests.value
        library.work()
        print(native.count(), requests.value - before)
    """
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"LD_PRELOAD": allocator})
    assert output.split() == [b"1", b"1"]


def test_lazy_slots_are_counted_in_a_program_that_is_not_position_independent(build):
    """Debian's and Ubuntu's Python is such a program. The system's Python is used here, whichever runs the tests."""
    python = Path("/usr/bin", "python{}.{}".format(*sys.version_info) + sys.abiflags)
    if not python.exists():
        pytest.skip(f"needs {python}")
    name, path = build(C, "-Wl,-z,lazy")
    script = f"""if True:
        import ctypes, os, _native
        dlopen = ctypes.CDLL(None).dlopen
        dlopen.restype = ctypes.c_void_p
        library = ctypes.CDLL({path!r}, handle=dlopen({os.fsencode(path)!r}, os.RTLD_LAZY))
        print(_native.attach({name!r}), library.work(), _native.count())
    """
    output = subprocess.check_output([python, "-c", script], cwd=Path(native.__file__).parent, text=True)
    assert output.split() == ["True", "1", str(C_CALLS)]


def compile_with(hooks, library):
    """Records a compilation with three passes that each call the library, and returns its span."""

    def run(phase):
        hooks.observed(library.work, lambda: hooks.begin_pass(phase, "work"))()

    def compile_kernel():
        hooks.set_target("chip1")
        for phase in ("frontend", "codegen", "codegen"):
            run(phase)

    spans = []
    recorder.listen(spans.append)
    try:
        hooks.observed(compile_kernel, lambda: hooks.begin_compilation(Kernel("kernel")))()
    finally:
        recorder.forget(spans.append)
    [span] = spans
    return span


def test_an_adapter_gets_counts_in_the_phases_that_it_names(build):
    name, path = build(C)
    hooks = CompilerHooks("mylang")
    hooks.count_native(name, "codegen")
    span = compile_with(hooks, ctypes.CDLL(path))
    assert span.costs["codegen"].native_allocations == 2 * C_CALLS
    assert span.costs["frontend"].native_allocations is None
    assert span.target == "chip1"


def test_one_library_that_cannot_be_counted_leaves_its_phase_with_no_figure(build):
    name, path = build(C)
    hooks = CompilerHooks("mylang")
    hooks.count_native("libabsent", "codegen")
    hooks.count_native(name, "codegen")
    problems = list(recorder.problems)
    assert compile_with(hooks, ctypes.CDLL(path)).native_allocations is None
    assert recorder.problems == problems


@pytest.mark.parametrize("arguments", [("libx",), ("libx", "codgen"), ("libx", "startup"), ("/lib/libx.so", "link")])
def test_a_bad_request_says_what_to_name(arguments):
    with pytest.raises(ValueError, match=r"^name "):
        CompilerHooks("mylang").count_native(*arguments)
