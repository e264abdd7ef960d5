"""The formats that a report can be written in."""

from __future__ import annotations

import importlib
import importlib.util
from pathlib import Path

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison

# The module of each format, which has `render(run, comparison)`. It is imported only when it is used.
FORMATS = {
    "json": "json_report",
    "md": "markdown",
    "html": "html_report",
    "trace": "exports.trace",
    "pytest-benchmark": "exports.pytest_benchmark",
    "bencher": "exports.bencher",
    "github-action-benchmark": "exports.github_benchmark",
}
# A longer ending comes before the one that it ends in.
ENDINGS = {".trace.json": "trace", ".json": "json", ".md": "md", ".html": "html"}


def format_of(path: Path) -> str:
    """Return the format that a file's ending names. Refuse one that is unknown, or that needs a missing package."""
    for ending, name in ENDINGS.items():
        if path.name.lower().endswith(ending):
            if name == "html":
                require("jinja2")
            return name
    raise UserError(f"cannot tell the format of the report {path}; end its name in one of {', '.join(ENDINGS)}")


def render(name: str, run: Run, comparison: Comparison) -> str:
    """Return the text of a report in the format of this name."""
    text: str = importlib.import_module(f"{__package__}.{FORMATS[name]}").render(run, comparison)
    return text


def require(*packages: str) -> None:
    """Refuse to go on without these optional packages."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise UserError(f"HTML pages need {package}; install pytest-compiletime with the extra `report`")
