"""The workflow commands that make GitHub Actions annotate each culprit's line."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_compiletime.model.verdicts import Comparison, Finding, Status, Verdict
from pytest_compiletime.report import wording
from pytest_compiletime.report.text import visible

_MAX_ANNOTATIONS = 10  # of one kind, that GitHub shows for a step


def annotation_commands(comparison: Comparison, root: Path, workspace: str | None) -> list[str]:
    """Return a command for each cause of a regression, or one for a verdict that has none and is no pass.

    Files in findings start at `root`, and GitHub's start at `workspace`.
    """
    from pytest_compiletime.report import causes  # every run imports this module, and few are on GitHub

    level = "error" if comparison.failed else "warning"
    commands = []
    for told in causes.tell(comparison.with_status(Status.REGRESSED))[:_MAX_ANNOTATIONS]:
        properties = _location(told.findings[0], root, workspace) | {"title": f"Compile time: {told.title}"}
        lines = [f"{line.place} |  {line.source}    {line.cost}" for line in told.lines]
        commands.append(command(level, [told.change, *told.what, *lines, f"help: {told.help}"], properties))
    no_pass = comparison.baseline is not None and comparison.verdict is not Verdict.PASS
    if not commands and (no_pass or comparison.failed):
        lines = [wording.headline(comparison), *("; ".join(filter(None, each)) for each in wording.reasons(comparison))]
        commands.append(command(level, lines, {"title": "Compile time"}))
    return commands


def command(level: str, lines: list[str], properties: dict[str, str]) -> str:
    """Return one workflow command, with all its text escaped."""
    settings = ",".join(f"{name}={_escaped(visible(value), '%:,')}" for name, value in properties.items())
    message = "\n".join(map(visible, lines))
    return f"::{level} {settings}::" + _escaped(message, "%\r\n")


def _location(finding: Finding, root: Path, workspace: str | None) -> dict[str, str]:
    """Return the line that is most to blame, or else the kernel's first. A file of an installed package will not do."""
    if not workspace:
        return {}
    places = [(line.file, line.line) for line in finding.lines[:1]]
    for file, line in (*places, (finding.file, finding.line)):
        path = Path(os.path.normpath(root.absolute() / (file or "")))
        if path.is_relative_to(workspace) and path.is_file():
            return {"file": path.relative_to(workspace).as_posix(), "line": str(line or 1)}
    return {}


def _escaped(text: str, special: str) -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in special})
