"""The formats that a report can be written in."""

from __future__ import annotations

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.report.commands import LAST_RUN, Origin

if TYPE_CHECKING:
    from pytest_compiletime.report.advice.kinds import Advised

# The module of each format, which has `render(run, comparison)`. It is imported only when it is used.
FORMATS = {
    "json": "json_report",
    "md": "markdown",
    "html": "html_report",
    "trace": "exports.trace",
    "pytest-benchmark": "exports.pytest_benchmark",
    "bencher": "exports.bencher",
    "bencher-v1": "exports.bencher_v1",
    "github-action-benchmark": "exports.github_benchmark",
    "github-action-benchmark-work": "exports.github_benchmark_work",
}
# A longer ending comes before the one that it ends in.
ENDINGS = {".trace.json": "trace", ".json": "json", ".md": "md", ".html": "html"}
# The `render` of these takes a `Context` as well.
_FOR_PEOPLE = ("md", "html")


class Context(NamedTuple):
    """What a report for people tells besides the run and its verdict."""

    origin: Origin = LAST_RUN
    advised: Advised | None = None


def format_of(path: Path) -> str:
    """Return the format that a file's ending names. Refuse one that is unknown, or that needs a missing package."""
    for ending, name in ENDINGS.items():
        if path.name.lower().endswith(ending):
            if name == "html":
                require("jinja2")
            return name
    raise UserError(f"cannot tell the format of the report {path}; end its name in one of {', '.join(ENDINGS)}")


def render(name: str, run: Run, comparison: Comparison, context: Context | None = None) -> str:
    """Return the text of a report in the format of this name."""
    module = importlib.import_module(f"{__package__}.{FORMATS[name]}")
    further = [context or Context()] if name in _FOR_PEOPLE else []
    text: str = module.render(run, comparison, *further)
    return text


def require(*packages: str) -> None:
    """Refuse to go on without these optional packages."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise UserError(f"HTML pages need {package}; install pytest-compiletime with the extra `report`")
