"""The CPU time of the processes that a compiler waits for."""

import subprocess
import sys

import pytest

from pytest_compiletime.record import helper_cpu


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no sum of the CPU time of children")
def test_a_childs_cpu_time_is_charged_once():
    outer, inner = helper_cpu.processes(), helper_cpu.processes()
    subprocess.run([sys.executable, "-S", "-c", "sum(range(3_000_000))"], check=True)
    assert inner().nanoseconds > 10_000_000
    assert outer().nanoseconds == 0
