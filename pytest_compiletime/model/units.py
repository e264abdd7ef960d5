"""Reads limits and times as people spell them. In each function, `what` names the flag or ini key in an error."""

from __future__ import annotations

import re

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.verdicts import Basis, FailOn

DEFAULT_EXPLAIN_SECONDS = 120.0
DEFAULT_DRY_RUN_ARCH = "sm_90"

_QUANTITY = re.compile(r"\s*\+?(\d{1,12}(?:\.\d*)?|\.\d+)\s*([^\d\s.,]*)\s*", re.ASCII)
_QUOTES = "'\""
_SECONDS_PER_UNIT = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}


def parse_percent(value: object, what: str) -> float:
    """Return a percentage such as `12.5%` as a fraction."""
    number, unit = _number_and_unit(value, what, "10% or 12.5%")
    if unit == "%":
        return number / 100
    if unit:
        raise UserError(f"{what}: cannot read {value!r}; write it like 10% or 12.5%")
    if number == 0:
        return 0.0
    raise UserError(f"{what}: {value} is ambiguous; write {number:g}% or {number * 100:g}%")


def parse_net_threshold(value: object, what: str) -> float | None:
    """Return a percentage as a fraction, or None for `off`, with which a flag can set an ini key aside."""
    if _words(value) == ["off"]:
        return None
    return parse_percent(value, what)


def parse_duration(value: object, what: str) -> float:
    """Return a time such as `20ms` in seconds."""
    number, unit = _number_and_unit(value, what, "20ms or 0.5s")
    if unit in _SECONDS_PER_UNIT:
        return number * _SECONDS_PER_UNIT[unit]
    if unit:
        raise UserError(f"{what}: unknown unit {unit!r}; write it like 20ms, 0.5s or 2min")
    if number == 0:
        return 0.0
    raise UserError(f"{what}: {value} is ambiguous; write {number:g}ms or {number:g}s")


def parse_size(value: object, what: str) -> int:
    """Return the bytes of a size such as `500MB`."""
    number, unit = _number_and_unit(value, what, "500MB or 2GB")
    scale = {"kb": 10**3, "mb": 10**6, "gb": 10**9}.get(unit)
    if scale is None or number <= 0:
        raise UserError(f"{what}: cannot read {value!r}; write it like 500MB or 2GB")
    return int(number * scale)


def parse_fail_on(value: object, what: str) -> tuple[FailOn, ...]:
    """Return the outcomes in a list such as `regressed,new-test`. `never` gives none."""
    words = _words(value)
    if words == ["never"]:
        return ()
    if not words or not set(words) <= set(FailOn):
        raise UserError(f"{what}: cannot read {value!r}; give any of {', '.join(FailOn)}, or never on its own")
    return tuple(map(FailOn, words))


def parse_basis(value: object, what: str) -> tuple[Basis, ...]:
    """Return the kinds of evidence in a list such as `count,work`, always in the same order."""
    words = _words(value)
    if not words or not set(words) <= set(Basis):
        raise UserError(f"{what}: cannot read {value!r}; give any of {', '.join(Basis)}")
    return tuple(basis for basis in Basis if basis in words)


def parse_patterns(value: object, what: str) -> tuple[str, ...]:
    """Return the glob patterns in one text or in a list of them."""
    patterns = []
    for each in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(each, str) or not each.strip():
            raise UserError(f"{what}: cannot read {each!r}; give a name or a pattern, such as lib.smooth or lib.slow_*")
        patterns.append(each.strip())
    return tuple(patterns)


def plain_ini_value(value: object, what: str) -> object:
    """Return a value of an ini file without the quotes around it, which pytest keeps. Refuse a comment or a list."""
    if isinstance(value, list):
        return [plain_ini_value(line, what) for line in value]
    if not isinstance(value, str):
        return value
    if re.search(r"\s[#;](\s|$)", value):
        raise UserError(f"{what}: cannot read {value!r}; in an ini file, put a comment on a line of its own")
    if re.search(r"""^\[\s*["']|["']\s*,""", value):
        raise UserError(f"{what}: cannot read {value!r}; in an ini file, write one value a line, without quotes")
    if value.startswith(tuple(_QUOTES)) and value.endswith(value[0]):
        return value[1:-1]
    return value


def _words(value: object) -> list[str]:
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return list(dict.fromkeys(text.strip().strip(_QUOTES).replace(",", " ").lower().split()))


def _number_and_unit(value: object, what: str, example: str) -> tuple[float, str]:
    text = " ".join(str(value).split()).strip("'\"")
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise UserError(f"{what}: cannot read {value!r}; write it like {example}")
    return float(match[1]), match[2].lower()
