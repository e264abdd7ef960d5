"""A short run of benchmarks/kills.py."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks its writers")
def test_a_kill_while_saving_damages_nothing(tmp_path):
    # In a process of its own, since forking this one would copy the locks of the compilers' threads.
    code = "import kills, pathlib, sys; kills.kill_writers(pathlib.Path(sys.argv[1]), 15, seed=1, kernels=40)"
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=BENCHMARKS, check=True, timeout=300)
