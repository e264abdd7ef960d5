"""Runs the tests of published libraries, unedited, with the plugin off and on. Exits 1 when a target is missed.

pip install -c constraints.txt -r benchmarks/requirements.txt
python benchmarks/published_suites.py [SUITE...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from harness import passed_tests

# Distribution name: pytest's arguments.
SUITES = {
    "quantecon": (
        "--pyargs",
        "quantecon.optimize.tests.test_root_finding",
        "quantecon.optimize.tests.test_scalar_max",
        "quantecon.optimize.tests.test_lcp_lemke",
    ),
    "numbagg": ("--pyargs", "numbagg.test.test_moving", "-k", "pandas_comp"),
    "sparse": ("--pyargs", "sparse.numba_backend.tests.test_compressed_2d"),
}
LEAST_RECORDED = 0.95
MOST_OTHER = 0.05


def run(suite: str, folder: Path, *flags: str) -> tuple[int, set[str], float]:
    """One fresh pytest process: its exit status, the tests that passed, and the seconds under numba's lock."""
    (folder / "pytest.ini").touch()
    junit, lock = folder / "junit.xml", folder / "lock.txt"
    lock.unlink(missing_ok=True)
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).resolve().parent), os.getenv("PYTHONPATH")])),
        "LOCK_SECONDS_FILE": str(lock),
        # With the plugin off, numba would otherwise write its cache into the installed library.
        "NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder),
    }
    command = [sys.executable, "-m", "pytest", "-q", "-plock_listener", f"--junitxml={junit}", *SUITES[suite], *flags]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode not in (0, 1) or not lock.exists():
        sys.exit(f"{suite}: pytest exited {done.returncode}:\n{done.stdout}{done.stderr}")
    if done.returncode:
        print(done.stdout, file=sys.stderr)
    passed = {f"{owner}::{name}" for owner, name in passed_tests(junit) if owner != "compile-timing"}
    return done.returncode, passed, float(lock.read_text())


def measure(suite: str, folder: Path) -> bool:
    report = "--compile-timing-report="
    off_status, off, _ = run(suite, folder)
    on_status, on, locked = run(suite, folder, "--compile-timing-save=first", f"{report}first.json")
    if off_status or on_status:
        print(f"  MISSED  pytest exited {off_status} with the plugin off, and {on_status} with it on")
        return False
    again_status, _, _ = run(suite, folder, "--compile-timing-baseline=first", f"{report}second.json")
    compilations = json.loads((folder / "first.json").read_text())["compilations"]
    second = json.loads((folder / "second.json").read_text())
    recorded = sum(each["self_seconds"] for each in compilations)
    other = sum(each["phases"].get("other", 0) for each in compilations)
    if not (recorded and locked):
        print(f"  MISSED  {recorded:.2f} s recorded, {locked:.2f} s under numba's lock")
        return False
    checks = [
        (on == off, f"tests passed: {len(off)} with the plugin off, {len(on)} with it on"),
        (
            recorded / locked >= LEAST_RECORDED,
            f"{len(compilations)} compilations, {recorded:.2f} s of self time, {locked:.2f} s under numba's lock: "
            f"{recorded / locked:.1%} (at least {LEAST_RECORDED:.0%})",
        ),
        (other / recorded <= MOST_OTHER, f"other: {other / recorded:.1%} (at most {MOST_OTHER:.0%})"),
        (
            second["verdict"] == "pass" and again_status == 0,
            f"second run: {second['verdict']}, {second['compared']} of {second['kernels']} kernels compared",
        ),
    ]
    for met, text in checks:
        print(f"  {'met' if met else 'MISSED':8}{text}")
    return all(met for met, _ in checks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=f"any of {', '.join(SUITES)} (default: all)")
    met = []
    for suite in parser.parse_args().suites:
        if suite not in SUITES:
            parser.error(f"the suites are {', '.join(SUITES)}")
        try:
            print(f"{suite} {version(suite)}, numba {version('numba')}", flush=True)
        except PackageNotFoundError as error:
            parser.error(f"{error}; install benchmarks/requirements.txt")
        with tempfile.TemporaryDirectory() as folder:
            met.append(measure(suite, Path(folder)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
