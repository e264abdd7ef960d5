"""Reads the `compile_timing` marker."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_compiletime.model import units
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Limits

_ARGUMENTS = ("threshold", "max_seconds", "max_compilations", "ignore")


def limits_of(item: pytest.Item) -> Limits | None:
    """Return what a test's markers ask for, or None if it has none. The nearest marker decides each argument."""
    marks = list(item.iter_markers("compile_timing"))
    if not marks:
        return None
    asked: dict[str, Any] = {}
    for mark in reversed(marks):
        unknown = [*map(repr, mark.args), *(name for name in mark.kwargs if name not in _ARGUMENTS)]
        if unknown:
            raise UserError(f"it does not take {unknown[0]}; give any of {', '.join(_ARGUMENTS)} by name")
        asked |= mark.kwargs
    return Limits(
        threshold=_threshold(asked.get("threshold")),
        max_seconds=_max_seconds(asked.get("max_seconds")),
        max_compilations=_max_compilations(asked.get("max_compilations")),
        ignore=_patterns(asked.get("ignore")),
    )


def _threshold(value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, float) and 0 <= value < 1:  # a fraction, as in pytest.approx(rel=0.1)
        value = f"{value * 100:f}%"
    return units.parse_percent(value, "threshold")


def _max_seconds(value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, int | float) and not isinstance(value, bool):
        value = f"{value:f}s"
    return units.parse_duration(value, "max_seconds")


def _max_compilations(value: object) -> int | None:
    if value is None or (type(value) is int and value >= 0):
        return value
    raise UserError(f"max_compilations: expected a whole number from 0 up, found {value!r}")


def _patterns(value: object) -> list[str]:
    if value is True:
        return ["*"]
    if isinstance(value, str):
        return [value]
    if not value:
        return []
    if isinstance(value, list | tuple) and all(isinstance(pattern, str) for pattern in value):
        return list(value)
    raise UserError(f"ignore: expected True, or patterns of kernel names, found {value!r}")
