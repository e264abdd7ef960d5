"""Runs programs for the tests: in a new interpreter, forked from a warm one, or in this process."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

import pytest_compiletime
from pytest_compiletime.commands import main

TIMEOUT_SECONDS = 600  # only against a hang


@dataclass
class Result:
    """What a program has printed, and how it ended. `report` is the JSON report, for a run that asked for one."""

    ret: int
    stdout: str
    stderr: str
    report: dict | None = None

    @property
    def outlines(self):
        return self.stdout.splitlines()

    @property
    def text(self):
        """All output on one line, so that a check does not depend on where it was wrapped."""
        return " ".join((self.stdout + " " + self.stderr).split())

    @property
    def sentences(self):
        """`text`, with each `help:` put back behind its problem, as the gate words both."""
        return self.text.replace(" help: ", "; ")

    def assert_outcomes(self, **expected):
        """Check that pytest's last line counts these outcomes, such as `passed=2`, and no others."""
        __tracebackhide__ = True
        counts = pytest.RunResult.parse_summary_nouns([re.sub(r"\x1b\[\d+m", "", line) for line in self.outlines])
        outcomes = {name: counts[name] for name in ("passed", "failed", "errors", "skipped") if name in counts}
        assert outcomes == expected


def cli(*args):
    """Run `compiletime` in this process, in the current folder."""
    done = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
    return Result(done.exit_code, done.stdout, done.stderr)


def in_new_interpreter(module, args, folder, environment):
    """Run `python -m MODULE ARGS`."""
    done = subprocess.run(
        [sys.executable, "-m", module, *args],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT_SECONDS,
    )
    return Result(done.returncode, done.stdout, done.stderr)


class ForkServer:
    """The client of fork_server.py."""

    def __init__(self):
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # a fork does not copy threads
        environment["PYTHONPATH"] = str(Path(pytest_compiletime.__file__).parents[1])  # the copy that is under test
        command = [sys.executable, "-P", str(Path(__file__).with_name("fork_server.py"))]
        self._process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def run(self, module, args, folder, environment):
        """Run `python -m MODULE ARGS`."""
        with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
            request = {
                "module": module,
                "args": args,
                "folder": str(folder),
                "environment": environment,
                "stdout": stdout.name,
                "stderr": stderr.name,
                "timeout": TIMEOUT_SECONDS,
            }
            print(json.dumps(request), file=self._process.stdin, flush=True)
            code = int(self._process.stdout.readline())
            return Result(code, stdout.read().decode(), stderr.read().decode())

    def close(self):
        self._process.communicate()
