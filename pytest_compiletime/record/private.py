"""Hides what is private to a machine in the text that is recorded: the environment's values, and the home folder.

Each becomes the same placeholder on every machine, so a kernel that is specialised on one still has the same id.
"""

import contextlib
import functools
import itertools
import os
import re
import sys
import traceback
from collections.abc import Mapping, Sequence

from pytest_compiletime.record import raw_files
from pytest_compiletime.record.patching.imports import namespaces

FROM_ENVIRONMENT = "<env>"
SECRET = "<secret>"
PATH = "<path>"
_HOME = "~"

# A shorter value, such as 1 or cpu, would turn up in unrelated signatures by chance. It is hidden only from the length
# of a PIN, and if its variable is named like a secret.
_SHORTEST = 6
_SHORTEST_SECRET = 4
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS|PASSWORD|PASSWD|PIN|SALT|CREDENTIAL)S?$", re.IGNORECASE)
_LONG = 16  # a value of this length is hidden inside a longer word too
# Code takes a list or a URL apart, so its longer parts are hidden too.
_SEPARATORS = re.compile(r"[,;:@&=?/\s]")
_SHORTEST_PART = 8
_TYPE_NAME = re.compile(r"(b?float|u?int|complex)\d+")


class _Known:
    """The values to hide, the longest first, and the variables that they were taken from."""

    variables: object = None
    values: Mapping[str, bool] = {}  # each with whether its variable is named like a secret
    at_start: Mapping[str, bool] = {}  # a suite may take a secret out of the environment once it has read it
    home = os.path.expanduser("~").rstrip(os.sep)


def hidden(text: str) -> str:
    """Return a text with a placeholder for each private value in it."""
    if len(text) < _SHORTEST_SECRET:
        return text
    for value, is_secret in _values().items():
        if value in text and (is_secret or not _is_public(value)):
            text = _without_value(text, value)
    return without_home(text)


def _without_value(text: str, value: str) -> str:
    if len(value) >= _LONG:
        return text.replace(value, FROM_ENVIRONMENT)
    return re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", FROM_ENVIRONMENT, text)


def without_home(text: str) -> str:
    """Return a text, such as a path, with a tilde for the home folder."""
    if not _Known.home or _Known.home not in text:
        return text
    return re.sub(rf"(?<![\w./-]){re.escape(_Known.home)}(?![\w.-])", _HOME, text)


def _is_public(value: str) -> bool:
    """Say whether the code has this value too, so that a variable may have it by chance, and on one machine only."""
    if value in sys.modules:  # a CI job's variables often have the project's name, with which its functions' begin
        return True
    files = {frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())}
    for module, names in namespaces().items():
        file = names.get("__file__")
        if (
            isinstance(file, str)
            and "-packages" not in file
            and module.partition(".")[0] not in sys.stdlib_module_names
        ):
            files.add(file)
    return any(_has_literal(file, value) for file in files if file.endswith(".py") and "pytest_compiletime" not in file)


@functools.lru_cache(maxsize=16384)
def _has_literal(file: str, value: str) -> bool:
    try:
        source = raw_files.read(file).decode(errors="replace")
    except OSError:
        return False
    if value.isdecimal():
        return re.search(rf"\b{value}\b", source) is not None
    return f'"{value}"' in source or f"'{value}'" in source


def _values() -> Mapping[str, bool]:
    # `_data` is private. Without it, this is only slower.
    variables = getattr(os.environ, "_data", os.environ)
    if variables != _Known.variables:
        _Known.variables = dict(variables)
        found = [*_Known.at_start.items(), *(each for pair in _Known.variables.items() for each in _spellings(*pair))]
        _Known.values = dict(sorted(found, key=lambda each: (-len(each[0]), each[1])))
    return _Known.values


@functools.lru_cache(maxsize=1024)
def _spellings(raw_name: str | bytes, raw_value: str | bytes) -> tuple[tuple[str, bool], ...]:
    """Return a variable's value as it is, in its parts, and as `repr` shows it as text or as a number."""
    name, value = os.fsdecode(raw_name), os.fsdecode(raw_value).strip()
    is_secret = _SECRET_NAME.search(name) is not None
    shortest = _SHORTEST_SECRET if is_secret else _SHORTEST
    if len(value) < shortest or value.rstrip(os.sep) == _Known.home or name == "PYTEST_CURRENT_TEST":
        return ()
    spellings = {value, repr(value)[1:-1]}
    if is_secret or "," in value or "://" in value:
        spellings.update(part for part in _SEPARATORS.split(value) if len(part) >= _SHORTEST_PART)
    if value[0].isalnum():
        for read in (int, functools.partial(int, base=16), float):
            with contextlib.suppress(ValueError):
                spellings.add(repr(read(value)))
    return tuple((each, is_secret) for each in spellings if len(each) >= shortest and not _TYPE_NAME.fullmatch(each))


# A program's command line can hold a secret that is in no variable. These patterns end in the group `secret`.

_WORD_START = r"(?-i:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"  # also in camelCase
_NAMED = rf"{_WORD_START}(?:api|access|auth)?(?:key|token|secret|pass(?:word|wd|phrase)?|pin|salt|auth|credentials?)"
_OPTION_BEFORE_SECRET = rf"(?i)-[\w-]*{_NAMED}"
_SECRETS_IN_A_WORD = (
    rf"(?is)^(?=-|\S+$)[\w.-]*{_NAMED}=(?P<secret>.+)$",  # --token=abc
    rf"""(?i){_NAMED}["'\]]*\s*[=:]\s*["'](?P<secret>[^"']+)""",  # token="abc", in a line of code
    rf"(?i)[?&][\w-]*{_NAMED}=(?P<secret>[^&\s'\"]+)",  # in a URL's query
    r"://(?P<secret>[^/@\s]+|[^/@\s]*:\S+)(?=@[^@\s]*(?:\s|$))",  # before a URL's host
)
_ABSOLUTE_PATH = r"""(?<![\w./>)\]])(/[^/\s'",:;)]+)[^\s'",:;)]*"""  # its group is the top folder


def secrets_in(words: Sequence[str]) -> list[str]:
    """Return the values that a command line gives to options that are named like secrets, and its URLs' passwords."""
    found = [word for before, word in itertools.pairwise(words) if re.fullmatch(_OPTION_BEFORE_SECRET, before)]
    for pattern, word in itertools.product(_SECRETS_IN_A_WORD, words):
        found += [match["secret"] for match in re.finditer(pattern, word)]
    return found


def without_secrets(words: Sequence[str]) -> list[str]:
    """Return a command line without those, and without the values of the variables that are named like secrets."""
    cleaned = []
    for before, word in zip(["", *words], words, strict=False):
        if re.fullmatch(_OPTION_BEFORE_SECRET, before):
            word = SECRET
        for value, is_secret in _values().items():
            if is_secret:
                word = _without_value(word, value)
        for pattern in _SECRETS_IN_A_WORD:
            word = re.sub(pattern, lambda match: match[0].removesuffix(match["secret"]) + SECRET, word)
        cleaned.append(word)
    return cleaned


def without_paths(text: str, root: str, for_root: str, *, with_names: bool = False) -> str:
    """Return a text with `for_root` in place of the folder `root`, and a placeholder for any other absolute path.

    `with_names` keeps the last part of each such path after its placeholder.
    """

    def replaced(match: re.Match[str]) -> str:
        if not os.path.exists(match[1]):
            return match[0]
        return PATH + os.path.basename(match[0].rstrip("/")) if with_names else PATH

    text = re.sub(rf"(?<![\w./]){re.escape(root)}(?![\w.-])", for_root, text)
    return re.sub(_ABSOLUTE_PATH, replaced, text)


def has_placeholder(*texts: str) -> bool:
    """Say whether something has been taken out of any of these texts."""
    return any(placeholder in text for text in texts for placeholder in (FROM_ENVIRONMENT, SECRET, PATH))


_Known.at_start = {**_values(), **dict(_spellings("PWD", os.getcwd()))}
_Known.variables = None
