"""Which compilers and which GPU this process would use, found without importing any compiler."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import sys
from pathlib import Path

from pytest_compiletime.kernels.fingerprint.bytecode import digest
from pytest_compiletime.kernels.job import DEFAULT_ARCH
from pytest_compiletime.model.arch import Arch

_DISTRIBUTION = re.compile(
    r"((?:numba|numba_cuda|llvmlite|numpy|cupy\w*|cuda_\w+|nvidia_(?:cuda_\w+|nvvm\w*|nvjitlink\w*)))"
    r"-(.+)\.(?:dist|egg)-info",
    re.IGNORECASE,
)
_LIBRARY = re.compile(r"(?:lib)?(?:nvvm|nvrtc|nvJitLink|device\.|cudadevrt)")
_LIBRARY_FOLDERS = ("lib", "lib64", "bin", "nvvm/lib64", "nvvm/bin", "nvvm/libdevice", "Library/bin")
# The driver's CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
_MAJOR = 75
_MINOR = 76


@functools.cache
def versions() -> dict[str, str]:
    """Return the parts of a key that stand for the toolchain.

    Versions are read from folder names, since ``importlib.metadata`` would take as long as a hundred cache hits.
    """
    found = {"the version of Python": ".".join(map(str, sys.version_info[:3]))}
    for folder in sys.path:
        for name in _listing(folder or "."):
            if match := _DISTRIBUTION.fullmatch(name):
                found.setdefault(f"the version of {match[1].lower()}", match[2])
    found["the CUDA libraries outside wheels"] = digest(repr(_libraries()))
    # By content, so that a development checkout never reads what its earlier self wrote.
    found["pytest-compiletime's compiler"] = source_digest(Path(__file__).parent.parent)
    return dict(sorted(found.items()))


def source_digest(folder: Path) -> str:
    """Return a hash of all Python files in a folder and in its subfolders."""
    return digest(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py"))))


def _libraries() -> list[tuple[str, int]]:
    roots = [*map(os.environ.get, ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")), sys.prefix, "/usr/local/cuda"]
    folders = [os.path.join(root, folder) for root in roots if root for folder in _LIBRARY_FOLDERS]
    folders += [*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), "/usr/lib/x86_64-linux-gnu"]
    found = []
    for folder in folders:
        for name in filter(_LIBRARY.match, _listing(folder)):
            with contextlib.suppress(OSError):  # a dangling link
                found.append((name, os.path.getsize(os.path.join(folder, name))))
    return list(dict.fromkeys(found))


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def device_arch() -> Arch:
    """Return the architecture of the current context's device, or else of the first device, or else the default."""
    driver = _driver()
    if driver is None:
        return DEFAULT_ARCH
    device, major, minor = ctypes.c_int(0), ctypes.c_int(), ctypes.c_int()
    if driver.cuCtxGetDevice(ctypes.byref(device)) and driver.cuDeviceGet(ctypes.byref(device), 0):
        return DEFAULT_ARCH
    for value, attribute in ((major, _MAJOR), (minor, _MINOR)):
        if driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device):
            return DEFAULT_ARCH
    return Arch(major.value, minor.value)


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuInit(0) else driver
