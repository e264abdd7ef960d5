"""Starts Python programs from a process that has already imported the libraries that they all need.

The tests start pytest several hundred times, and importing these libraries takes most of each start. No compiler is
imported here, nor our plugin or its recorder, so a program still loads and hooks those as it would for a user.

Each line of input is a request in JSON, and is answered with a line that holds the program's exit code.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import signal
import sys
import tempfile
import threading

LIBRARIES = (
    *("pytest", "unittest", "pdb", "_pytest.junitxml", "coverage", "sqlite_utils", "jinja2"),
    *("numpy", "numpy.random", "scipy.linalg", "ml_dtypes", "yaml", "llvmlite.binding", "llvmlite.ir"),
    *("jaxlib.xla_client", "opt_einsum", "scipy.special", "islpy", "pymbolic"),
    *(f"pytest_compiletime.{name}" for name in ("gate.pipeline", "store.runs", "store.baseline_files")),
    *(f"pytest_compiletime.report.{name}" for name in ("terminal", "summary", "formats", "github")),
)


def serve():
    """Fork for each request. Only a child returns a request."""
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            return json.loads(line)
        _, status = os.waitpid(child, 0)
        print(os.waitstatus_to_exitcode(status), flush=True)
    sys.exit()


def become(module, args, folder, environment, stdout, stderr, timeout):
    """Do what `python -m MODULE ARGS` would do in that folder and environment."""
    signal.alarm(timeout)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(stdout, os.O_WRONLY), 1)
    os.dup2(os.open(stderr, os.O_WRONLY), 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.dont_write_bytecode = bool(environment.get("PYTHONDONTWRITEBYTECODE"))
    sys.path[:0] = [folder, *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
    sys.argv[1:] = args
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        leave(end.code or 0)


def leave(code):
    """End as Python does, but without taking every module apart, which would copy most of the shared pages."""
    threading._shutdown()  # it ends the process pools, whose workers multiprocessing's exit function waits for
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    for library in LIBRARIES:
        with contextlib.suppress(ImportError):
            importlib.import_module(library)
    gc.freeze()
    become(**serve())
