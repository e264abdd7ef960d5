"""Sets the first-call figure of a suite beside the compile time of the same call in a fresh process.

pip install -c constraints.txt -r benchmarks/requirements.txt
python benchmarks/first_calls.py [LIBRARY...]

The suite makes all of a library's calls in one process, so that they share their helpers. Each call then gets a process
of its own, without the plugin. That process compiles a small function first, to leave numba's startup out.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import harness

MOST_FACTOR = 1.3
SETUP = {
    "quantecon": """
import numba, numpy as np, quantecon as qe
from quantecon import optimize
A = np.array([[0.5, 0.5], [0.2, 0.8]])
v = np.array([1.0, 2.0])
""",
    "numbagg": """
import numba, numpy as np, numbagg
x = np.arange(12.0)
labels = np.arange(12) % 3
""",
}
# By the end of a kernel's name, the call that compiles it.
CALLS = {
    "quantecon": {
        "linprog_simplex": "optimize.linprog_simplex(v, A, v)",
        "minmax": "optimize.minmax(A)",
        "lcp_lemke": "optimize.lcp_lemke(A, -v)",
        "gini_coefficient": "qe.gini_coefficient(v)",
        "lorenz_curve": "qe.lorenz_curve(v)",
        "simplex_grid": "qe.simplex_grid(3, 4)",
        "num_compositions_jit": "qe._gridtools.num_compositions_jit(3, 4)",
        "k_array_rank_jit": "qe.util.combinatorics.k_array_rank_jit(np.arange(3))",
        "next_k_array": "qe.util.combinatorics.next_k_array(np.arange(3))",
        "solve_tableau": "optimize.solve_tableau(np.eye(3, 6), np.arange(2))",
    },
    "numbagg": {
        "nansum": "numbagg.nansum(x)",
        "nanstd": "numbagg.nanstd(x)",
        "nancorrmatrix": "numbagg.nancorrmatrix(x.reshape(3, 4))",
        "nanquantile": "numbagg.nanquantile(x, 0.5)",
        "ffill": "numbagg.ffill(x)",
        "move_mean": "numbagg.move_mean(x, window=3)",
        "move_corr": "numbagg.move_corr(x, x, window=3)",
        "move_exp_nanvar": "numbagg.move_exp_nanvar(x, alpha=0.5)",
        "group_nanmean": "numbagg.group_nanmean(x, labels)",
        "group_nanargmax": "numbagg.group_nanargmax(x, labels)",
    },
}
ALONE = """
{setup}
import gc, time, scipy.linalg.cython_blas, scipy.linalg.cython_lapack
numba.njit(lambda: 1)()
numba.guvectorize(["f8[:], f8[:]"], "(n)->()", target="parallel")(lambda a, out: None)
gc.disable()
began = time.process_time()
{call}
print(time.process_time() - began)
"""


def alone(library: str, call: str, folder: Path) -> float:
    """Return the CPU time of a call in a fresh process, with an empty cache."""
    env = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
    code = ALONE.format(setup=SETUP[library], call=call)
    return float(subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, check=True).stdout)


def measure(library: str, folder: Path) -> bool:
    tests = "".join(f"\ndef test_{name}():\n    {call}\n" for name, call in CALLS[library].items())
    project = harness.new_project(folder / library, {"test_calls.py": SETUP[library] + tests})
    report = harness.gated(project)
    print(library)
    met = []
    for name, call in CALLS[library].items():
        [figure] = [each for each in report["first_calls"] if each["kernel"].endswith(f".{name}")]
        [paid] = [each["steady_seconds"] for each in report["tests"] if each["test"].endswith(f"::test_{name}")]
        truth = alone(library, call, folder)
        ratio = figure["seconds"] / truth
        text = f"{name}: {figure['seconds']:.2f} s for {truth:.2f} s, {ratio:.2f}x; its test paid {paid:.2f} s"
        met.append(harness.verdict_line(1 / MOST_FACTOR <= ratio <= MOST_FACTOR, text))
    return all(met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("libraries", nargs="*", default=list(CALLS), metavar="LIBRARY")
    with tempfile.TemporaryDirectory() as folder:
        met = [measure(library, Path(folder)) for library in parser.parse_args().libraries]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
