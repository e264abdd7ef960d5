"""A user's project in a scratch folder."""

import json
import os
import sqlite3
import subprocess
import textwrap
from contextlib import closing


class Project:
    """Runs pytest and `compiletime` on a folder, each in a process of its own that `start` makes."""

    def __init__(self, path, start):
        self.path = path
        self.start = start

    def write(self, **modules):
        for name, source in modules.items():
            (self.path / f"{name}.py").write_text(textwrap.dedent(source), encoding="utf-8")

    def write_ini(self, text):
        (self.path / "tox.ini").write_text(textwrap.dedent(text), encoding="utf-8")

    def run(self, *args):
        """Run pytest with a JSON report, and return the result with that report."""
        report = self.path / "report.json"
        report.unlink(missing_ok=True)
        result = self.pytest(f"--compile-timing-report={report}", *args)
        if report.exists():
            result.report = json.loads(report.read_text(encoding="utf-8"))
        return result

    def pytest(self, *args):
        return self.command(["pytest", *args])

    def compiletime(self, *args):
        """Run a command that starts pytest or hooks a compiler. For any other, `programs.cli` is enough."""
        return self.command(["compiletime", *args])

    def command(self, words, folder=None, **variables):
        """Run a command line that starts with `pytest` or `compiletime`."""
        program, *args = map(str, words)
        environment = os.environ | variables
        untimed = "untimed" in environment["PYTEST_PLUGINS"]
        modules = {"pytest": "pytest", "compiletime": "untimed_compiletime" if untimed else "pytest_compiletime"}
        result = self.start(modules[program], args, folder or self.path, environment)
        print("$", program, *args)  # pytest shows this if the test fails
        print(result.stdout, result.stderr)
        return result

    def sql(self, query, *values):
        with closing(sqlite3.connect(self.path / ".compiletime" / "timings.db")) as db:
            return db.execute(query, values).fetchall()

    def git(self, *args):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *who, *args], cwd=self.path, text=True).strip()
