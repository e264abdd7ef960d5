"""Says how the options of a function's decorator have changed."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_compiletime.model.facts import OptionChanged
from pytest_compiletime.model.outlines import DIGEST, Configurations
from pytest_compiletime.model.words import first_few, plural

_MAX_VALUES = 4


def sentence(fact: OptionChanged) -> str:
    """Return the change in words, with the function that has the option and its line where those are known."""
    text = _change(fact.name, fact.before, fact.after)
    if fact.callee:
        text = f"its callee {fact.callee}: {text}"
    if fact.line:
        text += f", at {fact.file}:{fact.line}"
    return text


def _change(name: str, before: str | None, after: str | None) -> str:
    if before is None:
        return f"{_given(name, after or '')} is new"
    if after is None:
        return f"{_given(name, before)} is gone"
    old, new = Configurations.from_text(before), Configurations.from_text(after)
    if old is not None and new is not None:
        return _configurations(old, new)
    if old or new or before.startswith(DIGEST) or after.startswith(DIGEST):
        return f"the option {name} changed"
    return f"{name}={after}, was {before}"


def _given(name: str, value: str) -> str:
    configurations = Configurations.from_text(value)
    if configurations is not None:
        return f"the list of {plural(configurations.number, 'configuration')}"
    return f"the option {name}" if value.startswith(DIGEST) else f"{name}={value}"


def _configurations(old: Configurations, new: Configurations) -> str:
    texts = [f"{plural(old.number, 'configuration')} became {new.number:,}"]
    if old.number == new.number:
        texts = ["the configurations changed"]
    for name in {**new.values, **old.values}:
        before, after = old.values.get(name, ()), new.values.get(name, ())
        gained = [value for value in after if value not in before]
        lost = [value for value in before if value not in after]
        changes = [f"{verb} {_listed(values)}" for verb, values in (("gained", gained), ("lost", lost)) if values]
        if changes:
            texts.append(f"{name} {', and '.join(changes)}")
    return "; ".join(texts)


def _listed(values: Sequence[str]) -> str:
    if 1 < len(values) <= _MAX_VALUES:
        return f"{', '.join(values[:-1])} and {values[-1]}"
    return first_few(values)
