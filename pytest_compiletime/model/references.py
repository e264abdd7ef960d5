"""How users name a baseline or a run."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable
from typing import NamedTuple

from pytest_compiletime.model.errors import UserError

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class ReferenceKind(enum.Enum):
    """Where a baseline's figures are."""

    NAME = enum.auto()  # main: under that name in the database
    FILE = enum.auto()  # compiletime.json
    RUN = enum.auto()  # run:7, 7 or a UUID
    BRANCH = enum.auto()  # git:main: the stored run at the merge base with that branch


class Reference(NamedTuple):
    """A baseline as the user named it."""

    kind: ReferenceKind
    text: str

    @classmethod
    def parse(cls, text: str) -> Reference:
        """Tell from its spelling what kind of baseline a text names."""
        if text.startswith("git:"):
            return cls(ReferenceKind.BRANCH, text)
        if text.lower().endswith(".json"):
            return cls(ReferenceKind.FILE, text)
        if text.startswith("run:") or text.isdecimal() or _UUID.fullmatch(text):
            return cls(ReferenceKind.RUN, text)
        return cls(ReferenceKind.NAME, text)

    @property
    def branch(self) -> str:
        """The branch that a `git:` reference names."""
        return self.text.removeprefix("git:")

    @property
    def writable(self) -> bool:
        """Whether saving or `accept` can change this baseline. They cannot change a stored run."""
        return self.kind in (ReferenceKind.NAME, ReferenceKind.FILE)

    def __str__(self) -> str:
        return self.text


def kernel_named(text: str, known: Iterable[tuple[str, str, str]], where: str) -> str | None:
    """Return the name of the kernel or build that a user means by an id, a title, a name or a unique end of one.

    `known` has the id, the name and the signature of each. `where` tells an error whose they are.
    """
    endings = set()
    for key, name, signature in known:
        if text in (key, name, name + signature):
            return name
        if name.endswith(f".{text}"):
            endings.add(name)
    if len(endings) > 1:
        raise UserError(f"{text!r} names several kernels {where}; choose from: {', '.join(sorted(endings))}")
    return endings.pop() if endings else None
