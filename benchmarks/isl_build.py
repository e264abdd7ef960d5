"""Builds the installed version of islpy without optimisation, and gates a loopy kernel on it. Needs a C++ compiler.

python benchmarks/isl_build.py [--built FOLDER]
"""

import argparse
import importlib.metadata
import os
import re
import subprocess
import sys
from pathlib import Path

import harness


def build(target):
    pins = target.with_name("pins.txt")
    pins.write_text("nanobind<2.10\n")  # islpy 2025.2 does not build with later ones
    options = ["--quiet", "--no-deps", "--no-binary", "islpy", "--no-cache-dir", "-Ccmake.build-type=None"]
    package = f"islpy=={importlib.metadata.version('islpy')}"
    env = os.environ | {"CFLAGS": "-O0", "CXXFLAGS": "-O0", "PIP_CONSTRAINT": str(pins)}
    subprocess.run([sys.executable, "-m", "pip", "install", *options, f"-t{target}", package], env=env, check=True)
    return target


def project():
    return {"test_on_isl.py": (harness.HERE / "suites" / "test_on_isl.py").read_text()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--built", type=Path, help="a folder that holds such a build already")
    harness.add_options(parser)
    parser.set_defaults(load=0)
    options = parser.parse_args()
    with harness.loaded_scratch(options) as scratch:
        slow = str(options.built or build(scratch / "slow"))
        folder = harness.new_project(scratch / "project", project())
        [was] = harness.gated(folder, "--compile-timing-save=wheel")["compilations"]
        report = harness.gated(folder, "--compile-timing-baseline=wheel", PYTHONPATH=slow)
        shares = []
        for path in ("", slow):
            text = harness.compiletime(folder, "explain", "wedge", "--", "-p", "compiletime", PYTHONPATH=path).stdout
            shares += re.findall(r"one library takes most of the time: (\d+%) in islpy", text)
    [now] = report["compilations"]
    print(
        f"CPU time {now['cpu_seconds'] / was['cpu_seconds']:.1f}x, work {now['allocations'] / was['allocations']:.3f}x"
    )
    blamed = [(each["name"], each["cause"]) for each in harness.regressions(report)]
    met = [
        harness.verdict_line(blamed == [("wedge", "slower")], f"the gate blames {blamed}"),
        harness.verdict_line(len(shares) == 2, f"explain names islpy, with the wheel and with that build: {shares}"),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
