"""A run in pytest-benchmark's JSON format, for its own `compare` command."""

from __future__ import annotations

import json
from typing import Any

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.report.exports.series import NamedSeries, named_series

_LAYOUT = "5.0.0"  # the version of pytest-benchmark whose fields these are
_TIME_STATISTICS = ("min", "max", "mean", "median", "q1", "q3", "ld15iqr", "hd15iqr", "total")
_SPREAD_STATISTICS = ("stddev", "iqr", "iqr_outliers", "stddev_outliers")


def render(run: Run, comparison: Comparison) -> str:
    """Return the export."""
    info, environment = run.info, run.info.environment
    document = {
        "machine_info": {
            "system": environment.system,
            "python_version": environment.python,
            "cpu": {"brand_raw": environment.cpu, "count": environment.cores},
            "versions": dict(environment.versions),
        },
        "commit_info": {"id": info.commit or "unversioned", "branch": info.branch, "dirty": bool(info.dirty)},
        # Its tables divide by the time.
        "benchmarks": [_benchmark(each) for each in named_series(run) if each.figures.seconds > 0],
        "datetime": info.started,
        "version": _LAYOUT,
    }
    return json.dumps(document, allow_nan=False) + "\n"


def _benchmark(series: NamedSeries) -> dict[str, Any]:
    figures = series.figures
    return {
        "group": series.scope,
        "name": series.name,
        "fullname": series.name,
        "params": None,
        "param": None,
        "extra_info": {
            "allocations": figures.allocations,
            "input_size": figures.input_size,
            "native_allocations": figures.native_allocations,
            "phases": figures.phases,
        },
        "options": {},
        # One round, so there is no spread to report.
        "stats": {
            **dict.fromkeys(_TIME_STATISTICS, figures.seconds),
            **dict.fromkeys(_SPREAD_STATISTICS, 0),
            "outliers": "0;0",
            "rounds": 1,
            "iterations": 1,
            "ops": 1 / figures.seconds,
            "data": [figures.seconds],
        },
    }
