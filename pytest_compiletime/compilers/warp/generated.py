"""Measures the C++ that Warp generates for one build: its size, and how much of it each line of Python has caused."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pytest_compiletime.api import Hooks
from pytest_compiletime.compilers.texts import generated_tokens

# Every build reads Warp's precompiled headers, which takes about as long as compiling this many tokens.
HEADER_TOKENS = 2500
# Warp puts such a comment before the code of each line, in the forward pass and in the backward one.
_LINE_COMMENT = re.compile(r"^[ \t]*//.*<L (\d+)>$", re.MULTILINE)


class GeneratedCode:
    """The code of each kernel and function of a build. Warp calls its form of such a function an adjoint."""

    def __init__(self) -> None:
        self._texts: dict[Any, list[str]] = defaultdict(list)  # by adjoint
        self._tokens: dict[Any, int] = {}
        self._callees: dict[Any, list[Any]] = {}

    def add(self, adjoint: Any, text: str) -> None:
        """Keep a piece of generated code."""
        self._texts[adjoint].append(text)

    def measure(self) -> int:
        """Return the size of the whole build. Call this before another build can reuse the adjoints."""
        for adjoint, texts in self._texts.items():
            self._tokens[adjoint] = sum(map(generated_tokens, texts))
            self._callees[adjoint] = _callees_of(adjoint)
        return self.size

    @property
    def size(self) -> int:
        """The size of the whole build."""
        return HEADER_TOKENS + sum(self._tokens.values())

    def size_of(self, kernels: Sequence[Any]) -> int:
        """Return the size that a build of only these kernels would have."""
        return HEADER_TOKENS + sum(self._tokens[adjoint] for adjoint in self._reached_from(kernels))

    def functions_of(self, kernels: Sequence[Any]) -> list[Any]:
        """Return the Python functions behind these kernels and behind all that they call."""
        return [adjoint.func for adjoint in self._reached_from(kernels)]

    def weigh_lines(self, hooks: Hooks, kernels: Sequence[Any]) -> None:
        """Weigh each line of these kernels, and of all that they call, with the tokens that came from it."""
        own = {kernel.adj for kernel in kernels}
        for adjoint in self._reached_from(kernels):
            kind = "kernel" if adjoint in own else "function"
            construct = f"in the {kind} {adjoint.fun_name}"
            for text in self._texts[adjoint]:
                _, *pieces = _LINE_COMMENT.split(text)
                for line, code in zip(pieces[::2], pieces[1::2], strict=True):
                    hooks.weigh_line(adjoint.filename, int(line), generated_tokens(_statements(code)), construct)

    def _reached_from(self, kernels: Sequence[Any]) -> list[Any]:
        """Return the adjoints of these kernels, and then those of their callees."""
        reached = [kernel.adj for kernel in kernels if kernel.adj in self._tokens]
        seen = set(reached)
        for adjoint in reached:  # the list grows meanwhile
            for callee in self._callees[adjoint]:
                if callee not in seen and callee in self._tokens:
                    seen.add(callee)
                    reached.append(callee)
        return reached


def _callees_of(adjoint: Any) -> list[Any]:
    """Return the adjoints of the functions that an adjoint calls, with their custom gradients, in a fixed order."""
    callees = []
    for function in getattr(adjoint, "called_user_functions", ()):  # a native snippet has none
        for each in (function, function.custom_grad_func, function.custom_replay_func):
            if each is not None:
                callees.append(each.adj)
    return sorted(callees, key=lambda callee: (callee.filename, callee.fun_lineno))


def _statements(code: str) -> str:
    """Cut off what follows the last line of a C++ function, which is the start of the next one."""
    return code.partition("\n}")[0]
