"""Checks the pytest-compiletime that is installed for this Python. It exits 1 if a part of it is missing or broken.

Each wheel has to pass this. It needs only the wheel and its dependencies, so a function plays the compiler.
"""

import ctypes
import importlib
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

EXTENSIONS = ["record._counter", "record._native", "record._cubin"]
if sys.platform == "linux":
    EXTENSIONS += ["compilers.device._stub", "compilers.cupy._relay", "compilers.cute._runtime"]
INI = """
[pytest]
compile_timing_wrap = compile=toy:compile
compile_timing_basis = count,work
compile_timing_min_delta = 0s
"""
TOY = """
import os

def compile(name):
    return [str(number) for number in range(int(os.environ["TOY_SIZE"]))]
"""
COMPILING_TESTS = """
import subprocess, sys
import toy

def test_here():
    toy.compile("here")

def test_child():
    subprocess.run([sys.executable, "-c", "import toy; toy.compile('child')"], check=True)
"""
# A library finds NVIDIA's driver by this name, so the stand-in must have kept it as its soname.
DEVICE_TEST = """
import ctypes

def test_device():
    driver = ctypes.CDLL("libcuda.so.1")
    devices = ctypes.c_int()
    driver.cuInit(0)
    driver.cuDeviceGetCount(ctypes.byref(devices))
    assert devices.value == 1
    assert hasattr(driver, "PyInit__stub")
"""
TOY_SIZE = 100_000


def require(holds, claim):
    """Print a claim about the wheel, and stop if it does not hold."""
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}")


def run_pytest(folder, *args, toy_size=TOY_SIZE, expected_status=0):
    """Run pytest in a folder, and return its JSON report."""
    command = [sys.executable, "-m", "pytest", "--compile-timing-report=report.json", *args]
    environment = os.environ | {"TOY_SIZE": str(toy_size)}
    environment.pop("GITHUB_ACTIONS", None)  # the planted regression must not show up as the job's own
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode != expected_status:
        sys.exit(f"{done.stdout}{done.stderr}FAILED: pytest {' '.join(args)} exited {done.returncode}")
    return json.loads((folder / "report.json").read_text(encoding="utf-8"))


def check_extensions():
    """Import each C extension that this system should have."""
    installed = Path(sysconfig.get_path("platlib")).resolve()
    for name in EXTENSIONS:
        module = importlib.import_module(f"pytest_compiletime.{name}")
        require(Path(module.__file__).resolve().is_relative_to(installed), f"{name} is installed")
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        require(not sys._is_gil_enabled(), "the extensions leave the GIL off")


def check_native_counter():
    """Count an allocation of a native library. The stand-in driver is one that every Linux wheel has."""
    from pytest_compiletime.compilers.device import _stub
    from pytest_compiletime.record import _native

    create_link = ctypes.CDLL(_stub.__file__).cuLinkCreate_v2
    link = ctypes.c_void_p()
    _native.attach("_stub")
    before = _native.count()
    create_link(0, None, None, ctypes.byref(link))
    require(_native.count() == before + 1, "native allocations are counted")


def check_gate(folder):
    """Save a baseline, pass against it, and fail on twice the work."""
    (folder / "test_compiling.py").write_text(COMPILING_TESTS)
    saved = run_pytest(folder, "test_compiling.py", "--compile-timing-save=main")
    allocations = {each["kernel"]: each["allocations"] or 0 for each in saved["compilations"]}
    require(allocations.get("here", 0) >= TOY_SIZE, "allocations are counted")
    require(allocations.get("child", 0) >= TOY_SIZE, "the .pth file follows a child process")
    gated = ["test_compiling.py", "--compile-timing-baseline=main"]
    require(run_pytest(folder, *gated)["verdict"] == "pass", "the same work passes the gate")
    doubled = run_pytest(folder, *gated, toy_size=2 * TOY_SIZE, expected_status=1)
    require(doubled["verdict"] == "regressed", "twice the work fails the gate")


def check_dry_run(folder):
    """Ask the stand-in driver for its device."""
    (folder / "test_device.py").write_text(DEVICE_TEST)
    [test] = run_pytest(folder, "test_device.py", "--compile-timing-dry-run")["tests"]
    require(test["outcome"] == "passed", "a dry run finds the stand-in driver")


def main():
    check_extensions()
    command = Path(sysconfig.get_path("scripts"), "compiletime")
    require(subprocess.run([command, "--help"], capture_output=True).returncode == 0, "the command compiletime starts")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "pytest.ini").write_text(INI)
        (folder / "toy.py").write_text(TOY)
        check_gate(folder)
        if sys.platform == "linux":
            check_native_counter()
            check_dry_run(folder)


if __name__ == "__main__":
    main()
