"""Keeps what a dry run puts into pytest's cache in memory. That includes the list of the tests that failed last."""

from __future__ import annotations

import json
from typing import Any

import pytest

from pytest_compiletime.compilers.device import tally


def keep_in_memory(cache: pytest.Cache) -> None:
    """Have a cache write no value from now on. Reading one that was set after a launch counts as a launch."""
    values: dict[str, tuple[str, bool]] = {}
    read_from_disk = cache.get

    def set_value(key: str, value: object) -> None:
        values[key] = json.dumps(value), tally.launched()

    def get_value(key: str, default: Any) -> Any:
        if key not in values:
            return read_from_disk(key, default)
        text, is_made_up = values[key]
        if is_made_up and not tally.launched():
            tally.count_launch()
        return json.loads(text)

    vars(cache).update(set=set_value, get=get_value)
