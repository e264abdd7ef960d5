"""Counts, with valgrind, the instructions that the plugin adds. Exits 1 when a target is missed.

python benchmarks/overhead.py [off] [numba] [numba-cuda] [jax] [torch]
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from pathlib import Path

OFF_TARGET = 0.02
ON_TARGETS = {"numba": 0.02, "numba-cuda": 0.02, "jax": 0.03, "torch": 0.03}
FIXED_TARGET = 315e6  # instructions; half of what a run with numba cost in release 0.1.0

# One test a kernel, so the plugin's cost for each test and each stored row counts as compiling too.
KERNELS = {
    "numba": """
def test_{n}():
    @numba.njit("float64(float64[::1], float64[::1])")
    def kernel_{n}(x, out):
        total = 0.0
        for i in range(1, x.size - 1):
            around = x[i - 1] + x[i + 1] - {n} * x[i]
            if around > 0:
                total += math.sqrt(around)
            out[i] = around
        return total
""",
    "numba-cuda": """
def test_{n}():
    def kernel_{n}(x, out):
        i = cuda.grid(1)
        if 0 < i < x.size - 1:
            around = x[i - 1] + x[i + 1] - {n} * x[i]
            if around > 0:
                around = math.sqrt(around)
            out[i] = around

    cuda.compile_ptx(kernel_{n}, "void(float64[::1], float64[::1])", cc=(9, 0))
""",
    "jax": """
def test_{n}():
    @jax.jit
    def kernel_{n}(x, w):
        hidden = jnp.tanh(x @ w + {n})
        return jax.nn.softmax(hidden / hidden.sum(0))

    kernel_{n}.lower(np.ones((8, 8), "f4"), np.ones((8, 8), "f4")).compile()
""",
    # Without Inductor, whose C++ compiler would take most of the time and flatter the ratio.
    "torch": """
def test_{n}():
    @torch.compile(backend="aot_eager")
    def kernel_{n}(x, w):
        hidden = torch.tanh(x @ w + {n})
        return torch.softmax(hidden / hidden.sum(0), -1)

    kernel_{n}(torch.ones(8, 8), torch.ones(8, 8))
""",
}
IMPORTS = {
    "numba": "import math, numba\n",
    "numba-cuda": "import math\nfrom numba import cuda\n",
    "jax": "import jax, jax.numpy as jnp, numpy as np\n",
    "torch": "import torch\n",
}
# A full collection costs as much as recording a dozen kernels, and any change moves the moment that it falls due. So
# all four runs have one after the first kernels, and the rest start from the same state with the plugin on and off.
COLLECT = """
def test_collect():
    import gc
    gc.collect()
"""


def run(folder: Path, command: list[str], status: int = 0) -> None:
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    env |= {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}  # idle BLAS threads spin at random
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{' '.join(command)} exited {done.returncode}:\n{done.stdout}{done.stderr}")


def instructions(folder: Path, command: list[str], status: int = 0) -> int:
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--child-silent-after-fork=yes"]
    run(folder, [*valgrind, "--log-file=valgrind.log", "--cachegrind-out-file=cachegrind.%p", *command], status)
    found = re.search(r"I\s+refs:\s+([\d,]+)", (folder / "valgrind.log").read_text())
    assert found, "valgrind printed no count"
    return int(found[1].replace(",", ""))


def count_pytest(source: str, *flags: str, records: int = 0) -> int:
    """Count one pytest run on `source`. With `records`, the plugin is on and must see that many kernels."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "pytest.ini").touch()
        (folder / "test_it.py").write_text(source)
        # Other plugins would swell the total, and so flatter the ratio.
        command = [sys.executable, "-m", "pytest", "-q", *without_other_plugins(), *flags]
        status = 0 if source else 5  # 5: no tests
        # A native run first fills the bytecode caches and creates the database, as on any day but the first.
        if not records:
            run(folder, command, status)
            return instructions(folder, command, status)
        run(folder, [*command, "--compile-timing-report=seen.json"])
        seen = json.loads((folder / "seen.json").read_text())["compilations"]
        counted = [each for each in seen if ".kernel_" in each["kernel"] and each["allocations"]]
        if len(counted) != records:
            sys.exit(f"the plugin counted the allocations of {len(counted)} kernels, not {records}")
        return instructions(folder, [*command, "--compile-timing"])


def without_other_plugins() -> list[str]:
    names = entry_points(group="pytest11").names
    if "compiletime" not in names:
        sys.exit("pytest-compiletime is not installed")
    return [f"-pno:{name}" for name in sorted(names - {"compiletime"})]


def judge(label: str, base: float, new: float, target: float) -> bool:
    added = new / base - 1
    outcome = "met" if added < target else "MISSED"
    print(f"{label}: {base / 1e6:,.1f}M -> {new / 1e6:,.1f}M, {added:+.2%} (target {target:.0%}: {outcome})")
    return added < target


def switched_off() -> bool:
    absent, off = count_pytest("", "-pno:compiletime"), count_pytest("")
    return judge("empty run, installed but off", absent, off, OFF_TARGET)


def switched_on(compiler: str, few: int, more: int, pool: ThreadPoolExecutor) -> bool:
    def count(kernels: int, on: bool) -> int:
        tests = [KERNELS[compiler].format(n=n + 2) for n in range(kernels)]
        source = "".join([IMPORTS[compiler], *tests[:few], COLLECT, *tests[few:]])
        return count_pytest(source, records=kernels if on else 0)

    off_many, on_many, off_few, on_few = pool.map(count, (few + more, few + more, few, few), (False, True) * 2)
    off, on = off_many - off_few, on_many - on_few
    met = judge(f"{compiler}, {more} more kernels, off against on", off, on, ON_TARGETS[compiler])
    fixed = on_few - off_few - (on - off) * few / more
    line = f"  fixed cost of a run: {fixed / 1e6:,.1f}M, as much as compiling {fixed * more / off:.1f} of these kernels"
    if compiler == "numba":  # the release's figure is known for no other
        line += f" (target {FIXED_TARGET / 1e6:.0f}M: {'met' if fixed <= FIXED_TARGET else 'MISSED'})"
        met = met and fixed <= FIXED_TARGET
    print(line)
    print(f"  whole run of {few + more} kernels: {off_many / 1e6:,.1f}M, {on_many / off_many - 1:+.2%}")
    return met


def main() -> int:
    known = ["off", *KERNELS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=known[:-1], help=f"any of {', '.join(known)} (default: all but torch)"
    )
    parser.add_argument("--kernels", type=int, default=20, help="how many more the larger run compiles (default: 20)")
    parser.add_argument("--jobs", type=int, default=2, help="valgrind runs at a time (default: 2)")
    args = parser.parse_args()
    if set(args.parts) - set(known) or min(args.kernels, args.jobs) < 1:
        parser.error(f"the parts are {', '.join(known)}; --kernels and --jobs start at 1")
    if not shutil.which("valgrind"):
        parser.error("valgrind is not installed")
    with ThreadPoolExecutor(args.jobs) as pool:
        # Two kernels in the smaller run: the first pays for the compiler's own start-up.
        met = [switched_off() if part == "off" else switched_on(part, 2, args.kernels, pool) for part in args.parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
