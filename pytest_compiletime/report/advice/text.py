"""What `compiletime advise` prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, assert_never

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.signatures import differing
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report import signatures
from pytest_compiletime.report.advice import kinds
from pytest_compiletime.report.advice.kinds import Advice, Advised, Difference
from pytest_compiletime.report.profile import generated
from pytest_compiletime.report.remedies import REMEDIES
from pytest_compiletime.report.text import Line, fitted, wrapped

# Without -v, this many pieces of each section are shown, each with this many arguments and lines.
_PIECES = 10
_LATER_PIECES = 5
_ARGUMENTS = 4
_LINES = 3
_INDENT = 5
_LINE_WIDTH = 160  # source is not wrapped, and is of little use when cut
_CURES = {
    Difference.INT_OR_FLOAT: "convert it with float() or int() before the call",
    Difference.LAYOUT: "if the kernel only reads it, pass it through np.ascontiguousarray",
    Difference.READ_ONLY: "pass a writable copy",
    Difference.OMITTED: "always pass it",
    Difference.LITERAL: "each constant is a signature of its own, so pass a variable, and do without literally()",
    Difference.WEAK_TYPE: "give Python's numbers a dtype, as with np.float32()",
    Difference.SPECIALISED: "list it in do_not_specialize, unless the kernel gains from knowing its alignment",
}


class Piece(NamedTuple):
    """One piece of advice in words, for a page."""

    function: str  # empty if it is about no one function
    seconds: float
    title: str
    details: Sequence[str]
    is_for_later: bool  # it saves nothing in a cold run of the same tests


def pieces(advised: Advised) -> list[Piece]:
    """Return all advice in the order that `lines` has it."""
    found = []
    for section, is_for_later in ((advised.less_work, False), (advised.later_work, True)):
        for advice in section:
            title, *details = _sentences(advice.change, verbosity=0)
            if advice.definition.line:
                details.insert(0, f"defined at {advice.definition.file}:{advice.definition.line}")
            found.append(Piece(getattr(advice.change, "function", ""), advice.seconds, title, details, is_for_later))
    return found


def running_again(run: Run) -> str:
    """Return the progress line that comes before the line profile."""
    tests = run.info.environment.program or plural(len(run.tests), "test")
    return f"running {tests} of run {run.info.number} again, line by line, which may take {duration(run.info.seconds)}"


def lines(advised: Advised, warnings: Sequence[str], verbosity: int) -> Iterator[Line]:
    """Yield the warnings, what would save work, and what would only put it off."""
    for warning in warnings:
        yield from wrapped(f"WARNING {warning}", colour="yellow")
    whole = f"{duration(advised.seconds)} of compiling"
    if not advised.less_work and not advised.later_work:
        yield from wrapped(f"Nothing worth changing was found in {whole}.", colour="green", bold=True)
        return
    if advised.less_work:
        saved = sum(each.seconds for each in advised.less_work)
        changes = plural(len(advised.less_work), "change")
        yield from wrapped(
            f"{changes} would save about {duration(saved)} ({saved / advised.seconds:.0%}) of {whole}.", bold=True
        )
        yield from _section(advised.less_work, 1, _PIECES, verbosity)
    else:
        yield from wrapped(f"No change was found that would save any of {whole} from cold.", bold=True)
    if advised.later_work:
        yield Line()
        yield from wrapped("These save time in later runs, or in runs of fewer tests:", bold=True)
        yield from _section(advised.later_work, len(advised.less_work) + 1, _LATER_PIECES, verbosity)


def _section(pieces: Sequence[Advice], first_number: int, limit: int, verbosity: int) -> Iterator[Line]:
    shown = pieces if verbosity else pieces[:limit]
    for number, advice in enumerate(shown, first_number):
        title, *details = _sentences(advice.change, verbosity)
        yield Line()
        yield from wrapped(f"{number}. about {duration(advice.seconds)}: {title}", bold=True)
        if advice.definition.line:
            yield from wrapped(f"defined at {advice.definition.file}:{advice.definition.line}", _INDENT)
        for detail in details:
            yield from wrapped(detail, _INDENT)
        places = advice.lines if verbosity else advice.lines[:_LINES]
        for place in places:
            yield Line(" " * _INDENT + fitted(f"{place.file}:{place.line}   {place.source.strip()}", _LINE_WIDTH))
        if len(places) < len(advice.lines):
            yield from wrapped(f"and {plural(len(advice.lines) - len(places), 'more line')}; -v shows all", _INDENT)
    if len(shown) < len(pieces):
        yield Line()
        yield Line(f"and {len(pieces) - len(shown):,} more; -v shows them all")


def _sentences(change: kinds.Change, verbosity: int) -> list[str]:
    """Return a change's title, and then what to do."""
    match change:
        case kinds.NeedlessSignatures(function, total, needed, arguments):
            texts = [f"{function} has {total} signatures where {needed} would do"]
            for name, types, differences in arguments if verbosity else arguments[:_ARGUMENTS]:
                cures = ", and ".join(_CURES[each] for each in differences)
                texts.append(f"{name} is {signatures.alternatives(types)}: {cures}")
            return texts
        case kinds.UncalledSignatures(function, uncalled, declared, at_import):
            when = ", which compile at import" if at_import else ""
            listed = list(map(signatures.short, uncalled))
            return [
                f"no test called {len(uncalled)} of the {plural(declared, 'signature')} listed for {function}{when}",
                f"not called: {first_few(listed, len(listed) if verbosity else 2)}",
                "drop those that nobody needs; jit and vectorize can also do without a list, and compile on demand",
            ]
        case kinds.Rebuilt():
            return [f"{change.function} is built {change.times} times for one signature", _why_rebuilt(change)]
        case kinds.BakedNumber(function, times, variation):
            return [f"{function} is built {times} times for one signature", generated.sentence(variation)]
        case kinds.InlinedOften(function, copies):
            counts = [f"{name} {number:,} times" for name, number in copies.items()]
            return [
                f"{function} inlines {first_few(counts)}",
                'each copy is compiled by itself: drop inline="always" here, and LLVM can still inline the calls',
            ]
        case kinds.Autotuned(function, configurations):
            return [
                f"autotuning compiles {function} in {configurations:,} configurations",
                "give the autotuner only one in tests that do not measure speed, as with configs[:1]",
            ]
        case kinds.FailingGuard(function, times, reason, cure):
            return [f"{function} has {plural(times, 'recompilation')} that it could do without", f"{reason}: {cure}"]
        case kinds.CostlyConstruct(construct, helpers):
            what = f"pulls in {helpers:,} of the compiler's own helpers" if helpers else "is slow to compile"
            remedy = REMEDIES.get(
                construct, "do it outside the kernel, or with a plain loop, which saves a little less"
            )
            return [f"{construct or 'one line'} {what}", f"{remedy}; each of these lines needs the change:"]
        case kinds.Uncached(function, compiler, cure):
            return [f"{function or compiler} does not use the disk cache", cure]
        case kinds.CompiledAtImport(module, functions):
            cure = "every process pays for that, even if it never calls them; compile them at their first call"
            return [f"importing {module} compiles {first_few(functions, 2)}", cure]
    assert_never(change)


def _why_rebuilt(change: kinds.Rebuilt) -> str:
    if differing(change.first, change.repeat):
        return f"{signatures.difference(change.first, change.repeat)}: make it once, and pass that one"
    if not change.is_local:
        return "it is jitted anew each time: keep what jit returns, and call that"
    if change.same_code:
        return "it is made anew each time: define it once, or put functools.cache on the function that makes it"
    return "it closes over other values each time: pass those as arguments, and define it once"
