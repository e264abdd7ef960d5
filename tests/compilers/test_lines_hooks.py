"""The hooks of a line profile, which no other run installs, fit this version of each compiler."""

import importlib.util
import os

import pytest

from pytest_compiletime.report.profile import breakdown, tree
from pytest_compiletime.runner.rerun import PytestCommand

# Each makes the function `f` at line 3, whose line 5 must get a cost, and compiles it.
PROGRAMS = {
    "numba": ("import numba", "@numba.njit(['f8(f8)'])", "f(1.0)"),
    "numba_cuda": (
        "from numba import cuda, float32",
        "@(lambda f: f)",
        "cuda.compile_ptx(f, (float32,), device=True, cc=(9, 0))",
    ),
    "jax": ("import jax", "@jax.jit", "f(1.0)"),
}


@pytest.mark.parametrize("package", PROGRAMS)
def test_no_hook_is_missing_and_a_line_gets_its_cost(project, package):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}")
    imports, decorator, call = PROGRAMS[package]
    project.write(test_it=f"{imports}\n\n{decorator}\ndef f(x):\n    return x * x\ndef test_it():\n    {call}")
    run = PytestCommand(["--compile-timing-arch=sm_90"], project.path, dict(os.environ)).run(by_line=True).run
    assert list(run.info.problems) == []
    assert run.info.succeeded
    found = breakdown.of_function(tree.read(run), "test_it.f")
    assert ("test_it.py", 5) in {(line.place.file, line.place.line) for line in found.function.lines}
    assert found.placed_seconds > 0.85 * found.function.seconds
    assert len(tree.called_signatures(run)) == (package == "numba")
