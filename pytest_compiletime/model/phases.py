"""The phases that a compilation's cost is divided into, and which of them the gate leaves out."""

from __future__ import annotations

from collections.abc import Mapping

# The phases that transform code, in the order that compilers run them. A step of a compilation is one of these.
STEPS = ("frontend", "typing", "lowering", "optimize", "codegen", "link", "validate")
PHASES = (*STEPS, "cache", "gc", "startup", "other")
# Stands for all phases of a compilation and for all that it pulls in, where a disk cache holds those together.
WHOLE = "whole"

# These fall on whichever kernel happens to be compiling, so they are no part of any kernel's own cost.
INCIDENTAL_PHASES = ("startup", "gc")
OWN_PHASES = tuple(phase for phase in PHASES if phase not in INCIDENTAL_PHASES)

# These are left out when a kernel that was built is compared. Writing a cache entry costs more the more signatures the
# cache's index holds, and that follows the order of the tests.
UNCOMPARED_PHASES = (*INCIDENTAL_PHASES, "cache")

# Names of the passes that the recorder itself adds. Users see them in the `pass_times` view.
RECORDING_PASS = "recording"  # under `other`: our own cost
UNMARKED_PASS = "unmarked"  # under `other`: what no hook claimed
READ_MODULES_PASS = "read modules"  # under `startup`: finding and loading the files of lazy imports
DEVICE_PASS = "set up the device"  # under `startup`: starting a GPU's driver, making its context and loading code
SETUP_PASS = "set up the compiler"  # under `startup`: probing tools, and building what is kept between runs
UNGATED_STARTUP_PASSES = (READ_MODULES_PASS, DEVICE_PASS, SETUP_PASS)
IMPORT_PASS_PREFIX = "import "  # under `startup`, before a module's name


def main_input_size(sizes: Mapping[str, int]) -> int | None:
    """Return the one input size that stands for a compilation, given the size of each of its native phases.

    That is the code generator's input. Where code generation is Python, it is the largest input of any other phase.
    """
    if "codegen" in sizes:
        return sizes["codegen"] or None
    return max(sizes.values(), default=0) or None
