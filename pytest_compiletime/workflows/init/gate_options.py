"""Chooses the gate's options, and whether each goes into pytest's settings or onto the command line."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.model.plans import Change, Note, Topic
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.workflows import units
from pytest_compiletime.workflows.init import pytest_settings
from pytest_compiletime.workflows.init.pytest_settings import Settings

_BASELINE = "compile_timing_baseline"
_NET_THRESHOLD = "compile_timing_net_threshold"
_DRY_RUN = "compile_timing_dry_run"
_DEFAULT_BASELINE = "compiletime.json"
_RECOMMENDED_NET_THRESHOLD = "3%"


class GateOptions(NamedTuple):
    """The change to the settings, if any, and pytest's arguments for each command."""

    change: Change | None
    are_in_settings: bool  # the folder's own settings hold some of them, or will
    baseline: str  # starts in the project's folder
    save: list[str]
    gate: list[str]
    gate_in_ci: list[str]


def is_dry_run(settings: Settings, uses_gpu: bool) -> bool:
    """Say whether the gate is a dry run. The project's own setting comes first."""
    if _DRY_RUN in settings.values:
        return settings.is_true(_DRY_RUN)
    return uses_gpu


def sets_dry_run(settings: Settings, pytest_args: Sequence[str]) -> bool:
    """Say whether the user has chosen for or against a dry run."""
    return _DRY_RUN in settings.values or any(each.endswith("compile-timing-dry-run") for each in pytest_args)


def choose(
    folder: Path, settings: Settings, dry_run: bool, plugin_listed: bool, pytest_args: Sequence[str], notes: list[Note]
) -> GateOptions:
    """Return the options. `plugin_listed` says that the project's own dependencies install this plugin."""
    # None of these keys switches the plugin on, and a flag that saves sets the baseline aside.
    recommended: dict[str, str | bool] = {_BASELINE: _DEFAULT_BASELINE, _NET_THRESHOLD: _RECOMMENDED_NET_THRESHOLD}
    if dry_run:
        recommended[_DRY_RUN] = True
    values = dict(settings.values)
    if settings.path.suffix != ".toml":
        for key in values.keys() & {_BASELINE, _NET_THRESHOLD, _DRY_RUN}:
            values[key] = units.plain_ini_value(values[key], f"{settings.path}: {key}")
    missing = {key: value for key, value in recommended.items() if key not in settings.values}
    change = _adding(missing, folder, settings, plugin_listed, notes) if missing else None
    if change is not None:
        values |= missing

    shared = list(pytest_args)
    if any(word == "--cov" or word.startswith("--cov=") for word in settings.added_options()):
        shared.append("--no-cov")  # under a tracer, the gate can compare little
    if dry_run and _DRY_RUN not in values:
        shared.append("--compile-timing-dry-run")
    limits = []
    if _NET_THRESHOLD not in values:
        limits.append(f"--compile-timing-net-threshold={_RECOMMENDED_NET_THRESHOLD}")

    # CI can use no baseline but a file. It always names it, so that no later change of the settings stops it gating.
    set_baseline = str(values.get(_BASELINE, "")).strip()
    is_file = Reference.parse(set_baseline).kind is ReferenceKind.FILE
    baseline = _DEFAULT_BASELINE
    if is_file:
        baseline = Path(os.path.relpath(settings.path.parent / set_baseline, folder)).as_posix()
    gate_in_ci = [*shared, f"--compile-timing-baseline={baseline}", *limits]
    gate = gate_in_ci
    if is_file and "compile_timing_save" not in values:
        gate = [*shared, "--compile-timing", *limits]
    save = [*shared, f"--compile-timing-save={baseline}"]
    are_in_settings = settings.path.parent == folder and any(key in values for key in recommended)
    return GateOptions(change, are_in_settings, baseline, save, gate, gate_in_ci)


def _adding(
    keys: dict[str, str | bool], folder: Path, settings: Settings, plugin_listed: bool, notes: list[Note]
) -> Change | None:
    """Return the change that adds keys to the settings, or None with a note where they would do harm."""
    name = Path(os.path.relpath(settings.path, folder)).as_posix()
    if name not in pytest_settings.TABLES or not settings.table:
        notes.append(Note(Topic.SETTINGS_ELSEWHERE, name))
        return None
    if settings.refuses_unknown_keys() and not plugin_listed:
        notes.append(Note(Topic.SETTINGS_STRICT, name))
        return None
    change = pytest_settings.with_keys(settings, keys)
    if change is None:
        notes.append(Note(Topic.SETTINGS_LAYOUT, name))
    elif not plugin_listed:
        notes.append(Note(Topic.SETTINGS_NEED_PLUGIN, name))
    return change
