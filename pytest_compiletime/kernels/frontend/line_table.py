"""``light`` positions: the debug metadata that a line table needs, and no more."""

from __future__ import annotations

from typing import Any

from numba.cuda.debuginfo import CUDADIBuilder

from pytest_compiletime.kernels.frontend import source_text
from pytest_compiletime.kernels.frontend.ownership import Function, hook, replace, thread


class LineTable(CUDADIBuilder):  # type: ignore[misc]
    """One node for each line, and none that describes a type's members.

    The markers for variables stay, with an opaque type: NVVM takes lines and even the order of instructions
    from them, so without them the code would differ from that of ``full``.
    """

    def mark_subprogram(self, *args: Any, **kwargs: Any) -> None:
        """Begin a function, with no line marked yet."""
        super().mark_subprogram(*args, **kwargs)
        self._locations: dict[int, Any] = {}

    def mark_location(self, builder: Any, line: int) -> None:
        """Give the instructions that follow this line."""
        # llvmlite would find the same node, but by hashing the whole scope for every instruction.
        location = self._locations.get(line)
        if location is None:
            location = self._locations[line] = self._di_location(line)
        builder.debug_metadata = location

    def _var_type(self, lltype: Any, size: int, datamodel: Any = None) -> Any:
        # Named, so that two variables that differ only in type stay two.
        name = str(lltype if datamodel is None else datamodel.fe_type)
        return self.module.add_debug_info("DIBasicType", {"name": name, "size": 8 * size})

    def _di_subroutine_type(self, line: int, function: Any, argmap: Any) -> Any:
        return self.module.add_debug_info("DISubroutineType", {"types": [None]})


def _light_builder(*, directives_only: bool, **kwargs: Any) -> Any:
    # A function built for a debugger needs its types, whatever its caller asked for.
    return (LineTable if directives_only else CUDADIBuilder)(directives_only=directives_only, **kwargs)


def _builder_by_mode(stock: Any) -> property:
    return property(lambda context: _light_builder if thread.mode == "light" else stock.fget(context))


replace("numba.cuda.target:CUDATargetContext.DIBuilder", _builder_by_mode)


@hook("numba.cuda.lowering:get_func_def_lineno")
def _def_line(stock: Function, function: Any) -> int:
    """numba-cuda parses the function's source again for this, and guesses if there is none."""
    return source_text.def_line(function.__code__, function.__globals__)
