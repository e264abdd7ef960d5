"""Saves a baseline, passes, precompiles, then fails on an edit, all in a scratch copy of the sample project.

Each run is a dry run, so the tests that launch kernels take part with no GPU.
"""

import difflib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLE = Path(__file__).resolve().parent.parent / "sample_project"
KERNEL = "gpusim.stencil.laplace3d"
AXES = (
    "field[i - {0}, j, k] + field[i + {0}, j, k]",
    "field[i, j - {0}, k] + field[i, j + {0}, k]",
    "field[i, j, k - {0}] + field[i, j, k + {0}]",
)
# The twelfth-order central difference for a second derivative, by distance from the centre.
WEIGHTS = ("12 / 7", "-15 / 56", "10 / 189", "-1 / 112", "2 / 1925", "-1 / 16632")


def widen(path: Path) -> None:
    """Turn the kernel's 7-point stencil into a 37-point one, away from the boundary."""
    before = path.read_text()
    last = "        out[i, j, k] = around - float32(6) * field[i, j, k]\n"
    if before.count(last) != 1:
        sys.exit(f"demo: {path.name} has changed, and the edit no longer applies")
    lines = ["        if 5 < i < ni - 6 and 5 < j < nj - 6 and 5 < k < nk - 6:\n"]
    lines.append("            around = float32(6 - 3 * 5369 / 1800) * field[i, j, k]\n")
    for distance, weight in enumerate(WEIGHTS, 1):
        lines += [f"            around += float32({weight}) * ({axis.format(distance)})\n" for axis in AXES]
    after = before.replace(last, "".join(lines) + last)
    path.write_text(after)
    sys.stdout.writelines(difflib.unified_diff(before.splitlines(True), after.splitlines(True), path.name, path.name))


def run(project: Path, *flags: str, status: int, verdict: str | None = None) -> dict:
    flags = ("--compile-timing-dry-run", *flags)
    print(f"$ pytest {' '.join(flags)}", flush=True)
    path = project / "report.json"
    path.unlink(missing_ok=True)
    command = [sys.executable, "-m", "pytest", *flags, f"--compile-timing-report={path}"]
    found = subprocess.run(command, cwd=project).returncode
    if found != status or not path.exists():
        sys.exit(f"demo: expected a report and exit status {status}; pytest exited {found}")
    report = json.loads(path.read_text())
    if verdict is not None and report["verdict"] != verdict:
        sys.exit(f"demo: expected the verdict {verdict}, found {report['verdict']}")
    if broken := [test["test"] for test in report["tests"] if test["outcome"] not in ("passed", "compiled-only")]:
        sys.exit(f"demo: only the gate should fail, but so did {', '.join(broken)}")
    if stopped := [test["test"] for test in report["tests"] if test["stopped_early"]]:
        sys.exit(f"demo: every test should reach its last line, but {', '.join(stopped)} did not")
    return report


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="compiletime-demo-") as scratch:
        project = Path(scratch) / "gpusim"
        shutil.copytree(SAMPLE, project, ignore=shutil.ignore_patterns(".*", "__pycache__"))

        print("\n1. Save a baseline.\n")
        run(project, "--compile-timing-save=main", status=0)

        print("\n2. The same code passes the gate.\n")
        run(project, "-q", "--compile-timing-baseline=main", status=0, verdict="pass")

        print("\n3. After `precompile`, the tests load their kernels.\n")
        print("$ compiletime precompile .precompiled", flush=True)
        subprocess.run(
            [sys.executable, "-m", "pytest_compiletime", "precompile", ".precompiled"], cwd=project, check=True
        )
        if not run(project, "-q", "--compile-timing-precompiled=.precompiled", status=0)["precompiled"]["hits"]:
            sys.exit("demo: expected the tests to load precompiled kernels")

        print("\n4. With a wider stencil no test fails, but the gate does.\n")
        widen(project / "gpusim" / "stencil.py")
        report = run(project, "-q", "--compile-timing-baseline=main", status=1, verdict="regressed")

    regressed = [each for each in report["findings"] if each["status"] == "regressed"]
    blamed = {each["name"] for each in regressed if each["scope"] == "kernel"}
    if blamed != {KERNEL}:
        sys.exit(f"demo: expected the gate to blame {KERNEL} alone, but it blamed {sorted(blamed)}")
    print(f"\nThe demo worked: that last failure is the gate catching the edit to {KERNEL}.")


if __name__ == "__main__":
    main()
