"""Picks out the options that a user has given one of numba's decorators. numba keeps them among its defaults."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# Any other option is off by default.
_DEFAULTS = {"nopython": True, "opt": True, "looplift": True, "inline": "never", "error_model": "python"}
_PATHS = ("link", "extensions")  # these hold files and objects, which differ between machines


def given(targetoptions: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of a dispatcher that differ from the default."""
    options = {}
    for name, value in targetoptions.items():
        if value is not None and name not in _PATHS and value != _DEFAULTS.get(name, False):
            options[name] = value
    return options
