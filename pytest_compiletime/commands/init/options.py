"""Chooses the gate's options, and whether each goes into pytest's settings or onto the command line."""

from __future__ import annotations

import copy
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.commands.init.plans import Change
from pytest_compiletime.model import units
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.runner import config_files, pytest_settings
from pytest_compiletime.runner.pytest_settings import Settings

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


def choose_options(
    folder: Path, settings: Settings, dry_run: bool, pytest_args: Sequence[str], notes: list[str]
) -> GateOptions:
    """Return the options. Those that cannot go into the settings become flags."""
    # None of these keys switches the plugin on, and a flag that saves sets the baseline aside.
    recommended: dict[str, str | bool] = {_BASELINE: _DEFAULT_BASELINE, _NET_THRESHOLD: _RECOMMENDED_NET_THRESHOLD}
    if dry_run:
        recommended[_DRY_RUN] = True
    values = dict(settings.values)
    if settings.path.suffix != ".toml":
        for key in values.keys() & {_BASELINE, _NET_THRESHOLD, _DRY_RUN}:
            values[key] = units.plain_ini_value(values[key], f"{settings.path}: {key}")
    missing = {key: value for key, value in recommended.items() if key not in settings.values}
    change = _adding(missing, folder, settings, notes) if missing else None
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


def _adding(keys: dict[str, str | bool], folder: Path, settings: Settings, notes: list[str]) -> Change | None:
    """Return the change that adds keys to the settings, or None with a note where they would do harm."""
    name = Path(os.path.relpath(settings.path, folder)).as_posix()
    if name not in pytest_settings.TABLES or not settings.table:
        reason = "it is not this folder's own file"
    elif settings.refuses_unknown_keys():
        reason = "pytest would then fail wherever this plugin is not installed"
    elif change := with_keys(settings, keys):
        return change
    else:
        reason = "they cannot be added without changing its lines"
    notes.append(f"{name} gets no settings, as {reason}. The commands have them as flags.")
    return None


def with_keys(settings: Settings, keys: Mapping[str, str | bool]) -> Change | None:
    """Return the change that adds keys, or None if the file's layout leaves no place for them."""
    path = settings.path
    is_toml = path.suffix == ".toml"
    heading = f"[{'.'.join(settings.table)}]\n"
    new_values = {}
    rows = ""
    for key, value in keys.items():
        spelling = value if isinstance(value, str) and not is_toml else json.dumps(value)
        rows += f"{key} = {spelling}\n"
        new_values[key] = value if is_toml else spelling
    if not os.path.lexists(path):
        return Change(path, heading + rows, heading + rows)

    text = config_files.exact_text(path)
    wanted = copy.deepcopy(config_files.parse(path, text))
    table = wanted
    for name in settings.table:
        table = table.setdefault(name, {})
    table.update(new_values)

    # A line that looks like the heading may be part of a long string, so only the parser can tell which place is right.
    candidates = [(rows, each) for each in _after_headings(text, settings.table, rows)]
    candidates.append((heading + rows, config_files.appended(text, heading + rows)))
    for new_text, whole_text in candidates:
        try:
            result = config_files.parse(path, whole_text)
        except UserError:
            continue
        if result == wanted:
            return Change(path, new_text, whole_text, adds_lines=True)
    return None


def _after_headings(text: str, table: Sequence[str], rows: str) -> Iterator[str]:
    """Yield the text with the rows below a line that looks like the table's heading, once for each such line."""
    ending = config_files.line_ending(text)
    name = r"\s*\.\s*".join(f"[\"']?{re.escape(part)}[\"']?" for part in table)
    for heading in re.finditer(rf"\[\s*{name}\s*\][^\r\n]*", text):
        addition = ending + ending.join(rows.splitlines())
        yield text[: heading.end()] + addition + text[heading.end() :]
