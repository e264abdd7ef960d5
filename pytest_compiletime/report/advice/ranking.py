"""Collects the advice of each kind, and ranks it so that the savings add up."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.runs import Run
from pytest_compiletime.report.advice import candidates, copies
from pytest_compiletime.report.advice.candidates import Candidate, users_builds
from pytest_compiletime.report.advice.kinds import Advice, Advised
from pytest_compiletime.report.figures import Totals
from pytest_compiletime.report.profile import tree
from pytest_compiletime.report.profile.tree import Compilation

# Advice is worth giving if it saves this much, and this share of the compile time.
_MIN_SECONDS = 0.02
_MIN_SHARE = 0.002

_Claimed = set[tuple[Compilation, Place]]


def advise(run: Run, caches: candidates.Caches, whole_suite: bool = True) -> Advised:
    """Return the advice for a line profile. Only that of a whole suite can show that no test calls a signature."""
    compilations = tree.read(run)
    builds = users_builds(compilations)
    seconds = sum(share.seconds for each in compilations for share in each.shares)
    least = max(_MIN_SECONDS, _MIN_SHARE * seconds)
    found = [
        *candidates.needless_signatures(builds),
        *(candidates.find_uncalled(compilations, tree.called_signatures(run)) if whole_suite else ()),
        *candidates.rebuilds(builds),
        *copies.baked_numbers(builds),
        *copies.inlined_often(builds),
        *copies.autotuned(builds),
        *candidates.failed_guards(compilations),
        *candidates.costly_helpers(builds),
    ]
    claimed: _Claimed = set()
    less_work = _ranked(found, claimed, least)
    # These two overlap, and either will do. Both leave out what the advice above has saved.
    later_work = _ranked(candidates.uncached(builds, caches), set(claimed), max(least, candidates.MIN_SECONDS_TO_CACHE))
    later_work += _ranked(candidates.find_at_import(compilations), set(claimed), least)
    return Advised(seconds, less_work, sorted(later_work, key=lambda advice: -advice.seconds))


def advise_from_figures(run: Run, caches: candidates.Caches) -> Advised:
    """Return the advice for an ordinary run, in the seconds of its reports. It has no call sites or constructs."""
    compilations = []
    for span in Totals(run).compilations:
        costs = {}
        for phase, cost in span.costs.items():
            if phase not in span.phases_left_out:
                costs[phase] = cost._replace(cpu_seconds=cost.busy_seconds)
        compilations.append(span._replace(costs=costs, pass_names="[]", pass_figures="[]"))
    return advise(run._replace(compilations=compilations), caches)


def _ranked(found: Iterable[Candidate], claimed: _Claimed, least: float) -> list[Advice]:
    """Take the largest saving again and again, each time without what those before it have `claimed`."""

    def saving(candidate: Candidate) -> float:
        return sum(seconds for key, seconds in candidate.saved.items() if key not in claimed)

    # A saving can only shrink, so the one that was largest is right if it is still no smaller than the next.
    pending = sorted(((saving(each), each) for each in found), key=lambda pair: pair[0])
    ranked = []
    while pending and pending[-1][0] >= least:
        before, candidate = pending.pop()
        seconds = saving(candidate)
        if seconds < before:
            pending.append((seconds, candidate))
            pending.sort(key=lambda pair: pair[0])
            continue
        claimed.update(candidate.saved)
        ranked.append(Advice(candidate.change, seconds, candidate.definition, candidate.lines))
    return ranked
