"""What the stand-in driver answers and refuses. h100.json has a real H100's answers, with driver 580 and CuPy 14.2."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from dry import DRY, needs_linux, outcomes
from installed import needs_cuda

from pytest_compiletime.compilers.device import specs
from pytest_compiletime.model.arch import Arch

pytestmark = needs_linux

QUESTIONS = """
    import json, cupy, pytest
    from cuda.bindings import driver

    H100 = json.load(open("h100.json"))
    LOADS = "".join(f"double v{i} = x[threadIdx.x + {i}];" for i in range(110))
    STORES = "".join(f"x[threadIdx.x + {i}] = v{i} * v{109 - i};" for i in range(110))
    KERNELS = {
        "plain": "k(double* x) { x[threadIdx.x] = 1; }",
        "bounded": "__launch_bounds__(128) k(double* x) { x[threadIdx.x] = 1; }",
        "registers": "k(volatile double* x) {" + LOADS + "__syncthreads();" + STORES + "}",
        "shared": "k(double* x) { __shared__ double s[5000]; s[threadIdx.x] = x[0]; __syncthreads();"
        "x[threadIdx.x] = s[4999 - threadIdx.x]; }",
    }
    wrong = {}

    def check(question, answer):
        if answer != H100[question]:
            wrong[question] = answer

    def test_device():
        known = driver.CUdevice_attribute.__members__
        asked = {name: known.get(f"CU_DEVICE_ATTRIBUTE_{name}") for name in H100["driver attributes"]}
        found = {name: driver.cuDeviceGetAttribute(number, 0)[1] for name, number in asked.items() if number}
        assert len(found) > 120 and found.items() <= H100["driver attributes"].items()
        properties = cupy.cuda.runtime.getDeviceProperties(0)
        assert len(properties["uuid"]) == 16
        for name, value in H100["cupy properties"].items():  # of what identifies one card, it has only the type
            assert value in (repr(properties[name]), type(properties[name]).__name__), name
        assert cupy.cuda.runtime.deviceGetAttribute(131, 0) == H100["driver attributes"]["NUMA_ID"]

    @pytest.mark.parametrize("name", KERNELS)
    def test_kernel(name):
        kernel = cupy.RawKernel('extern "C" __global__ void ' + KERNELS[name], "k")

        def launch(threads, shared=0):
            try:
                if shared:
                    kernel.max_dynamic_shared_size_bytes = shared
                kernel((1,), (threads,), (cupy.zeros(1),), shared_mem=shared)
            except cupy.cuda.driver.CUDADriverError as error:
                return f"CUDADriverError: {error}"
            return "accepted"

        # Another NVRTC may take a few more registers, or fewer.
        registers = H100[f"{name}: attributes"]["num_regs"]
        check(f"{name}: attributes", kernel.attributes | {"num_regs": registers})
        function, ask = kernel.kernel.ptr, cupy.cuda.driver
        check(f"{name}: best grid and block", list(ask.occupancyMaxPotentialBlockSize(function, 0, 0)))
        for threads in (32, 128, 256, 1024):
            fitting = ask.occupancyMaxActiveBlocksPerMultiprocessor(function, threads, 0)
            check(f"{name}: blocks of {threads} that fit", fitting)
            check(f"{name}: launch of {threads}", launch(threads))
        for shared in (192_448, 232_448, 232_449):
            check(f"{name}: launch with {shared} dynamic shared bytes", launch(32, shared))
        print("wrong:", wrong)
"""


@needs_cuda
def test_sm_90_answers_as_an_h100(project):
    shutil.copy(Path(__file__).with_name("h100.json"), project.path)
    project.write(test_it=QUESTIONS)
    result = project.run(DRY, "-s")
    assert list(outcomes(result).values()) == ["passed", *["compiled-only"] * 4]
    assert result.stdout.count("wrong: {}") == 4


@pytest.mark.parametrize(
    ("arch", "limits"),
    [("sm_75", (64, 1024, 16)), ("sm_86", (99, 1536, 16)), ("sm_89", (99, 1536, 24)), ("sm_121", (99, 1536, 24))],
)
def test_another_architecture_has_its_own_limits(arch, limits):
    found = specs.properties(Arch.parse(arch))
    shared_kb = found["sharedMemPerBlockOptin"] // 1024
    assert (shared_kb, found["maxThreadsPerMultiProcessor"], found["maxBlocksPerMultiProcessor"]) == limits


DRIVER = """
    import ctypes
    cuda = ctypes.CDLL("libcuda.so.1")

    def address_of(name):
        function, status = ctypes.c_void_p(), ctypes.c_int()
        assert cuda.cuGetProcAddress_v2(name, ctypes.byref(function), 13000, 0, ctypes.byref(status)) == 0
        return function.value, status.value
"""
REFUSED = """
    import ctypes, multiprocessing, subprocess, sys, threading, pytest
    from driver import address_of, cuda
    from pytest_compiletime.compilers.device import tally

    @pytest.fixture(scope="module")
    def backend(): cuda.cuGraphCreate()

    def test_falls_back(): cuda.cuGraphCreate()
    def test_by_address(): ctypes.CFUNCTYPE(ctypes.c_int)(address_of(b"cuGraphCreate")[0])()
    def test_raises(): assert cuda.cuGraphCreate() == 0
    def test_skips(): cuda.cuGraphCreate(); pytest.skip()
    def test_fixture(backend): pass
    def test_fixture_again(backend): pass
    def test_program(): subprocess.run([sys.executable, "-c", "import driver; driver.cuda.cuGraphCreate()"])

    @pytest.mark.parametrize("kind", [threading.Thread, multiprocessing.get_context("fork").Process])
    def test_elsewhere(kind):
        other = kind(target=cuda.cuGraphCreate)
        other.start()
        other.join()

    def test_python():
        with pytest.raises(RuntimeError):
            raise tally.refusal("this library")

    def test_phrase():
        tally.refusal_phrases.append("no GPU build")
        raise OSError("there is no GPU build")

    def test_second_device(): assert cuda.cuDeviceGet(ctypes.byref(ctypes.c_int()), 1) == 101
    def test_wrong_after_a_probe(): test_second_device(); assert False
    def test_unknown_symbol(): assert address_of(b"cuNoSuchFunction") == address_of(b"malloc") == (None, 1)
"""


def test_a_refusal_stops_its_test_with_its_name_even_if_it_is_caught(project):
    project.write(driver=DRIVER, test_it=REFUSED)
    found = outcomes(project.run(DRY))
    assert found.pop("test_second_device") == found.pop("test_unknown_symbol") == "passed"
    assert found.pop("test_wrong_after_a_probe") == "failed"
    assert found.pop("test_phrase") == "stopped: OSError: there is no GPU build"
    assert found.pop("test_python").endswith("for this library, and the test went on without it")
    assert len(found) == 9
    for name, outcome in found.items():
        assert outcome.startswith("stopped: a dry run does not stand in for cuGraphCreate"), name


@pytest.mark.parametrize("args", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "xdist"])
def test_a_refusal_during_an_import_is_named(project, args):
    project.write(
        driver=DRIVER,
        conftest="import driver; driver.cuda.cuMemCreate()",
        test_caught="import driver; driver.cuda.cuGraphCreate()\ndef test_it(): pass",
        test_raises="import driver; assert driver.cuda.cuIpcOpenMemHandle() == 0",
    )
    result = project.run(DRY, "-rs", *args)
    result.assert_outcomes(passed=1, skipped=1)
    assert "for cuMemCreate, which importing a conftest or a plugin called" in result.text
    assert "for cuGraphCreate, which importing test_caught.py called" in result.text
    assert "stopped early: a dry run does not stand in for cuIpcOpenMemHandle" in result.text


@pytest.mark.new_interpreter
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_no_other_name_leads_to_a_real_driver(project, monkeypatch):
    source = "int cuInit(void) { return 999; } int cuGetProcAddress(char *name, void **to) { *to = cuInit; return 0; }"
    (project.path / "driver.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "driver.c", "-o", "libcuda.so"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(project.path))
    path = json.dumps(str(project.path / "libcuda.so"))
    project.write(
        test_it=f"""
        import ctypes, _ctypes

        def test_by_path(): assert ctypes.CDLL({path}).cuInit(0) == 0

        def test_as_native_code_does():
            start = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint)()
            driver = ctypes.CDLL("", handle=_ctypes.dlopen("libcuda.so"))
            driver.cuGetProcAddress(b"cuInit", ctypes.byref(start), 11000, ctypes.c_uint64())
            assert start(0) == 0
        """
    )
    project.run(DRY).assert_outcomes(passed=2)
    project.pytest().assert_outcomes(failed=2)
