"""Made-up runs that the tests of several reports share."""

from browsing import HOSTILE
from generated import build, kernel, run

from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.verdicts import Policy

A, B = "t.py::test_a", "t.py::test_b"


def sides():
    """Return a baseline and a run in which a callee has doubled, one test is gone and one is new."""

    def side(work):
        top = kernel("lib.top", A, 0.3)
        rest = kernel("lib.inner", A, work=work, parent=top), kernel("lib.other", B, 0.5), build("scene", B, 0.1)
        return top, *rest

    base = run(*side(1), kernel("lib.gone", "t.py::test_gone", 2.0, line=40))
    return base, run(*side(2), kernel("lib.fresh", "t.py::test_new"), environment={"versions": {"numba": "0.69"}})


def hostile():
    """Return a run and its verdict, with text that could do harm wherever a user can put some."""

    def side(work):
        names = {"signature": f"({HOSTILE})", "file": HOSTILE}
        return kernel(HOSTILE, HOSTILE, work=work, **names), kernel("`x`", "@a", work=work), build(HOSTILE, HOSTILE)

    info = {"branch": HOSTILE, "commit": "<b>@a", "problems": [HOSTILE, "```\n@name"]}
    new = run(*side(2), kernel(HOSTILE + "2", HOSTILE + "2"), environment={"cpu": HOSTILE}, **info)
    return new, pipeline.compare(take_snapshot(run(*side(1), **info)), new, Policy(), Reference.parse(HOSTILE))
