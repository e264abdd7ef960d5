"""A real regression: scalar min and max compile slower in numba 0.66.0 than in 0.65.1. Installs both.

python benchmarks/gate_upgrade.py
"""

import argparse
import subprocess
import sys

import harness

OLD, NEW = "0.65.1", "0.66.0"
TEST = """
from numba import njit

@njit
def clamp(x, low, high):
    return max(low, min(x, high))

def test_clamp():
    assert clamp(5.0, 0.0, 1.0) == 1.0
"""


def environment(scratch, version):
    python = scratch / version / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", scratch / version], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", harness.HERE.parent, f"numba=={version}"], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_options(parser)
    with harness.loaded_scratch(parser.parse_args()) as scratch:
        old, new = (environment(scratch, version) for version in (OLD, NEW))
        folder = scratch / "project"
        folder.mkdir()
        (folder / "pytest.ini").touch()
        (folder / "test_clamp.py").write_text(TEST)
        harness.gated(folder, "--compile-timing-save=base.json", python=old)
        report = harness.gated(folder, "--compile-timing-baseline=base.json", python=new)
        ab = harness.judged(folder, "ab", "--base", old, "--", "-p", "compiletime", python=new)
    print(report["output"], ab["output"])
    blamed = [each for each in harness.regressions(report) if each["name"] == "test_clamp.clamp"]
    named = any(f"numba {OLD} -> {NEW}" in detail for each in blamed for detail in each["details"])
    met = [
        harness.verdict_line(named, "the gate fails through a baseline file, and names the kernel and both versions"),
        harness.verdict_line(ab["verdict"] == "regressed", "ab against the old interpreter fails too"),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
