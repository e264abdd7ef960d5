"""Runs a program under `python` and under `compiletime run` in turn, and compares their output and their time.

    python benchmarks/program_overhead.py [--rounds 5] SCRIPT [ARGS]

Both sides start with empty compiler caches, and ours with no database, as at a first use. The goal is the same output
and exit status, and at most 0.3 s more, plus 3%. The program must print the same each time, but for addresses.
"""

import argparse
import compileall
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest_compiletime
from pytest_compiletime.compilers import registry

FIXED_SECONDS = 0.3
SHARE = 0.03


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    output: bytes
    status: int


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(program, recorded):
    with tempfile.TemporaryDirectory() as folder:
        start = [sys.executable]
        environment = dict(os.environ)
        if recorded:
            start += ["-P", "-m", "pytest_compiletime", "run", f"--db={folder}/timings.db"]
        else:
            environment |= registry.cold_cache_variables(folder)
        environment["TMPDIR"] = folder  # Inductor keeps its precompiled headers there, whatever its cache is
        cpu, began = children_cpu(), time.perf_counter()
        done = subprocess.run([*start, *program], env=environment, stdin=subprocess.DEVNULL, capture_output=True)
        seconds = time.perf_counter() - began
        output = re.sub(rb" at 0x[0-9a-f]+", b"", done.stdout)
        return Measured(seconds, children_cpu() - cpu, output, done.returncode)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("program", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    program = options.program[1:] if options.program[:1] == ["--"] else options.program  # as in `-- -m MODULE`
    if not program:
        parser.error("give a script")
    compileall.compile_dir(Path(pytest_compiletime.__file__).parent, quiet=2)  # as an installation does

    pairs = []
    for number in range(options.rounds):
        order = (False, True) if number % 2 else (True, False)  # so that a drift in the machine's speed cancels
        sides = {recorded: measure(program, recorded) for recorded in order}
        pairs.append((sides[False], sides[True]))
        print(f"round {number + 1}: {sides[False].seconds:.2f} s under python, {sides[True].seconds:.2f} s recorded")

    plain = statistics.median(before.seconds for before, _ in pairs)
    added = statistics.median(after.seconds - before.seconds for before, after in pairs)
    added_cpu = statistics.median(after.cpu_seconds - before.cpu_seconds for before, after in pairs)
    allowed = FIXED_SECONDS + SHARE * plain
    is_same = len({(each.output, each.status) for pair in pairs for each in pair}) == 1
    print(f"output and exit status ({pairs[0][0].status}): {'the same' if is_same else 'DIFFERENT'}")
    print(
        f"{plain:.2f} s under python; {added:+.2f} s recorded ({added_cpu:+.2f} s of CPU), of {allowed:.2f} s allowed"
    )
    return 0 if is_same and added <= allowed else 1


if __name__ == "__main__":
    sys.exit(main())
