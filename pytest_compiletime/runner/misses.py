"""Says of a precompiled run's compilations what each hit has saved, and why each miss has missed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from pytest_compiletime.model import notes
from pytest_compiletime.model.precompiled import NOT_REACHED, is_miss
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Span

_OLDER_KEPT = 3  # versions of one kernel, beside those of the last run that compiled it


class Known(msgspec.Struct, array_like=True):
    """One version of a kernel that a run has added to the folder."""

    source: str
    target: str
    toolchain: str
    seconds: float  # with all that was compiled inside it; 0 if it was itself compiled inside another


def explained(
    run: Run, known: Mapping[str, Sequence[Known]], toolchains: Mapping[str, str]
) -> tuple[Run, dict[str, list[Known]]]:
    """Return the run with notes on its hits and misses, and what is now known of its kernels."""
    seconds = _seconds_by_root(run.compilations)
    learnt: dict[str, list[Known]] = {}
    compiled: dict[str, list[Known]] = defaultdict(list)  # one run may have many versions, as of an autotuned kernel
    spans = []
    for span in run.compilations:
        before = known.get(span.kernel_id, ())
        now = Known(span.source, span.target, toolchains.get(span.compiler or "", ""), seconds.get(span.id, 0.0))
        added: list[notes.Note] = []
        if span.cache == "disk" and before:
            learnt.setdefault(span.kernel_id, list(before))
            same = next((each for each in before if each.source == span.source), before[0])
            added.append(notes.Saved(same.seconds - now.seconds))
        elif is_miss(span):
            compiled[span.kernel_id] = [now, *(each for each in compiled[span.kernel_id] if _differs(each, now))]
            added.append(notes.Missed(_reason(span, now, before)))  # an adapter's own reason comes first, and wins
        spans.append(span._replace(notes=notes.to_text([*notes.from_text(span.notes), *added])) if added else span)
    for kernel_id, versions in compiled.items():
        older = [old for old in known.get(kernel_id, ()) if all(_differs(old, new) for new in versions)]
        learnt[kernel_id] = [*versions, *older[:_OLDER_KEPT]]
    return run._replace(compilations=spans), learnt


def _seconds_by_root(spans: Sequence[Span]) -> dict[int, float]:
    parents = {span.id: span.parent_id for span in spans}
    seconds: dict[int, float] = defaultdict(float)
    for span in spans:
        root = span.id
        while (parent := parents.get(root)) is not None:
            root = parent
        seconds[root] += span.steady_seconds
    return seconds


def _differs(one: Known, other: Known) -> bool:
    return (one.source, one.target, one.toolchain) != (other.source, other.target, other.toolchain)


def _reason(span: Span, now: Known, before: Sequence[Known]) -> str:
    if span.cache == "off":
        return f"{span.compiler} has no cache for this kind of compilation in the folder"
    if not before:
        return NOT_REACHED
    same_source = [each for each in before if each.source == now.source]
    if not same_source:
        return "an edit: its source has changed"
    same_target = [each for each in same_source if each.target == now.target]
    if not same_target:
        return f"another architecture: it was compiled for {same_source[0].target}, and not for {now.target}"
    if all(each.toolchain != now.toolchain for each in same_target):
        return f"another toolchain: it was compiled with {same_target[0].toolchain}, and not with {now.toolchain}"
    return "an edit to something that it uses, or its entry was dropped or damaged"
