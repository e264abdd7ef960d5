"""Writes the files of a plan."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.plans import Action, Change
from pytest_compiletime.store import files


def write(changes: Sequence[Change]) -> None:
    """Make the changes. All paths are checked first, so that a read-only one leaves nothing half done."""
    for change in changes:
        if change.action is not Action.ADD and os.path.lexists(change.path):
            raise UserError(f"cannot create {change.path}, as something has that name; move it away")
        files.check_writable(change.path, "the file", fix="correct that, and run this again")
    for change in changes:
        try:
            _make(change)
        except OSError as error:
            raise UserError(
                f"cannot write {change.path}: {error.strerror}; check the disk and the permissions, and run this again"
            ) from None


def _make(change: Change) -> None:
    if change.source is not None:
        change.path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(change.source, change.path)
    elif change.action is Action.ADD:
        mode = change.path.stat().st_mode
        files.write_whole(change.path, change.whole_text)
        change.path.chmod(mode)  # the file was replaced by a new one
    else:
        files.write_whole(change.path, change.whole_text)
