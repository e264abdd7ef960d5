"""`compiletime explain`: compiles one kernel again under a profiler, in a process of its own."""

from __future__ import annotations

import dataclasses
import pstats
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.investigations import Profile
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Span
from pytest_compiletime.store import database
from pytest_compiletime.workflows import profiles, scratch, sides, stored

# The new process may hold another release, so these names must stay. See `measure/`.
PROFILING_PLUGIN = "pytest_compiletime.measure.profiling"
KERNEL_VARIABLE = "COMPILETIME_EXPLAIN"
OUTPUT_VARIABLE = "COMPILETIME_PROFILE"


class Explanation(NamedTuple):
    """A kernel's profile in the working tree, and in the base if one was asked for."""

    span: Span
    head: Profile
    base: Profile | None


def explain(
    db: Path, run: str | None, kernel: str, args: Sequence[str], base_name: str | None, output: Path | None
) -> Explanation:
    """Profile the test that compiled a kernel in a stored run. `output` gets the working tree's raw profile."""
    loaded = stored.load_run(db, run).run
    span = find(loaded, kernel)
    compilers = {each.compiler or "" for each in loaded.compilations}
    head = _head_side(db, loaded, args)
    with scratch.folder() as temporary:
        base_file, head_file = temporary.path / "base", temporary.path / "head"
        base_profile = None
        if base_name is not None:
            with sides.base(base_name, head) as base:
                base_profile = profiles.summarise(_profile(base, span, base_file), compilers)
        head_profile = profiles.summarise(_profile(head, span, head_file), compilers)
        if output is not None:
            output.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(head_file, output)
    return Explanation(span, head_profile, base_profile)


def find(run: Run, name: str) -> Span:
    """Return the slowest compilation of the kernel or build with this name or id. A unique end of a name will do."""
    found = [span for span in run.spans if name in (span.kernel, span.kernel_id)]
    if not found:
        found = [span for span in run.spans if span.kernel.endswith(f".{name}")]
    names = sorted({span.kernel for span in found})
    if not names:
        raise UserError(f"{name!r} names no kernel in run {run.info.number}; `compiletime show -vv` lists them")
    if len(names) > 1:
        raise UserError(f"{name!r} names several kernels in run {run.info.number}; choose from: {', '.join(names)}")
    return max(found, key=lambda span: span.seconds)


def _head_side(db: Path, run: Run, args: Sequence[str]) -> sides.Side:
    folder = None
    if not args:
        args = run.info.selection.arguments
        # The stored paths start in the rootdir, which holds the default database's folder.
        if db.parent.name == database.DEFAULT.parent.name:
            folder = db.absolute().parent.parent
    if run.info.environment.arch:
        args = [*args, f"--compile-timing-arch={run.info.environment.arch}"]
    return sides.head(args, folder)


def _profile(side: sides.Side, span: Span, path: Path) -> profiles.Stats:
    command = dataclasses.replace(
        side.pytest,
        args=["-p", PROFILING_PLUGIN, *side.pytest.args],
        environment={**side.pytest.environment, KERNEL_VARIABLE: span.kernel, OUTPUT_VARIABLE: str(path)},
    )
    run = side._replace(pytest=command).run([span.test] if span.test else [])
    if run.info.problems:
        raise UserError(f"the profile of {side.name} would be incomplete: {run.info.problems[0]}")
    if not path.exists():
        raise UserError(
            f"{span.test or 'collecting the tests'} did not compile {span.kernel} in {side.name}, or did so in a "
            "process of its own; if the suite needs options, give all of pytest's arguments after --"
        )
    return profiles.read_stats(vars(pstats.Stats(str(path)))["stats"])
