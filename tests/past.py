"""A project with a git history, whose kernels are the toy compiler's, for the tests of `bisect` and `backfill`."""

from programs import cli

# The minimum is out of the way, so that the size of a toy kernel decides alone.
EXACT = ("--min-delta", "0")
TOY = """
import os
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

def build(name, size=1000):
    with recorder.span(OpenSpan("toy", lambda: Identity(name, "(int)", __file__, 1))):
        with recorder.phase("codegen", size=size):
            sum(range(500_000))

def visit(word):
    with open(os.environ["VISITS"], "a") as log:
        log.write(word + " ")
"""
SUITE = """
import pytest
from toy import build, visit
{at_import}

def {test}():
    visit("a")
    {first}
    build("{kernel}", {a})

def test_b():
    visit("b")
    build("lib.b", {b})
"""
USUAL = {"a": 1000, "b": 1000, "kernel": "lib.a", "test": "test_a", "first": "", "at_import": ""}


class Past:
    """Commits changes to a suite of two tests. Each change stays until another undoes it."""

    def __init__(self, project, scratch, monkeypatch):
        self.project = project
        self.parts = dict(USUAL)
        self._visits = scratch / "visits"
        self._visits.touch()
        monkeypatch.setenv("VISITS", str(self._visits))
        project.write(toy=TOY)
        project.git("init", "-q", "-b", "main")
        self.first = self.commit("first")

    def commit(self, subject="nothing", **changes):
        self.parts.update(changes)
        self.project.write(test_lib=SUITE.format(**self.parts))
        self.project.git("add", "-A")
        self.project.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.project.git("rev-parse", "HEAD")

    def bisect(self, *args):
        return self.run("bisect", "--good", self.first, *EXACT, *args)

    def run(self, *args):
        result = cli(*args)
        print(result.stderr, result.stdout)  # pytest shows this if the test fails
        return result

    def visits(self):
        """Return the tests that have run since the last call."""
        words = self._visits.read_text().split()
        self._visits.write_text("")
        return words

    def tree(self):
        """Return all that a command could have changed in the user's checkout."""
        git = self.project.git
        return git("status", "--porcelain", "--ignored"), git("diff"), git("reflog"), git("worktree", "list")
