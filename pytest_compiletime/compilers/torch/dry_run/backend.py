"""Builds and loads `backend.cpp`, which gives PyTorch's C++ a CUDA device whose memory is the stand-in driver's.

PyTorch's C++ interface changes with each release, so the library is built for the installed one, and then kept.
"""

from __future__ import annotations

import ctypes
import fcntl
import functools
import hashlib
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

import torch

from pytest_compiletime.compilers.device import _stub, writes
from pytest_compiletime.model.errors import UserError

_SOURCE = Path(__file__).with_name("backend.cpp")
_NO_ROOM = "CUDA out of memory."


def install() -> None:
    """Become PyTorch's CUDA device, in place of a CUDA build's own."""
    _library().stand_in_install()


def export_symbols() -> None:
    """Let other libraries find our functions by name, as they would find those of a CUDA build."""
    ctypes.PyDLL(_library()._name, ctypes.RTLD_GLOBAL)


def place_on_gpu(tensor: Any) -> Any:
    """Turn a new tensor of the meta device into one on the GPU, full of zeros, and return it."""
    if not _library().stand_in_place_on_gpu(tensor._cdata):
        raise torch.OutOfMemoryError(_NO_ROOM)
    return tensor


def resize(storage: Any, size: int) -> None:
    """Give a storage on the GPU another size in bytes."""
    if not _library().stand_in_resize(storage._cdata, size):
        raise torch.OutOfMemoryError(_NO_ROOM)


def view_from_cpu(tensor: Any) -> Any:
    """Return a CPU tensor in the memory of a GPU tensor, which must outlive it."""
    view = torch.empty(0, dtype=tensor.dtype)
    _library().stand_in_view_from_cpu(view._cdata, tensor._cdata)
    return view


def number_as_tensor(number: complex) -> Any:
    """Return the tensor that PyTorch makes of a number, where an operation takes a tensor."""
    dtypes = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
    is_unsigned = isinstance(number, int) and number >= 2**63
    tensor = torch.scalar_tensor(number, dtype=torch.uint64 if is_unsigned else dtypes[type(number)])
    _library().stand_in_mark_as_number(tensor._cdata)
    return tensor


def counter(name: str) -> ctypes.c_int64:
    """Return `allocated_bytes` or `peak_bytes`, to read and write."""
    return ctypes.c_int64.in_dll(_library(), f"stand_in_{name}")


@functools.cache
def _library() -> ctypes.PyDLL:
    with writes.unheard():
        library = ctypes.PyDLL(str(_built()))
    library.stand_in_resize.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    library.stand_in_place_on_gpu.restype = library.stand_in_resize.restype = ctypes.c_bool
    library.stand_in_place_on_gpu.argtypes = library.stand_in_mark_as_number.argtypes = [ctypes.c_void_p]
    library.stand_in_view_from_cpu.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
    return library


def _built() -> Path:
    """Return the library's file, after building it if no earlier run has."""
    build = f"{torch.__version__} {torch.version.git_version} {torch.__config__.show()}"
    digest = hashlib.sha256(_SOURCE.read_bytes() + build.encode()).hexdigest()
    path = _folder() / f"torch-{digest[:16]}.so"
    with open(path.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # workers that start together build it once
        if not path.exists():
            unfinished = path.with_suffix(".unfinished")
            _compile(unfinished)
            unfinished.rename(path)
    return path


def _folder() -> Path:
    """Return our folder in the user's cache, or the run's own if that cannot be written."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pytest-compiletime")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return Path(writes.own_folder())
    return folder if os.access(folder, os.W_OK) else Path(writes.own_folder())


def _compile(output: Path) -> None:
    package = Path(torch.__file__).parent
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    abi = int(torch.compiled_with_cxx11_abi())
    flags = ["-std=c++20", "-shared", "-fPIC", "-w", f"-D_GLIBCXX_USE_CXX11_ABI={abi}", f"-I{package / 'include'}"]
    # These are loaded already, and are found by their names.
    libraries = [package / "lib" / "libc10.so", package / "lib" / "libtorch_cpu.so", _stub.__file__]
    command = [*compiler, *flags, *map(str, (_SOURCE, *libraries)), "-o", str(output)]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise UserError(
            f"a dry run of PyTorch needs a C++ compiler, and cannot start {compiler[0]} ({error.strerror}); "
            "install g++, or name another in CXX"
        ) from None
    if result.returncode:
        errors = [line for line in result.stderr.splitlines() if "error" in line]
        reason = errors[0] if errors else f"status {result.returncode}"
        raise UserError(
            f"{compiler[0]} cannot build the stand-in GPU for torch {torch.__version__} ({reason}); "
            "it needs a compiler for C++20, such as g++ 10 or later, and a torch that this plugin has been tested with"
        )
