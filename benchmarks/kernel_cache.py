"""Cache hits against cold compiles, and the cost of 5,000 more modules. CPU time, interleaved, medians.

Exits 1 when a target is missed.
"""

import gc
import inspect
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path
from statistics import median

from harness import verdict_line

SAMPLE = Path(__file__).parent.parent / "sample_project"
sys.path.insert(0, str(SAMPLE))

from gpusim import KERNELS, histogram, nbody, reduction  # noqa: E402
from numba import cuda  # noqa: E402

from pytest_compiletime.kernels import KernelCompiler  # noqa: E402

ROUNDS = 9
# How many times faster than a cold compile a hit must be. The first hit in a new process is a disk hit too.
DISK_TARGET = 100
MEMORY_TARGET = 500
MODULES_TARGET = 0.02  # the most that 5,000 more modules may add
NEW_PROCESS = """
import sys, time
from gpusim import nbody
from pytest_compiletime.kernels import KernelCompiler
start = time.process_time()
kernel = KernelCompiler(sys.argv[1], "sm_90").compile(nbody.step, nbody.SIGNATURE)
print(kernel.cache, time.process_time() - start)
"""


def cpu(action, repeat=1):
    start = time.thread_time()
    for _ in range(repeat):
        action()
    return (time.thread_time() - start) / repeat


def hits(name, build, folder, stock=None):
    """Return whether a disk hit and a memory hit both meet their targets."""
    warm = KernelCompiler(folder, "sm_90")
    build(warm)
    assert (build(warm).cache, build(KernelCompiler(folder, "sm_90")).cache) == ("memory", "disk")
    rows = [
        (
            cpu(lambda: build(KernelCompiler(arch="sm_90", cache=False))),
            cpu(lambda: build(KernelCompiler(folder, "sm_90")), 20),
            cpu(lambda: build(warm), 20),
            cpu(stock) if stock else 0,
        )
        for _ in range(ROUNDS)
    ]
    cold, disk, memory, theirs = map(median, zip(*rows, strict=True))
    against_stock = f", stock {theirs * 1e3:.0f} ms" if stock else ""
    print(f"{name}: cold {cold * 1e3:.0f} ms{against_stock}")
    met = [
        is_fast_enough("disk hit", disk, cold, DISK_TARGET),
        is_fast_enough("memory hit", memory, cold, MEMORY_TARGET),
    ]
    return all(met)


def is_fast_enough(label, hit, cold, target):
    return verdict_line(cold >= target * hit, f"{label}: {hit * 1e6:,.0f} us, {cold / hit:,.0f}x (at least {target}x)")


def in_new_process(folder, expected):
    cache, seconds = subprocess.check_output([sys.executable, "-c", NEW_PROCESS, folder], cwd=SAMPLE, text=True).split()
    assert cache == expected
    return float(seconds)


def first_hit(folder):
    def compile_cold():
        KernelCompiler(arch="sm_90", cache=False).compile(nbody.step, nbody.SIGNATURE)

    miss = in_new_process(folder, "miss")
    rows = [(cpu(compile_cold), in_new_process(folder, "disk")) for _ in range(ROUNDS)]
    cold, hit = map(median, zip(*rows, strict=True))
    print(f"step in a new process: miss {miss * 1e3:.0f} ms; cold in this warm one {cold * 1e3:.0f} ms")
    return is_fast_enough("first hit", hit, cold, DISK_TARGET)


def more_modules():
    code = compile(inspect.getsource(reduction), reduction.__file__, "exec")
    extra = {f"filler{n}": types.ModuleType(f"filler{n}") for n in range(5000)}
    for name, module in extra.items():
        module.__file__ = f"{name}.py"

    def define_and_compile():
        namespace = {"__name__": reduction.__name__}
        exec(code, namespace)
        KernelCompiler(arch="sm_90").compile(namespace["total"], reduction.SIGNATURE)

    def measure(loaded):
        sys.modules.update(extra if loaded else {})
        seconds = cpu(define_and_compile)
        for name in extra:
            sys.modules.pop(name, None)
        return seconds

    gc.disable()
    ratios = []
    for turn in range(4 * ROUNDS):
        seconds = {loaded: measure(loaded) for loaded in ((True, False) if turn % 2 else (False, True))}
        ratios.append(seconds[True] / seconds[False])
    added = median(ratios) - 1
    return verdict_line(added <= MODULES_TARGET, f"5,000 more modules: {added:+.1%} (at most {MODULES_TARGET:.0%})")


def main():
    met = []
    with tempfile.TemporaryDirectory() as folder:
        for fn, signature in KERNELS:

            def build(compiler, fn=fn, signature=signature):
                return compiler.compile(fn, signature)

            def stock(fn=fn, signature=signature):
                cuda.compile_ptx(fn.py_func, signature, lineinfo=True, cc=(9, 0))

            # With no driver, stock numba-cuda cannot compile a kernel that calls a device function.
            alone = fn.__name__ != "step"
            met.append(hits(fn.__name__, build, folder, stock if alone else None))
        met.append(hits("histogram", lambda compiler: compiler.compile_source(histogram.SOURCE, "histogram"), folder))
    with tempfile.TemporaryDirectory() as folder:
        met.append(first_hit(folder))
    met.append(more_modules())
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
