"""Finds the changes that might save compile time, one kind after another."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from pytest_compiletime.model.constructs import INDEXING
from pytest_compiletime.model.events import Event, EventKind, of_kind
from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.signatures import TYPES_ALONE, Arguments, arguments_of, differing
from pytest_compiletime.model.spans import BACKWARD_SUFFIX, UFUNC_LOOP_SUFFIX, is_final_step
from pytest_compiletime.report.advice.kinds import (
    Change,
    CompiledAtImport,
    CostlyConstruct,
    Difference,
    FailingGuard,
    NeedlessSignatures,
    Rebuilt,
    Uncached,
    UncalledSignatures,
)
from pytest_compiletime.report.profile import tree
from pytest_compiletime.report.profile.tree import Compilation
from pytest_compiletime.report.signatures import are_new_objects

Key = TypeVar("Key", bound=Hashable)
Costs = dict[tuple[Compilation, Place], float]  # seconds, by the share of a compilation that they are
_OMITTED = re.compile(r"omitted\(default=(.*)\)", re.DOTALL)
_LITERAL = re.compile(r"Literal\[(int|bool|str)\]\(.*\)", re.DOTALL)
_TYPE_OF_LITERAL = {"int": "int64", "bool": "bool", "str": "unicode_type"}
_TYPE_OF_DEFAULT = {r"True|False": "bool", r"None": "none", r"-?\d+": "int64", r"-?[\d.]+(e.*)?|-?inf|nan": "float64"}
# Below this, plain code is worth more than the time.
_MIN_SECONDS_OF_CONSTRUCT = 0.25
# There is no plainer way to spell these.
_BASIC = (INDEXING, "len()", "np.empty", "np.zeros", ".append()", ".empty_list()", "List", "ListType", "range()")
# Below this, a cache and its stale files are not worth having.
MIN_SECONDS_TO_CACHE = 0.5
# numba cannot find these again in another process: they are made at run time, or have a type that is.
_UNCACHEABLE_NAMES = ("<locals>", "<string>", "<lambda>")
_UNCACHEABLE_TYPES = ("jitclass", " lifted")
# By compiler, how to switch its cache on, and whether one switch serves all its kernels.
Caches = Mapping[str, tuple[str, bool]]


class Candidate(NamedTuple):
    """A change, and the costs that it would save."""

    change: Change
    saved: Costs
    definition: Place
    lines: Sequence[Place] = ()


def costs_of(compilations: Iterable[Compilation]) -> Costs:
    """Return all costs of these compilations, and of those inside them."""
    costs = {}
    for root in compilations:
        for compilation in root.with_descendants():
            for share in compilation.shares:
                costs[compilation, share.place] = share.seconds
    return costs


def users_builds(compilations: Iterable[Compilation]) -> list[Compilation]:
    """Return those that built one of the user's functions: no helper, cache load, failure, loop or link step."""
    kept = []
    for compilation in compilations:
        span = compilation.span
        if span.counted and not (span.internal or span.loaded or span.failed or is_final_step(span.signature)):
            kept.append(compilation)
    return kept


def grouped(compilations: Iterable[Compilation], key: Callable[[Compilation], Key]) -> dict[Key, list[Compilation]]:
    """Group compilations, and keep their order."""
    groups = defaultdict(list)
    for compilation in compilations:
        groups[key(compilation)].append(compilation)
    return groups


def definition_of(compilation: Compilation) -> Place:
    """Return the first line of a compilation's function."""
    return Place(compilation.span.file or "", compilation.span.line or 0)


def call_sites(compilations: Iterable[Compilation]) -> list[Place]:
    """Return the lines that asked for these compilations, the costliest first."""
    seconds: dict[Place, float] = defaultdict(float)
    for compilation in compilations:
        if compilation.asked_at.line:
            seconds[compilation.asked_at.whole_line] += compilation.seconds
    return sorted(seconds, key=lambda place: -seconds[place])


# Finds functions with several signatures where one would do, such as one for an int and one for a float.


def _without_omission(text: str) -> str:
    omitted = _OMITTED.fullmatch(text)
    if omitted is None:
        return text
    for pattern, name in _TYPE_OF_DEFAULT.items():
        if re.fullmatch(pattern, omitted[1]):
            return name
    return "unicode_type" if omitted[1].startswith(("'", '"')) else text


def _without_literal(text: str) -> str:
    literal = _LITERAL.fullmatch(text)
    return text if literal is None else _TYPE_OF_LITERAL[literal[1]]


# Each takes one kind of difference out of a type's text. The order matters: an omitted 1 is an int, and so a number.
_Simplifiers = Mapping[Difference, Callable[[str], str]]
_OF_TYPES: _Simplifiers = {
    Difference.OMITTED: _without_omission,
    Difference.LITERAL: _without_literal,
    Difference.WEAK_TYPE: lambda text: re.sub(r"^weak |~", "", text),
    Difference.READ_ONLY: lambda text: re.sub(r"^(readonly )?(unaligned )?", "", text),
    Difference.LAYOUT: lambda text: text.replace("::1", ":"),
    Difference.INT_OR_FLOAT: lambda text: re.sub(r"^(u?int\d+|float64)$|^(int|float)32\[\]$", "number", text),
}
# Triton tells an int that is 1, or a multiple of 16, from any other.
_OF_VALUES: _Simplifiers = {Difference.SPECIALISED: lambda text: re.sub(r"^i32:16$|^(\w+=)?1$", "i32", text)}
_SIMPLIFIERS = {**dict.fromkeys((*TYPES_ALONE, "jax"), _OF_TYPES), "triton": _OF_VALUES}  # by compiler


def needless_signatures(builds: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each function that has signatures which differ only in ways that a caller can avoid."""
    called = [each for each in builds if each.span.compiler in _SIMPLIFIERS and not each.declared]
    for compilations in grouped(called, lambda each: (each.span.kernel, each.span.source)).values():
        # A signature that was compiled again is another kind of advice.
        firsts = [same[0] for same in grouped(compilations, lambda each: each.span.kernel_id).values()]
        # Signatures with the same arguments differ in something else, for which there is no cure here.
        distinct = [same[0] for same in grouped(firsts, lambda each: tuple(_arguments(each).items())).values()]
        groups = list(grouped(distinct, _simplest_types).values())
        needless = [each for group in groups for each in group[1:]]
        if needless:
            differences = _differences([group for group in groups if len(group) > 1])
            change = NeedlessSignatures(firsts[0].span.kernel, len(firsts), len(firsts) - len(needless), differences)
            sites = call_sites([each for group in groups if len(group) > 1 for each in group])
            yield Candidate(change, costs_of(needless), definition_of(firsts[0]), sites)


def _arguments(compilation: Compilation) -> Arguments:
    return compilation.arguments or arguments_of(compilation.span.signature)


def _simplifiers(compilation: Compilation) -> _Simplifiers:
    return _SIMPLIFIERS[compilation.span.compiler or ""]


def _simplest_types(compilation: Compilation) -> tuple[tuple[str, str], ...]:
    simplest = []
    for name, text in _arguments(compilation).items():
        for simplify in _simplifiers(compilation).values():
            text = simplify(text)
        simplest.append((name, text))
    return tuple(simplest)


def _differences(groups: Sequence[Sequence[Compilation]]) -> list[tuple[str, list[str], list[Difference]]]:
    """Return each argument that varies within a group, with its types and the ways in which they differ."""
    found: dict[str, tuple[dict[str, None], dict[Difference, None]]] = {}
    for group in groups:
        for name in _arguments(group[0]):
            texts = list(dict.fromkeys(_arguments(each)[name] for each in group))
            if len(texts) > 1:
                types, kinds = found.setdefault(name, ({}, {}))
                types.update(dict.fromkeys(texts))
                kinds.update(dict.fromkeys(_kinds(texts, _simplifiers(group[0]))))
    return [(name, list(types), list(kinds)) for name, (types, kinds) in found.items()]


def _kinds(texts: Sequence[str], simplifiers: _Simplifiers) -> Iterator[Difference]:
    """Yield each kind of difference that has to be taken out before some types are all the same."""
    remaining = set(texts)
    for kind, simplify in simplifiers.items():
        simpler = set(map(simplify, remaining))
        if len(simpler) < len(remaining):
            yield kind
        remaining = simpler


# Finds what is compiled before anybody needs it: signatures that a decorator lists, and work at import.


def find_uncalled(compilations: Sequence[Compilation], called: set[tuple[str, str]]) -> Iterator[Candidate]:
    """Yield a candidate for each function with declared signatures that are not among the `called`."""
    by_function = grouped(compilations, lambda each: each.span.kernel)
    declared = [each for each in users_builds(compilations) if each.declared]
    for name, own in grouped(declared, lambda each: each.span.kernel).items():
        uncalled = [each for each in own if (name, each.span.signature) not in called]
        if not uncalled:
            continue
        signatures = list(dict.fromkeys(each.span.signature for each in uncalled))
        loops = [signature + UFUNC_LOOP_SUFFIX for signature in signatures]
        saved = costs_of([*uncalled, *(each for each in by_function[name] if each.span.signature in loops)])
        if uncalled[0] is own[0] and len(uncalled) < len(own):
            # The first signature pays for the helpers that all need, and one of the others would then have to.
            for key in costs_of(child for child in own[0].children if child.span.internal):
                del saved[key]
        total = len({each.span.signature for each in own})
        change = UncalledSignatures(name, signatures, total, at_import=own[0].span.origin is not None)
        yield Candidate(change, saved, definition_of(own[0]))


def find_at_import(compilations: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each module whose import compiles."""
    at_import = tree.outermost(each for each in compilations if each.span.origin and not each.span.loaded)
    for module, own in grouped(at_import, lambda each: each.span.origin or "").items():
        functions = grouped(own, lambda each: each.span.kernel)
        names = sorted(functions, key=lambda name: -sum(each.seconds for each in functions[name]))
        yield Candidate(CompiledAtImport(module, names), costs_of(own), Place(), call_sites(own))


# Finds functions that one process builds again and again for one signature, as in a loop or a factory.


def rebuilds(builds: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield candidates for the very same code being rebuilt, and for closures that differ in what they hold."""
    # A suite that clears the caches wants to compile again, and a failed guard is another kind of advice.
    builds = [each for each in builds if not each.span.after_clear and failed_guard(each) is None]
    for own in grouped(builds, lambda each: (each.span.kernel, definition_of(each))).values():
        twins, closures = [], []
        for same_kernel in grouped(own, _kernel_in_process).values():
            by_code = list(grouped(same_kernel, lambda each: (each.span.source, each.span.variant)).values())
            twins += [same_code for same_code in by_code if len(same_code) > 1 and _has_cure(*same_code[:2])]
            by_source = grouped(same_kernel, lambda each: each.span.source).values()
            if len(by_source) > 1 and _is_closure(same_kernel[0]):
                closures.append([same_source[0] for same_source in by_source])
        if twins:
            yield _candidate(twins, same_code=True)
        if closures:
            yield _candidate(closures, same_code=False)


def _kernel_in_process(compilation: Compilation) -> tuple[int, str, str, str, frozenset[str]]:
    """Return what two builds of one kernel share. Where steps are cached apart, a later step is no second build."""
    span = compilation.span
    steps = frozenset(span.costs).intersection(["codegen"]) if span.stepwise else frozenset()
    return span.process, span.kernel_id, span.target, compilation.options, steps


def _has_cure(first: Compilation, repeat: Compilation) -> bool:
    """Say whether it is known why the same code was built again."""
    if differing(first.arguments, repeat.arguments):
        return are_new_objects(first.arguments, repeat.arguments)
    return repeat.is_made_anew


def _is_closure(compilation: Compilation) -> bool:
    """Say whether one definition inside a function stands behind a kernel. A lambda or exec'd code may be anything."""
    return compilation.is_local and not compilation.span.kernel.endswith("<lambda>")


def _candidate(groups: Sequence[Sequence[Compilation]], same_code: bool) -> Candidate:
    repeats = [each for group in groups for each in group[1:]]
    largest = max(groups, key=len)
    first, second, *_ = largest
    change = Rebuilt(first.span.kernel, len(largest), same_code, first.arguments, second.arguments, first.is_local)
    return Candidate(change, costs_of(repeats), definition_of(first), call_sites(repeats))


# Finds functions that are compiled again because something that the compiler had assumed no longer holds.


def failed_guard(compilation: Compilation) -> Event | None:
    """Return why a function was compiled again, if its adapter has said so."""
    return next(iter(of_kind(compilation.span.events, EventKind.RECOMPILE)), None)


def failed_guards(compilations: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each function and each cure of its recompilations."""
    backward = _backward_passes(compilations)
    curable = [each for each in compilations if _cure(each)]
    for (name, cure), own in grouped(curable, lambda each: (each.span.kernel, _cure(each))).items():
        guard = failed_guard(own[0])
        assert guard is not None
        saved = costs_of([*own, *(backward[each] for each in own if each in backward)])
        lines = [Place(guard.file, guard.line, guard.source)] if guard.line else []
        change = FailingGuard(name, len(own), guard.reason, cure)
        yield Candidate(change, saved, definition_of(own[0]), [*lines, *call_sites(own)])


def _cure(compilation: Compilation) -> str:
    guard = failed_guard(compilation)
    return "" if guard is None else guard.cure


def _backward_passes(compilations: Sequence[Compilation]) -> dict[Compilation, Compilation]:
    """Return the backward pass of each compilation that has one, which is the next of that kernel's in its process."""
    latest: dict[tuple[int, str, str], Compilation] = {}
    found = {}
    for compilation in compilations:
        span = compilation.span
        key = span.process, span.kernel, span.signature.removesuffix(BACKWARD_SUFFIX)
        if not span.signature.endswith(BACKWARD_SUFFIX):
            latest[key] = compilation
        elif key in latest:
            found[latest[key]] = compilation
    return found


# Finds the constructs that pull in large helpers of the compiler's.
#
# A helper is compiled once, for the first line that needs it. Changing that line alone would move the cost to the next.
# So all lines with one construct are one piece of advice.


def costly_helpers(builds: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each construct whose helpers are large."""
    costs: dict[Place, Costs] = defaultdict(dict)  # by line and construct
    for compilation in builds:
        for child in compilation.children:
            if child.span.internal and child.asked_at.line:
                costs[child.asked_at].update(costs_of([child]))
        for share in compilation.shares:
            if share.place.construct and share.place.line:  # what the helpers add to their caller's native code
                costs[share.place][compilation, share.place] = share.seconds

    places: dict[str | Place, list[Place]] = defaultdict(list)
    for place in sorted(costs, key=lambda place: -sum(costs[place].values())):
        places[place.construct or place].append(place)
    for alike in places.values():
        saved = {key: seconds for place in alike for key, seconds in costs[place].items()}
        if sum(saved.values()) >= _MIN_SECONDS_OF_CONSTRUCT and alike[0].construct not in _BASIC:
            helpers = {compilation.span.kernel_id for compilation, _ in saved if compilation.span.internal}
            change = CostlyConstruct(alike[0].construct, len(helpers))
            yield Candidate(change, saved, Place(), [place.whole_line for place in alike])


# Finds slow kernels that could come from their compiler's disk cache, and do not ask to.


def uncached(builds: Sequence[Compilation], caches: Caches) -> list[Candidate]:
    """Return a candidate for each function, or whole compiler, with no cache. A callee is cached with its caller."""
    functions = {each.span.kernel for each in builds}
    candidates = []
    for compiler, (cure, is_global) in caches.items():
        own = [each for each in builds if each.span.compiler == compiler]
        uncached = [each for each in own if each.span.cache == "off" and each.parent is None]
        if is_global:
            candidates.append(Candidate(Uncached("", compiler, cure), _code_generation(uncached), Place()))
            continue
        cacheable = [each for each in uncached if _can_be(each, functions)]
        for name, group in grouped(cacheable, lambda each: each.span.kernel).items():
            candidates.append(Candidate(Uncached(name, compiler, cure), costs_of(group), definition_of(group[0])))
    return candidates


def _code_generation(compilations: Sequence[Compilation]) -> Costs:
    """Return what a cache for all kernels saves. It looks each one up by its IR, so tracing and lowering remain."""
    costs = {}
    for compilation in compilations:
        cost = compilation.span.costs.get("codegen")
        if cost is not None:
            costs[compilation, Place(construct="code generation")] = cost.cpu_seconds
    return costs


def _can_be(compilation: Compilation, functions: set[str]) -> bool:
    span = compilation.span
    if any(part in span.kernel for part in _UNCACHEABLE_NAMES):
        return False
    if any(part in span.signature for part in _UNCACHEABLE_TYPES):
        return False
    return functions.isdisjoint(span.signature.strip("()").split(", "))  # it takes no jitted function
