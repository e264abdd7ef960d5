"""Measures each cheaper spelling that a failure or `compiletime advise` suggests. Exits 1 unless all save a third.

python benchmarks/spellings.py

Each spelling is compiled in a fresh process. The figure is CPU time without startup.
"""

import sys
import textwrap

import harness

from pytest_compiletime.model import constructs
from pytest_compiletime.report.remedies import REMEDIES

MOST = 2 / 3
NUMBA = """\
import numpy as np
from numba import njit

@njit
def kernel(a, b, mode):
{body}

def test_it():
    kernel({first}, np.ones(4), {mode})
"""
JAX = """\
import jax, jax.numpy as jnp, numpy as np

TABLE = np.random.default_rng(0).random(5000, dtype="f4")

def test_it():
    jax.jit(lambda x, table: (jnp.sort({table}) * x).max())(np.float32(2), TABLE)
"""
TRIM = "i, j = 0, a.size\nwhile i < j and not a[i]: i += 1\nwhile i < j and not a[j - 1]: j -= 1\nreturn a[i:j]"
DIFF = "out = np.empty(a.size - 1)\nfor i in range(out.size):\n    out[i] = a[i + 1] - a[i]\nreturn out"
BEST = "best = 0\nfor i in range(a.size):\n    if a[i] {} a[best]:\n        best = i\nreturn best"


def numba(body, first="np.ones(4)", mode="1"):
    return NUMBA.format(body=textwrap.indent(body, "    "), first=first, mode=mode)


SPELLINGS = {
    constructs.SLICE_ASSIGNMENT: (numba("b[:] = a"), numba("for i in range(a.size):\n    b[i] = a[i]")),
    constructs.STRING_COMPARISON: (numba("return mode == 'wrap'", mode="'wrap'"), numba("return mode == 1")),
    constructs.BOXING: (numba("return a", "tuple(np.ones((24, 4)))"), numba("return a", "np.ones((24, 4))")),
    constructs.CONSTANT_FOLDING: (JAX.format(table="TABLE"), JAX.format(table="table")),
    "np.trim_zeros": (numba("return np.trim_zeros(a)"), numba(TRIM)),
    "np.diff": (numba("return np.diff(a)"), numba(DIFF)),
    "np.argmin": (numba("return np.argmin(a)"), numba(BEST.format("<"))),
    "np.argmax": (numba("return np.argmax(a)"), numba(BEST.format(">"))),
}


def seconds(folder, source):
    (folder / "test_it.py").write_text(source)
    report = harness.gated(folder, PYTHONDONTWRITEBYTECODE="1")
    return sum(each["cpu_seconds"] - each["phases"].get("startup", 0.0) for each in report["compilations"])


def main():
    met = [harness.verdict_line(set(SPELLINGS) == set(REMEDIES), "every suggestion is measured")]
    with harness.scratch_folder(None) as scratch:
        folder = harness.new_project(scratch / "project")
        for construct, (costly, cheap) in SPELLINGS.items():
            before, after = seconds(folder, costly), seconds(folder, cheap)
            text = f"{construct}: {before:.2f} s -> {after:.2f} s ({after / before:.0%})"
            met.append(harness.verdict_line(after < MOST * before, text))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
