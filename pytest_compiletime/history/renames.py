"""Follows a kernel whose name or signature changes, so that it keeps one trend and only its difference is a step.

The clues are those of gate/match/renames.py, as far as the summary of a run has them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from pytest_compiletime.gate.match.renames import MAX_CANDIDATES
from pytest_compiletime.model.history import KernelFigures

Kernels = Mapping[str, KernelFigures]  # by the kernel's id
# Gives what a kernel has in common with its former self, or None if this clue says nothing about it.
_Clue = Callable[[KernelFigures], Hashable | None]


class TrendKeys:
    """Gives each kernel the key of its trend, which is the first id that it had."""

    def __init__(self) -> None:
        self._keys: dict[str, str] = {}  # by id, for every kernel so far
        self._taken: set[str] = set()
        self._previous: Kernels = {}

    def of_next_run(self, kernels: Kernels) -> dict[str, str]:
        """Return the key of each kernel of a run, by id. Call this for each run in turn."""
        vanished = {key: kernel for key, kernel in self._previous.items() if key not in kernels}
        # A kernel that was here before returns to its own trend.
        new = {key: kernel for key, kernel in kernels.items() if key not in self._keys}
        for new_id, old_id in _pairs(vanished, new).items():
            self._keys[new_id] = self._keys[old_id]

        keys = {}
        used = set()
        # A kernel can return beside the one that replaced it. Then the one that stayed keeps their trend.
        for kernel_id in sorted(kernels, key=lambda each: each not in self._previous):
            if kernel_id not in self._keys or self._keys[kernel_id] in used:
                self._keys[kernel_id] = self._free_key(kernel_id)
            keys[kernel_id] = self._keys[kernel_id]
            used.add(keys[kernel_id])
        self._previous = kernels
        return keys

    def _free_key(self, kernel_id: str) -> str:
        key = kernel_id
        while key in self._taken:
            key += "'"
        self._taken.add(key)
        return key


def _pairs(vanished: Kernels, new: Kernels) -> dict[str, str]:
    """Return the former id of each new kernel that has one, by the strongest clue first."""
    unpaired = {key: kernel for key, kernel in vanished.items() if kernel.name is not None}
    pairs: dict[str, str] = {}
    for clue in _CLUES:
        by_clue: dict[Hashable, list[str]] = defaultdict(list)
        for old_id, kernel in unpaired.items():
            by_clue[kernel.compiler, clue(kernel)].append(old_id)
        for new_id, kernel in new.items():
            if new_id in pairs or kernel.name is None or clue(kernel) is None:
                continue
            candidates = by_clue[kernel.compiler, clue(kernel)]
            if candidates:
                work = _work(kernel)
                closest = min(candidates[:MAX_CANDIDATES], key=lambda old_id: abs(_work(unpaired[old_id]) - work))
                candidates.remove(closest)
                del unpaired[closest]
                pairs[new_id] = closest
    return pairs


def _work(kernel: KernelFigures) -> int:
    """Return a rough figure that serves to tell candidates apart."""
    return sum(cost.work or 0 for cost in kernel.one_build.values())


def _source_and_signature(kernel: KernelFigures) -> Hashable | None:
    """Finds a function that has a new name."""
    if not kernel.source:
        return None
    return kernel.source, kernel.signature


def _name(kernel: KernelFigures) -> Hashable | None:
    """Finds a function that is now called with other types."""
    return kernel.name


def _short_name_and_signature(kernel: KernelFigures) -> Hashable | None:
    """Finds a function that was edited and moved to another module."""
    _, _, short_name = (kernel.name or "").rpartition(".")
    return short_name, kernel.signature


def _test(kernel: KernelFigures) -> Hashable | None:
    """Finds a function that was both renamed and edited."""
    return kernel.test


_CLUES: tuple[_Clue, ...] = (_source_and_signature, _name, _short_name_and_signature, _test)
