"""The GPU architecture that kernels are compiled for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_compiletime.model.errors import UserError

_SPELLING = re.compile(r"sm_([1-9]\d?)(\d)([af]?)")
# The first generation of GPUs that has each suffix.
_FIRST_MAJOR_WITH_SUFFIX = {"a": 9, "f": 10}


@dataclass(frozen=True)
class Arch:
    """A target such as ``sm_90``. A suffix (``sm_90a``) unlocks instructions of that chip or family."""

    major: int
    minor: int
    suffix: str = ""

    @classmethod
    def parse(cls, text: str) -> Arch:
        """Read a target such as ``sm_90``, or raise ValueError."""
        match = None
        if isinstance(text, str):
            match = _SPELLING.fullmatch(text)
        if match is None:
            raise ValueError(
                f"bad arch {text!r}: write it like 'sm_90' for compute capability 9.0, "
                "or pass None for this machine's GPU"
            )
        return cls(int(match[1]), int(match[2]), match[3])

    def check(self, supported: Sequence[tuple[int, int]]) -> None:
        """Refuse a target that numba-cuda would silently round down to an older one."""
        if (self.major, self.minor) not in supported:
            choices = ", ".join(str(Arch(*capability)) for capability in supported)
            raise ValueError(f"the installed CUDA compilers do not support {self}; use one of {choices}")
        if self.suffix and self.major < _FIRST_MAJOR_WITH_SUFFIX[self.suffix]:
            raise ValueError(f"there is no {self}; use {Arch(self.major, self.minor)}")

    def with_own_instructions(self) -> Arch:
        """Return the target that numba-cuda picks for such a device. From sm_90 on, it has the suffix ``a``."""
        if self.suffix or self.major < _FIRST_MAJOR_WITH_SUFFIX["a"]:
            return self
        return Arch(self.major, self.minor, "a")

    def __str__(self) -> str:
        return f"sm_{self.major}{self.minor}{self.suffix}"


def read_arch(text: str, what: str) -> str:
    """Return an architecture that a user has named, in its usual spelling. `what` names the option in an error."""
    try:
        return str(Arch.parse(text))
    except ValueError:
        raise UserError(f"{what}: cannot read {text!r}; write it like sm_90, for compute capability 9.0") from None
