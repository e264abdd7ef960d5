"""What to do about a finding, or about a costly construct."""

from __future__ import annotations

from pytest_compiletime.model import constructs, facts
from pytest_compiletime.model.outlines import Configurations
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Basis, Cause, Finding, LineRole, Status

# benchmarks/spellings.py measures each cheaper spelling that is named here.
REMEDIES = {
    constructs.SLICE_ASSIGNMENT: "a loop over the elements spares compiling numba's shape-error message",
    constructs.STRING_COMPARISON: "comparing integers spares compiling numba's Unicode support",
    constructs.BOXING: "one array costs less than a tuple of many, and a result that is not returned costs nothing",
    constructs.CONSTANT_FOLDING: "pass the array as an argument, and XLA leaves the work for the run",
    "np.trim_zeros": "two loops that find the ends, and a slice, compile faster",
    "np.diff": "a loop over neighbours compiles faster",
    "np.argmin": "a loop that keeps the best index compiles faster",
    "np.argmax": "a loop that keeps the best index compiles faster",
}
BAKED_NUMBER = "pass that number as an argument, unless it must be a constant"
AT_IMPORT = (
    "a decorator that lists signatures compiles them all at import, and so does a call outside any function; "
    "without those, each is compiled at its first call"
)
_BY_CAUSE = {
    Cause.NEW_SIGNATURE: "each signature is compiled separately; give every call the same types, layouts and constants",
    Cause.RECOMPILED: "make the compiled function once and keep it, as with functools.cache on what makes it",
    Cause.CACHE_MISS: "`compiletime audit-cache` says why it misses its cache",
    Cause.SLOWER: "the same work takes longer; look for a slow hook or callback, or a changed setting of the compiler",
    Cause.BUDGET: "compile less in this test, or raise the budget in its compile_timing marker",
    Cause.GRAPH_BREAK: "write that line with tensor operations, or move it out of the compiled function",
    Cause.FALLBACK: "remove the reason for its recompilations, or raise the compiler's limit on them",
    Cause.IMPORT: AT_IMPORT,
    Cause.SPILL: "keep fewer values alive in a thread, as with a smaller block or less unrolling",
    Cause.CACHE_LOST: "undo what keeps it out of the cache, or accept the cost if it is needed",
    Cause.AUTOTUNE: (
        "each new value of the key times all configurations again; "
        "make the autotuner once, and key it on values that seldom change, such as a size rounded up to a power of two"
    ),
}
_OR_ACCEPT = "or accept the cost if it is needed"


def for_finding(finding: Finding) -> str:
    """Return the one thing to do about a finding. An improvement needs nothing."""
    if finding.status is Status.IMPROVED:
        return ""
    if finding.cause is Cause.SPILL and finding.status is Status.NOTICE:
        return f"{_BY_CAUSE[Cause.SPILL]}; spill in --compile-timing-fail-on makes this fail the run"
    if finding.status in (Status.INCONCLUSIVE, Status.NOTICE):
        return "one measurement cannot tell this from noise; `compiletime ab` measures both sides in turn"
    for detail in finding.details:
        cure = _for_detail(detail)
        if cure:
            return cure
    if finding.internal:
        return "each new shape or dtype of an eager operation is compiled; jit the code around it, or reuse shapes"
    if finding.cause is Cause.IMPORT and finding.basis is Basis.WORK:
        return f"compile it at its first call and not at import, {_OR_ACCEPT}"
    return _BY_CAUSE.get(finding.cause) or _for_more_work(finding)


def _for_detail(detail: facts.Detail) -> str:
    if isinstance(detail, facts.GuardFailed | facts.NotCached):
        return detail.cure
    if isinstance(detail, facts.OptionChanged):
        if Configurations.from_text(detail.after or "") is not None:
            return "each configuration is compiled separately; keep only those that can win"
        return f"set {detail.name} back, {_OR_ACCEPT}"
    if isinstance(detail, facts.VersionsCompared) and detail.upgrades:
        return "the new version is the likely cause; go back to the old one, or accept the cost"
    if isinstance(detail, facts.Message) and detail.text.endswith(BAKED_NUMBER):
        return BAKED_NUMBER
    return ""


def _for_more_work(finding: Finding) -> str:
    if finding.scope not in (Scope.KERNEL, Scope.BUILD):
        return "no one function is over the limit; look for what they share, such as a decorator, a callee or a setting"
    top = finding.lines[0] if finding.lines else None
    named = [top.construct] if top else []
    named += [detail.construct for detail in finding.details if isinstance(detail, facts.ConstructShare)]
    is_new = finding.cause is Cause.NEW_KERNEL and not finding.baseline_seconds
    for construct in named[:1] if is_new else named:
        if construct in REMEDIES:
            return with_remedy(construct, " is slow to compile")
    if top and top.construct and _needs_more(finding):
        return f"{top.construct} has to be compiled too; do it outside this function or with a plain loop, {_OR_ACCEPT}"
    if is_new:
        return "reuse a function that is compiled already, or accept the cost if this one is needed"
    if any(isinstance(detail, facts.ReadChanged | facts.Renamed) for detail in finding.details):
        if top is None or top.role is not LineRole.NEW:
            return f"that change is built into the compiled code; undo it, {_OR_ACCEPT}"
    if facts.SourceCompared(changed=False) in finding.details and not top:
        return "something outside it has changed, such as its arguments' sizes, a decorator or a hook of the compiler"
    if top:
        return f"make that code shorter or simpler, {_OR_ACCEPT}"
    return f"undo or simplify what has changed in it, {_OR_ACCEPT}"


def _needs_more(finding: Finding) -> bool:
    return finding.cause is Cause.NEW_KERNEL or (finding.cause is Cause.FIRST_CALL and finding.basis is Basis.COUNT)


def with_remedy(construct: str, detail: str = "") -> str:
    """Return a construct's name, then `detail`, and then what to do about it, if we know."""
    text = f"{construct}{detail}"
    if construct in REMEDIES:
        return f"{text}; {REMEDIES[construct]}"
    return text
