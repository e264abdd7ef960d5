"""Which compilers and which GPU this process would use, found without importing any compiler."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import sys
import zlib

from pytest_compiletime.kernels.fingerprint.bytecode import digest
from pytest_compiletime.kernels.job import DEFAULT_ARCH
from pytest_compiletime.model.arch import Arch

_DISTRIBUTION = re.compile(
    r"(?:numba|numba_cuda|llvmlite|numpy|cupy\w*|cuda_\w+|nvidia_(?:cuda_\w+|nvvm\w*|nvjitlink\w*))"
    r"-.+\.(?:dist|egg)-info$",
    re.IGNORECASE,
)
_COMPILER_WHEELS = ("nvidia_nvvm", "nvidia_cuda_nvrtc", "nvidia_nvjitlink", "nvidia_cuda_runtime")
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
    standard_library = os.path.dirname(os.__file__)
    for folder in sys.path:
        if folder in (standard_library, f"{standard_library}{os.sep}lib-dynload"):
            continue
        for name in _listing(folder or ".", _DISTRIBUTION):
            package, _, version = name.rpartition(".")[0].partition("-")
            found.setdefault(f"the version of {package.lower()}", version)
    has_wheels = all(any(wheel in part for part in found) for wheel in _COMPILER_WHEELS)
    found["the CUDA libraries outside wheels"] = digest(repr(_libraries(has_wheels)))
    # By content, so that a development checkout never reads what its earlier self wrote.
    found["pytest-compiletime's compiler"] = source_digest(os.path.dirname(os.path.dirname(__file__)))
    return dict(sorted(found.items()))


def source_digest(folder: str | os.PathLike[str]) -> str:
    """Return a checksum of all Python files in a folder and in its subfolders. It only has to tell edits apart."""
    checksums = []
    for name in sorted(os.listdir(folder)):
        path = f"{folder}{os.sep}{name}"
        if name.endswith(".py"):
            with open(path, "rb", buffering=0) as file:
                checksums.append(f"{zlib.crc32(file.readall()):08x}")
        elif name != "__pycache__" and os.path.isdir(path):
            checksums.append(source_digest(path))
    return digest(" ".join(checksums))


def _libraries(has_wheels: bool) -> list[tuple[str, int]]:
    """Return the names and sizes of the compilers' libraries. Only conda's come before those of wheels."""
    roots = [os.environ.get("CONDA_PREFIX"), sys.prefix]
    folders = []
    if not has_wheels:
        roots += [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
        folders += [*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), "/usr/lib/x86_64-linux-gnu"]
    folders += [f"{root}/{folder}" for root in roots if root for folder in _LIBRARY_FOLDERS]
    found = []
    for folder in folders:
        for name in _listing(folder, _LIBRARY):
            with contextlib.suppress(OSError):  # a dangling link
                found.append((name, os.path.getsize(os.path.join(folder, name))))
    return list(dict.fromkeys(found))


def _listing(folder: str, wanted: re.Pattern[str]) -> list[str]:
    try:
        return sorted(filter(wanted.match, os.listdir(folder)))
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
    return Arch(major.value, minor.value).with_own_instructions()


def has_device() -> bool:
    """Say whether there is a GPU, or a dry run's stand-in for one. This starts the driver."""
    return _driver() is not None


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuInit(0) else driver
