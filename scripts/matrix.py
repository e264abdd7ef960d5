"""Runs the tests at the corners of the supported versions, each in a virtual environment of its own.

Arguments after `--` go to pytest, in place of the corner's own tests.
"""

import argparse
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
WINDOWS = os.name == "nt"
# What a compiler's, Python's or pytest's version can break. The rest is mostly arithmetic and SQL.
VERSION_TESTS = (
    "tests/kernels",
    "tests/compilers",
    "tests/dry_run",
    "tests/plugin",
    "tests/record",
    "tests/precompiled/test_numba_cache.py",
    "tests/e2e/test_packaging.py",
    "tests/e2e/test_processes.py",
)
# The part of the extra `dev` that the tests of recording use.
TEST_TOOLS = (
    *("freezegun", "hypothesis", "pyfakefs", "pyyaml", "time-machine"),
    *("pytest-cov", "pytest-rerunfailures", "pytest-xdist"),
)


class Corner(NamedTuple):
    python: str  # with a t at the end for a free-threaded build
    packages: tuple[str, ...]
    only: tuple[str, ...] = ()


# pytest-forked does not work with pytest 9.2.
CORNERS = {
    "oldest": Corner("3.11", (".[cuda12,dev]", "pytest-forked", "jax")),
    "forked": Corner("3.12", (".[cuda13,dev]", "pytest-forked"), only=("tests/e2e/test_processes.py",)),
    "newest": Corner("3.14", (".[cuda13,dev]", "jax")),
    # numba-cuda has no wheel for a free-threaded Python.
    "free-threaded": Corner(
        "3.14t",
        (".[benchmark,report]", "numba", *TEST_TOOLS),
        only=("tests/record", "tests/plugin", "tests/compilers", "tests/e2e/test_processes.py"),
    ),
}
# Too large or too slow for every run of the tests, and their requirements conflict.
PACKAGES = {
    "mlir": ["numba-cuda-mlir[cu13]"],
    "quadrants": ["quadrants"],
    "dace": ["dace"],
    "gt4py": ["gt4py"],
    "warp": ["warp-lang", "nvidia-cuda-cuobjdump"],
    "cute": ["nvidia-cutlass-dsl", "apache-tvm-ffi", "numpy", "nvidia-cuda-cuobjdump"],
    "tilelang": ["tilelang[nvcc]", "torch==2.13.0"],
    "helion": ["helion", "torch==2.13.0", "triton", "numpy"],
    "cutile": ["cuda-tile[tileiras]", "cupy-cuda13x", "nvidia-cuda-nvrtc"],
}
HEAVY = {
    name: Corner("3.11", (".", "pytest-xdist", *packages), only=(f"tests/heavy/test_{name}.py",))
    for name, packages in PACKAGES.items()
}
HEAVY["torch"] = Corner(
    "3.11",
    (".", "pytest-xdist", "torch==2.13.0", "triton", "numpy"),
    only=("tests/heavy/test_torch.py", "tests/heavy/test_torch_dry_run.py"),
)
ALL = CORNERS | HEAVY


class Failure(Exception):
    pass


def run(*command, cwd=ROOT):
    words = [str(word) for word in command]
    print("+", shlex.join(words), flush=True)
    if status := subprocess.run(words, cwd=cwd).returncode:
        raise Failure(f"exit status {status} from {shlex.join(words)}")


def works(python, version):
    """Runs it, since a pyenv shim exists for versions that are not active, and Debian ships ensurepip apart."""
    probe = (
        "import ensurepip, sqlite3, sys, sysconfig;"
        "ending = 't' if sysconfig.get_config_var('Py_GIL_DISABLED') else '';"
        "print(sys.implementation.name, sysconfig.get_python_version() + ending)"
    )
    try:
        done = subprocess.run([python, "-c", probe], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.stdout.split() == ["cpython", version]


def candidates(version):
    for folder in os.get_exec_path():
        for name in (f"python{version}", "python"):
            if found := shutil.which(name, path=folder):
                yield found
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob(f"versions/{version.removesuffix('t')}.*/bin/python"), reverse=True)


def interpreter(version):
    prefix = ROOT / f".venv-python{version}"
    fetched = prefix / ("python.exe" if WINDOWS else "bin/python")
    for python in (*candidates(version), fetched):
        if works(python, version):
            return python
    if not shutil.which("micromamba"):
        raise Failure(
            f"found no working Python {version} (with venv and sqlite3) on PATH or in pyenv, "
            "and no micromamba to fetch one with: install either"
        )
    shutil.rmtree(prefix, ignore_errors=True)
    package = f"python-freethreading={version[:-1]}" if version.endswith("t") else f"python={version}"
    run("micromamba", "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", package)
    return fetched


def environment(name):
    """The corner's Python, with its packages installed."""
    corner, venv, pins = ALL[name], ROOT / f".venv-{name}", ROOT / "constraints" / f"{name}.txt"
    python, stamp = venv / ("Scripts/python.exe" if WINDOWS else "bin/python"), venv / ".ready"
    inputs = [pins, ROOT / "pyproject.toml", ROOT / "setup.py", ROOT / "pytest_compiletime.pth"]
    inputs += sorted(ROOT.glob("pytest_compiletime/**/*.[ch]"))
    wanted = hashlib.sha256(repr([corner, ROOT, *(path.read_bytes() for path in inputs)]).encode()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted and works(python, corner.python):
        return python
    # From nothing, since pip would leave behind a package that the corner must no longer have.
    run(interpreter(corner.python), "-m", "venv", "--clear", venv)
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-c", pins, "-e", *corner.packages)
    stamp.write_text(wanted)
    return python


def test(name, quick, pytest_args):
    python, only = environment(name), ALL[name].only
    if pytest_args:
        run(python, "-m", "pytest", *pytest_args)
        return
    if not only:
        run(python, "-m", "pytest", cwd=ROOT / "sample_project")
    run(python, "-m", "pytest", "-n", "2", *(only or (VERSION_TESTS if quick else ["tests"])))


def main(argv):
    split = argv.index("--") if "--" in argv else len(argv)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corners", nargs="*", metavar="CORNER", help=f"any of {', '.join(ALL)}; the first four by default"
    )
    parser.add_argument("--quick", action="store_true", help="only the tests that depend on versions")
    options = parser.parse_args(argv[:split])
    if unknown := [name for name in options.corners if name not in ALL]:
        parser.error(f"no corner named {unknown[0]}: choose from {', '.join(ALL)}")
    failures = []
    for name in options.corners or CORNERS:
        print(f"corner {name}: Python {ALL[name].python}, constraints/{name}.txt", flush=True)
        try:
            test(name, options.quick, argv[split + 1 :])
        except Failure as failure:
            failures.append(f"corner {name} failed: {failure}")
    return "\n".join(failures) or 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
