"""What to do about a costly construct. benchmarks/spellings.py measures each cheaper spelling that is named here."""

from __future__ import annotations

from pytest_compiletime.model import constructs

REMEDIES = {
    constructs.SLICE_ASSIGNMENT: "a loop over the elements spares compiling numba's shape-error message",
    constructs.STRING_COMPARISON: "comparing integers spares compiling numba's Unicode support",
    constructs.BOXING: "one array costs less than a tuple of many, and a result that is not returned costs nothing",
    constructs.CONSTANT_FOLDING: "pass the array as an argument, and XLA leaves the work for the run",
    "np.trim_zeros": "two loops that find the ends, and a slice, compile faster",
    "np.diff": "a loop over neighbours compiles faster",
    "np.argmin": "a loop that keeps the best index compiles faster",
    "np.argmax": "a loop that keeps the best index compiles faster",
}


def with_remedy(construct: str, detail: str = "") -> str:
    """Return a construct's name, then `detail`, and then what to do about it, if we know."""
    text = f"{construct}{detail}"
    if construct in REMEDIES:
        return f"{text}; {REMEDIES[construct]}"
    return text
