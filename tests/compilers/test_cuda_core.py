"""cuda.core's `Program` and `Linker` themselves, with no GPU."""

import sys

import pytest
from installed import needs_cuda, needs_native_counter
from reading import by_name, regressions

pytestmark = [needs_cuda, pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is for Linux")]

DRY = "--compile-timing-dry-run"
CONFTEST = """
    import os

    def pytest_collection_modifyitems(items):
        if "REVERSE" in os.environ:
            items.reverse()
"""
HEADER = """
#define STEPS 2
"""
TESTS = '''
    import pathlib
    from cuda.core import Device, LaunchConfig, Linker, LinkerOptions, Program, ProgramOptions, launch

    SMOOTH = """
    #include "steps.h"
    template <typename T> __global__ void smooth(T* x) {
        #pragma unroll
        for (int i = 0; i < STEPS; i++) x[i] = sinf(x[i + 1]);
    }
    """
    CLEAR = 'extern "C" __global__ void __launch_bounds__(64) clear(float* x, int n) { x[n] = 0; }'

    def compiled(source, target, names=(), **options):
        return Program(source, "c++", ProgramOptions(arch="sm_90", **options)).compile(target, names)

    def test_template():
        device = Device()
        device.set_current()
        folder = str(pathlib.Path(__file__).parent / "include")
        code = compiled(SMOOTH, "cubin", ["smooth<float>"], include_path=folder)
        assert code.code_type == "cubin" and code.name == "default_program"
        launch(device.default_stream, LaunchConfig(grid=1, block=1), code.get_kernel("smooth<float>"), 0)

    def test_linked():
        part = compiled(CLEAR, "ltoir", link_time_optimization=True)
        Linker(part, options=LinkerOptions(arch="sm_90", link_time_optimization=True)).link("cubin")

    def test_assembled():
        ptx = compiled(CLEAR, "ptx").code.decode().rstrip(chr(0))
        Program(ptx, "ptx", ProgramOptions(arch="sm_90")).compile("cubin")
'''
CACHED = """
    import pathlib
    from cuda.core import Program, ProgramOptions
    from cuda.core.utils import FileStreamProgramCache, InMemoryProgramCache

    def test_caches():
        own = FileStreamProgramCache(pathlib.Path.home() / "own")
        for name, cache in {"own": own, "usual": FileStreamProgramCache(), "held": InMemoryProgramCache()}.items():
            for _ in range(2):
                source = f'extern "C" __global__ void {name}() {{}}'
                Program(source, "c++", ProgramOptions(arch="sm_90")).compile("cubin", cache=cache)
        assert not (pathlib.Path.home() / "own").exists()
        assert not list(pathlib.Path.home().glob(".cache/*/entries"))
"""


@pytest.fixture
def suite(project):
    project.write(conftest=CONFTEST, test_kernels=TESTS)
    (project.path / "include").mkdir()
    (project.path / "include" / "steps.h").write_text(HEADER)
    return project


def passed(result):
    assert result.ret == 0, result.text
    assert " WARNING " not in result.text, result.text
    return {f"{each['kernel']} {each['signature']}": each for each in result.report["compilations"]}


def test_programs_and_links_are_named_after_their_kernels(suite):
    found = passed(suite.run(DRY))
    clear = "clear (float* x, int n)"
    made = ["smooth<float> to cubin", f"{clear} to ltoir", "clear linked", f"{clear} to ptx", "clear from ptx"]
    assert list(found) == made
    for each in found.values():
        assert (each["compiler"], each["file"], each["target"]) == ("cuda-core", "test_kernels.py", "sm_90")
        assert each["input_size"] > 0
    lines = (suite.path / "test_kernels.py").read_text().splitlines()
    assert "compile(target, names)" in lines[found[made[0]]["line"] - 1]
    assert [name for name, each in found.items() if each["resources"]] == made[::2]
    assert found["clear linked"]["phases"].keys() >= {"codegen", "link"}


@needs_native_counter
def test_another_order_passes_and_an_edited_header_fails_its_kernel(suite, monkeypatch):
    passed(suite.run(DRY, "--compile-timing-save=main"))
    monkeypatch.setenv("REVERSE", "1")
    passed(suite.run(DRY, "--compile-timing-baseline=main"))
    (suite.path / "include" / "steps.h").write_text(HEADER.replace("2", "64"))
    result = suite.run(DRY, "--compile-timing-baseline=main")
    assert {name for name, _ in regressions(result) if name.startswith(("smooth", "clear"))} == {"smooth<float>"}
    assert "its code has changed" in result.text


def test_each_cache_begins_cold_and_reports_its_hits(project):
    """This fails if cuda.core has moved `_program_compile_uncached`, without which no hit can be told."""
    project.write(test_cached=CACHED)
    result = project.run()
    passed(result)
    states = {name: [each["cache"] for each in by_name(result.report, name)] for name in ("own", "usual", "held")}
    assert states == {"own": ["miss", "disk"], "usual": ["miss", "disk"], "held": ["miss", "memory"]}


def test_precompiled_cpp_is_loaded_until_its_header_changes(suite):
    def states():
        found = passed(suite.run(DRY, "--compile-timing-precompiled=folder"))
        return [each["cache"] for name, each in found.items() if " to " in name]

    assert suite.compiletime("precompile", "folder").ret == 0
    assert states() == ["disk", "disk", "disk"]
    (suite.path / "include" / "steps.h").write_text(HEADER.replace("2", "3"))
    assert states() == ["miss", "disk", "disk"]


def test_errors_are_cuda_cores_own_and_a_broken_kernel_fails_after_a_launch(suite):
    suite.write(
        test_errors="""
        import cuda.core, pytest, test_kernels

        def test_wrong_calls():
            for arguments in [(), (1, "c++"), ("", "cobol", test_kernels.ProgramOptions(arch="sm_90"))]:
                with pytest.raises((TypeError, ValueError, RuntimeError)):
                    cuda.core.Program(*arguments)
            with pytest.raises(ValueError):
                cuda.core.Linker()
            assert cuda.core.Program is cuda.core._program.Program
            assert repr(cuda.core.Program) == "<class 'cuda.core._program.Program'>"

        def test_broken():
            test_kernels.test_template()
            test_kernels.compiled("__global__ void broken() { nothing(); }", "cubin")
        """
    )
    result = suite.run(DRY, "test_errors.py")
    result.assert_outcomes(passed=1, failed=1)
    assert "recording failed" not in result.text
    assert [each["failed"] for each in by_name(result.report, "broken")] == [True]


def test_what_numba_cuda_compiles_through_cuda_core_stays_numba_cudas(project):
    project.write(
        test_numba="""
        from numba import cuda
        from numba.cuda.cudadrv import nvrtc

        def test_linked():
            source = cuda.CUSource('extern "C" __device__ int one(int* result) { *result = 1; return 0; }')
            one = cuda.declare_device("one", "int32()", link=source)

            @cuda.jit("void(int32[:])")
            def fill(a):
                a[0] = one()

            nvrtc.compile("__global__ void loose() {}", "loose.cu", (9, 0))
        """
    )
    assert {each["compiler"] for each in passed(project.run(DRY)).values()} == {"numba-cuda"}
