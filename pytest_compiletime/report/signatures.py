"""Says how signatures differ, and shows only the part that does."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from pytest_compiletime.model.signatures import Arguments, differing, split, with_keywords
from pytest_compiletime.model.words import first_few
from pytest_compiletime.report.text import fitted

_MAX_DIFFERENCES = 3  # more would not fit on a line
_TYPE_WIDTH = 48
_SIGNATURE_WIDTH = 100
_BRACKETED = re.compile(r"([^(\[]*)[(\[](.*)[)\]]([^)\]]*)", re.DOTALL)
_FIELD = re.compile(r"(\w+)\[type=")  # of a record, as numba spells it
_LITERAL = re.compile(r"Literal\[\w+\]\((.*)\)")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+$")
_DIGEST = re.compile(r"(?<=\w)\[#[0-9a-f]+\]$| #[0-9a-f]+(?=\]$)")
_SETS_OF_LITERALS = {1: "literal", 2: "pair of literals"}


def short(signature: str) -> str:
    """Return a signature with its longest arguments cut down, if it would otherwise fill several lines."""
    if len(signature) <= _SIGNATURE_WIDTH:
        return signature
    whole = _BRACKETED.fullmatch(signature)
    if whole is not None and not whole[1]:
        signature = f"({', '.join(map(_outline_of_type, split(whole[2])))}){whole[3]}"
    return fitted(signature, _SIGNATURE_WIDTH)


def what_is_new(new: Sequence[Arguments], known: Sequence[Arguments]) -> str:
    """Say what new signatures have that the known ones lack. With none to set them against, say how they vary."""
    whole = short(f"({', '.join(new[0].values())})")
    new, known = list(map(with_keywords, new)), list(map(with_keywords, known))
    first = new[0]
    known = [old for old in known if old not in new and _comparable(old, first)]
    if not _varying(new):
        if not known:
            return whole
        return difference(min(known, key=lambda old: len(differing(old, first))), first)
    varying = _varying([*new, *known])
    gained = {}
    for name in varying:
        values = [value for value in _values(new, name) if value not in _values(known, name)]
        if values:
            gained[name] = values
    if not gained:
        return f"new combinations of {first_few(varying)}"
    texts = [_gain(name, gained[name], _values(known, name)) for name in list(gained)[:_MAX_DIFFERENCES]]
    if len(gained) > _MAX_DIFFERENCES:
        texts.append(f"{len(gained) - _MAX_DIFFERENCES:,} more differ")
    text = "; ".join(texts)
    if all(_LITERAL.fullmatch(value) for values in gained.values() for value in values):
        return f"one for each {_SETS_OF_LITERALS.get(len(gained), 'set of literals')}: {text}"
    return text


def are_new_objects(old: Arguments, new: Arguments) -> bool:
    """Say whether two signatures differ, and only in objects that look alike but are not the same one."""
    names = differing(old, new)
    return bool(names) and all(_is_new_object(old.get(name, ""), new.get(name, "")) for name in names)


def difference(old: Arguments, new: Arguments) -> str:
    """Name the arguments that differ, down to a record's field."""
    names = differing(old, new)
    texts = []
    for name in names[:_MAX_DIFFERENCES]:
        before, after = old.get(name, "absent"), new.get(name, "absent")
        if _is_new_object(before, after):
            texts.append(f"{name} is a new {_ADDRESS.sub('', after)} each time")
            continue
        field, old_part, new_part = _narrowed(before, after)
        if old_part == "absent" != before:  # as in a longer tuple
            texts.append(f"{name}{field} has more parts, such as {_shown(new_part)}")
        else:
            texts.append(f"{name}{field} is {_shown(new_part)}, was {_shown(old_part)}")
    if len(names) > _MAX_DIFFERENCES:
        texts.append(f"{len(names) - _MAX_DIFFERENCES:,} more differ")
    return "; ".join(texts)


def alternatives(types: Sequence[str]) -> str:
    """List the types or values that one argument has."""
    shown = list(map(_shown, types))
    return " or ".join(shown) if len(shown) == 2 else first_few(shown)


def _comparable(old: Arguments, new: Arguments) -> bool:
    """Say whether two signatures have the same parameters. Leaves of a pytree may come and go."""
    return len(old) == len(new) or not any(name.startswith("argument ") for name in new)


def _is_new_object(before: str, after: str) -> bool:
    return _ADDRESS.search(after) is not None and _ADDRESS.sub("", before) == _ADDRESS.sub("", after)


def _varying(signatures: Sequence[Arguments]) -> list[str]:
    return list(dict.fromkeys(name for other in signatures[1:] for name in differing(signatures[0], other)))


def _values(signatures: Sequence[Arguments], name: str) -> list[str]:
    return list(dict.fromkeys(each.get(name, "absent") for each in signatures))


def _gain(name: str, new: Sequence[str], old: Sequence[str]) -> str:
    """Say which types or values an argument has gained, down to a record's field."""
    first, *others = [*new, *old]
    if all(_is_new_object(first, other) for other in others):
        return f"{name} is a new {_ADDRESS.sub('', first)} each time"
    field, shown_first, _ = _narrowed(first, others[-1])
    shown = [shown_first, *(_narrowed(first, other)[2] for other in others)]
    if old:
        shown[: len(new)] = [_narrowed(old[-1], each)[2] for each in new]
        return f"{name}{field} is {alternatives(shown[: len(new)])}, was {alternatives(shown[len(new) :])}"
    return f"{name}{field} is {alternatives(shown)}"


def _narrowed(old: str, new: str) -> tuple[str, str, str]:
    """Go into two long types as far as their first difference. Return the way there, such as `.pos`, and both parts."""
    field = ""
    if _DIGEST.sub("", old) != _DIGEST.sub("", new):  # then a digest says nothing more
        old, new = _DIGEST.sub("", old), _DIGEST.sub("", new)
    while max(len(old), len(new)) > _TYPE_WIDTH or _FIELD.search(new):
        inner = _first_difference(old, new)
        if inner is None:
            break
        name = _FIELD.match(new)
        if name is not None:
            field += f".{name[1]}"
        old, new = inner
    return field, old, new


def _first_difference(old: str, new: str) -> tuple[str, str] | None:
    """Return the first parts in which two types of one kind differ, or None if they are of different kinds."""
    old_element, new_element = _element(old), _element(new)
    if old_element != old and new_element != new:
        if old_element == new_element:
            return old.removeprefix(old_element), new.removeprefix(new_element)
        return old_element, new_element
    outer_old, outer_new = _BRACKETED.fullmatch(old), _BRACKETED.fullmatch(new)
    if outer_old is None or outer_new is None or outer_old.group(1, 3) != outer_new.group(1, 3):
        return None
    parts = itertools.zip_longest(split(outer_old[2], ",;"), split(outer_new[2], ",;"), fillvalue="absent")
    for old_part, new_part in parts:
        if old_part != new_part:
            return old_part.removeprefix("type="), new_part.removeprefix("type=")
    return None


def _element(array: str) -> str:
    """Return the type of an array's elements. Any other type is returned as it is."""
    return re.sub(r"\[[:, 1]+\]$", "", array)


def _outline_of_type(text: str) -> str:
    if len(text) <= _TYPE_WIDTH:
        return text
    return re.split(r"[(\[]", text)[0] + "(...)" + text.removeprefix(_element(text))


def _shown(text: str) -> str:
    literal = _LITERAL.fullmatch(text)
    if literal is not None:
        text = f"'{literal[1]}'" if text.startswith("Literal[str]") else literal[1]
    return fitted(_ADDRESS.sub("", text), _TYPE_WIDTH)
