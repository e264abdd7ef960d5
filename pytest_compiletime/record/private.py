"""Hides what is private to a machine in the text that is recorded: the environment's values, and the home folder.

Each becomes the same placeholder on every machine, so a kernel that is specialised on one still has the same id.
"""

import contextlib
import functools
import os
import re
import sys

FROM_ENVIRONMENT = "<env>"
_HOME = "~"

# A shorter value, such as 1 or cpu, would turn up in unrelated signatures by chance. It is hidden only from the length
# of a PIN, and if its variable is named like a secret.
_SHORTEST = 6
_SHORTEST_SECRET = 4
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS|PASSWORD|PASSWD|PIN|SALT|CREDENTIALS?)$", re.IGNORECASE)
_LONG = 16  # a value of this length is hidden inside a longer word too
_TYPE_NAME = re.compile(r"(b?float|u?int|complex)\d+")


class _Known:
    """The values to hide, the longest first, and the variables that they were taken from."""

    variables: object = None
    values: tuple[str, ...] = ()
    at_start: tuple[str, ...] = ()  # a suite may take a secret out of the environment once it has read it
    home = os.path.expanduser("~").rstrip(os.sep)


def hidden(text: str) -> str:
    """Return a text with a placeholder for each private value in it."""
    if len(text) < _SHORTEST_SECRET:
        return text
    for value in _values():
        # A project's name is often in a CI job's variables, and is also the start of its functions' names.
        if value in text and value not in sys.modules:
            if len(value) >= _LONG:
                text = text.replace(value, FROM_ENVIRONMENT)
            else:
                text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", FROM_ENVIRONMENT, text)
    return without_home(text)


def without_home(text: str) -> str:
    """Return a text, such as a path, with a tilde for the home folder."""
    if not _Known.home or _Known.home not in text:
        return text
    return re.sub(rf"(?<![\w./-]){re.escape(_Known.home)}(?![\w.-])", _HOME, text)


def _values() -> tuple[str, ...]:
    # `_data` is private. Without it, this is only slower.
    variables = getattr(os.environ, "_data", os.environ)
    if variables != _Known.variables:
        _Known.variables = dict(variables)
        found = {each for variable in _Known.variables.items() for each in _spellings(*variable)}
        _Known.values = tuple(sorted(found.union(_Known.at_start), key=len, reverse=True))
    return _Known.values


@functools.lru_cache(maxsize=1024)
def _spellings(raw_name: str | bytes, raw_value: str | bytes) -> tuple[str, ...]:
    """Return a variable's value as it is, and as `repr` shows it as text or as a number."""
    name, value = os.fsdecode(raw_name), os.fsdecode(raw_value).strip()
    shortest = _SHORTEST_SECRET if _SECRET_NAME.search(name) else _SHORTEST
    if len(value) < shortest or _TYPE_NAME.fullmatch(value) or value.rstrip(os.sep) == _Known.home:
        return ()
    spellings = {value, repr(value)[1:-1]}
    if value[0].isalnum():
        for read in (int, functools.partial(int, base=16), float):
            with contextlib.suppress(ValueError):
                spellings.add(repr(read(value)))
    return tuple(each for each in spellings if len(each) >= shortest)


_Known.at_start = (*_values(), *_spellings("PWD", os.getcwd()))
_Known.variables = None
