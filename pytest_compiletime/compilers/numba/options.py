"""Picks out the options that a user has given one of numba's decorators. numba keeps them among its defaults."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# Any other option is off by default.
_DEFAULTS = {"nopython": True, "opt": True, "looplift": True, "inline": "never", "error_model": "python"}
# These differ between machines: two hold files and objects, and the default of `lto` follows what is installed.
_LEFT_OUT = ("link", "extensions", "lto")


def given(targetoptions: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of a dispatcher that differ from the default."""
    options = {}
    for name, value in targetoptions.items():
        if value is not None and name not in _LEFT_OUT and value != _DEFAULTS.get(name, False):
            options[name] = value
    return options
