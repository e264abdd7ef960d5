"""Edits pytest's command line for a repeated run."""

from __future__ import annotations

import re
from collections.abc import Sequence

# The options of pytest and of common plugins that write a file, stop for a person, or pick tests by the last run's
# outcome. They are grouped by whether a value follows.
_WITH_VALUE = re.compile(
    r"--(junit-?xml|html|css|json-report-file|report-log|alluredir|log-file|basetemp|pastebin|md|md-report-output"
    r"|cov-report|cov-fail-under|benchmark-(save|json|compare-fail)|durations-path|ctrf|testmon-env"
    r"|compile-timing-(save|report))"
)
_WITH_OPTIONAL_VALUE = re.compile(r"--(debug|benchmark-(histogram|cprofile-dump))")
_WITHOUT_VALUE = re.compile(
    r"--(pdb|trace|lf|last-failed|ff|failed-first|nf|new-first|sw|stepwise.*|sw-.*|cache-clear|json-report"
    r"|self-contained-html|clean-alluredir|md-report|cov-append|benchmark-(autosave|save-data)|store-durations"
    r"|snapshot-update|testmon.*|no-compile-timing)"
)


def without_outputs(args: Sequence[str]) -> list[str]:
    """Return the arguments without the options that a repeated run must not have, and without their values."""
    kept = []
    value_may_follow = False
    for arg in args:
        # As in argparse, what starts with a dash is the next option, and not a value.
        is_value = value_may_follow and (arg == "-" or not arg.startswith("-"))
        value_may_follow = False
        if is_value:
            continue
        name, equals, _ = arg.partition("=")
        if _WITH_VALUE.fullmatch(name) or _WITH_OPTIONAL_VALUE.fullmatch(name):
            value_may_follow = not equals
        elif not _WITHOUT_VALUE.fullmatch(name):
            kept.append(arg)
    return kept


def with_options(args: Sequence[str], options: Sequence[str]) -> list[str]:
    """Return the arguments with more options, which come last so that they win, but before any `--`."""
    end = args.index("--") if "--" in args else len(args)
    return [*args[:end], *options, *args[end:]]
