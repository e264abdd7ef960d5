"""The reference loop: fixed work whose CPU time, the pace, says how fast the machine is just now.

A shared core changes speed within milliseconds, as its other thread comes and goes. Many short readings follow that far
better than a few long ones at the same cost.
"""

from __future__ import annotations

import marshal
import re

from pytest_compiletime.record.meters import Real

# Readings are spaced by Python and native allocations, so that a compilation has as many on any machine and under any
# load. A numba kernel with one short loop gets about six.
ALLOCATIONS_APART = 25_000
# Where little is allocated or counted, they are spaced by CPU time, as a multiple of the loop's own.
LOOPS_APART = 1000

# All of it runs in C, so a tracer cannot slow it. Like a compiler it branches, hashes and allocates.
_TEXT = " ".join(f"{i * 7919 % 1009:x}_{i}" for i in range(10))
_TOKEN = re.compile(r"[a-f]+|\d+|_")


def measure() -> int:
    """Run the reference loop, and return the CPU time that it took, in nanoseconds."""
    # Twice, and only the second counts: the first pays for whatever the compiler pushed out of the caches.
    for _ in range(2):
        before = Real.cpu()
        repr(marshal.dumps(sorted(dict.fromkeys(_TOKEN.findall(_TEXT)))))
    return Real.cpu() - before
