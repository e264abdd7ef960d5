"""Spells the values that a kernel reads, for its outline. This runs none of the user's code."""

from __future__ import annotations

import enum
import inspect
import zlib
from collections.abc import Sequence
from types import MemberDescriptorType, ModuleType
from typing import Any

from pytest_compiletime.model import outlines
from pytest_compiletime.record import identity, private

MISSING = object()

# One outline looks at no more than this, so that a huge table or a model's weights cost little.
_MAX_ITEMS = 1000
_MAX_BYTES = 2**20
_MAX_DEPTH = 3
_MAX_SHOWN = 24  # characters of a value
_DIGEST_LENGTH = 4  # enough to notice a change, and too short to confirm a guess at a secret
_NUMBERS = (bool, int, float, complex, type(None))


def short_digest(value: object) -> str:
    """Return what stands for a plain value that is not shown."""
    return outlines.DIGEST + identity.digest(value)[:_DIGEST_LENGTH]


def attribute(owner: Any, name: str) -> Any:
    """Return an attribute's stored value, or `MISSING`. A property is not run."""
    found = inspect.getattr_static(owner, name, MISSING)
    if type(found) is MemberDescriptorType and not issubclass(type(owner), type):
        try:
            return found.__get__(owner)
        except AttributeError:  # an empty slot
            return MISSING
    return found


def present(owner: Any, names: Sequence[str]) -> Sequence[str]:
    """Return those of some attributes that an object may have. This is far quicker than asking for each."""
    kind = type(owner)
    if kind is ModuleType:
        return [name for name in names if name in vars(owner)]
    if not issubclass(kind, type):
        return names
    known = [type.__dict__["__dict__"].__get__(each) for each in type.__dict__["__mro__"].__get__(owner)]
    return [name for name in names if any(name in each for each in known)]


class _Shown(str):
    """The spelling of a value that may be shown to people."""


class Speller:
    """Spells the values of one outline, within its limits."""

    def __init__(self) -> None:
        self._items_left = _MAX_ITEMS
        self._bytes_left = _MAX_BYTES

    def text(self, value: Any) -> str | None:
        """Spell a value, or return None if it is no data. Text is never shown, since it may be a secret."""
        plain = self._plain(value, _MAX_DEPTH)
        if plain is MISSING:
            return None
        if isinstance(plain, _Shown):
            return identity.printable(private.hidden(str(plain)))
        return short_digest(plain)

    def _plain(self, value: Any, depth: int) -> object:
        """Return data as plain values that are the same in every process, or `MISSING` for anything else."""
        kind = type(value)
        package = str(kind.__module__).partition(".")[0]
        if issubclass(kind, enum.Enum):
            return _Shown(value._name_)
        if kind is str and len(value) <= _MAX_BYTES:
            value = private.hidden(value)
        if kind in (str, bytes) or (package == "numpy" and issubclass(kind, str | bytes)):
            return len(value), value[: self._take_bytes(len(value))]
        if kind is int and value.bit_length() > 64:  # it may have no decimal repr
            return hex(value)
        if kind in _NUMBERS:
            return _Shown(repr(value))
        if kind.__name__ in ("ndarray", "ArrayImpl") and package in ("numpy", "jaxlib"):
            return _Shown(self._array_text(value, on_host=package == "numpy"))
        if package == "numpy" and hasattr(kind, "itemsize") and kind.__name__ != "void":  # a scalar or a dtype
            text = str(value)
            return _Shown(text) if len(text) <= _MAX_SHOWN else text
        if not depth:
            return MISSING
        if kind.__name__ == "constexpr" and package == "triton":
            return self._plain(value.value, depth - 1)
        return self._plain_items(value, depth - 1)

    def _plain_items(self, container: Any, depth: int) -> object:
        items = _items(container)
        if items is None:
            return MISSING
        is_set = type(container) in (set, frozenset)
        if is_set and len(items) > self._items_left:  # which of them came first would be chance
            return len(items), []
        plain_items = []
        for item in items:
            if self._items_left <= 0:
                break
            self._items_left -= 1
            plain = self._plain(item, depth)
            plain_items.append(None if plain is MISSING else plain)
        return len(items), sorted(plain_items, key=repr) if is_set else plain_items

    def _array_text(self, array: Any, on_host: bool) -> str:
        text = f"{outlines.ARRAY}{array.dtype.name}[{', '.join(map(str, array.shape))}]"
        if on_host and not array.dtype.hasobject:  # the bytes of objects are addresses
            elements = self._take_bytes(array.nbytes) // max(1, array.itemsize)
            text += f" {short_digest(zlib.crc32(array.flat[:elements].tobytes()))}"
        return text

    def _take_bytes(self, wanted: int) -> int:
        taken = min(wanted, self._bytes_left)
        self._bytes_left -= taken
        return taken


def _items(value: Any) -> Any:
    """Return the items of a container or the fields of a dataclass, or None for anything else."""
    kind = type(value)
    if kind in (list, tuple, set, frozenset):
        return value
    if kind is dict:
        return value.items()
    if issubclass(kind, tuple):
        return list(tuple.__iter__(value))
    if kind.__name__ == "SimpleNamespace":
        return vars(value).items()
    if "__dataclass_fields__" in vars(kind):
        return [attribute(value, name) for name in vars(kind)["__dataclass_fields__"]]
    return None
