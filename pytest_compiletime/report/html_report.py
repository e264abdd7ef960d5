"""The HTML report: one file that works offline. Its scripts draw the long tables and the flame view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.figures.changes import SideBySide
from pytest_compiletime.figures.totals import Totals
from pytest_compiletime.model import unrecorded
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison, Finding, Status
from pytest_compiletime.report import advice, commands, html_data, pages, tables, wording
from pytest_compiletime.report.formats import Context

_MAX_ADVICE = 20


class _Card(NamedTuple):
    """The findings that have one cause, and those of them whose source is shown."""

    findings: Sequence[Finding]
    listed: Sequence[Finding]


def render(run: Run, comparison: Comparison, context: Context) -> str:
    """Return the page."""
    totals = Totals(run)
    figures = SideBySide(totals, comparison)
    is_compared = comparison.baseline_run is not None
    pieces = [] if context.advised is None else advice.pieces(context.advised)[:_MAX_ADVICE]
    data = html_data.data(figures, comparison, pieces)
    phases = tables.phases(figures, comparison)
    blind = unrecorded.among(run.modules, {span.compiler for span in run.compilations})
    return pages.page(
        "report.html",
        data,
        info=run.info,
        comparison=comparison,
        compared=is_compared,
        wording=wording,
        reasons=wording.warnings(comparison),
        remarks=wording.remarks(comparison),
        dry_run=wording.dry_run_sentence(run) if run.info.environment.dry_run else None,
        blind=wording.blind_sentence(blind, "The tests import") if blind else None,
        cards={status: _cards(comparison.with_status(status)) for status in Status},
        commands=commands.offered(comparison, context.origin),
        save_option=commands.to_save(comparison, context.origin),
        total=tables.total_sentence(totals),
        left_out=tables.left_out_sentence(totals),
        phases=phases,
        phase_names=list(figures.phases),
        longest=max((max(row.before or 0, row.after or 0) for row in figures.phases.values()), default=0) or 1,
        standings=tables.standings(figures),
        compilers=tables.compilers(totals),
        advice=pieces,
        was_advised=context.advised is not None,
        advise_command=commands.to_advise(context.origin) if context.origin.is_stored else None,
        omitted=data["omitted"],
    )


def _cards(findings: Sequence[Finding]) -> list[_Card]:
    cards = []
    for group in wording.by_root_cause(findings):
        by_function: dict[str, Finding] = {}
        for finding in group:
            if finding.listing:
                by_function.setdefault(finding.name, finding)
        cards.append(_Card(group, list(by_function.values())))
    return cards
