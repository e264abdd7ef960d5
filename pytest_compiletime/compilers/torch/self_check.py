"""The tiny kernel by which the adapter for torch.compile is checked."""

import os
import shutil
from typing import Any

import torch


def compile_kernel() -> list[str]:
    """Compile one function for the CPU, and return the phases that it goes through."""
    # A project that compiles only for the GPU may have no C++ compiler, which Inductor needs for the CPU.
    if shutil.which(os.environ.get("CXX", "g++")) is None:
        torch.compile(_double, backend="aot_eager")(torch.ones(4))
        return ["frontend"]
    torch.compile(_double)(torch.ones(4))
    return ["frontend", "lowering", "codegen"]


def _double(x: Any) -> Any:
    return x * 2
