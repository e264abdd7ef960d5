"""`compiletime init`: looks at a project, and writes its settings and its CI job.

`plan` asks the modules beside this one and changes nothing. `write` carries its plan out. None of the project's code is
run.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from pytest_compiletime.api import Adapter
from pytest_compiletime.commands import common
from pytest_compiletime.commands.init import ci_job, pins, plugin_source, repository, text
from pytest_compiletime.commands.init.installation import (
    Installation,
    choose_installation,
    choose_python,
    lists_the_plugin,
    read_declared,
)
from pytest_compiletime.commands.init.options import GateOptions, choose_options, is_dry_run, sets_dry_run
from pytest_compiletime.commands.init.plans import Action, Change, Commands, Host, Job, Note, Plan, Step, Topic
from pytest_compiletime.commands.init.plugin_source import Source
from pytest_compiletime.compilers import registry
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.runner import git, imports, pytest_settings
from pytest_compiletime.store import database, files

_HOSTS = click.Choice([host.value for host in Host], case_sensitive=False)
_DRY_RUN = "--compile-timing-dry-run"


@click.command("init", cls=common.WithPytestArguments)
@click.option("--host", type=_HOSTS, help="Where CI runs. Default: by the git remote, or the existing CI files.")
@click.option("--dry-run", is_flag=True, help="Show what would be written, and write nothing.")
def command(host: str | None, dry_run: bool, pytest_args: tuple[str, ...]) -> None:
    """Write the recommended settings and a CI job for this project.

    It shows what it writes, and overwrites nothing. PYTEST_ARGS choose the tests to gate; the default is all.
    """
    here = Path.cwd()
    plan = make_plan(here, Host(host) if host else None, pytest_args)
    common.echo(text.plan(plan, here))
    if dry_run:
        common.echo([text.not_written()])
        return
    write(plan.changes)
    common.echo(text.next_steps(plan, here))


def make_plan(here: Path, host: Host | None, pytest_args: Sequence[str]) -> Plan:
    """Return the plan for the project that the folder `here` is in. With no host given, it looks for one."""
    notes: list[Note] = []
    top = git.repository_root(here)
    if top is None:
        top = here
        notes.append(Note(Topic.NO_REPOSITORY))
    folder = repository.project_folder(here, top)
    _check_arguments(pytest_args, here, folder)
    host = host or repository.find_host(top, notes)
    settings = pytest_settings.find(folder, pytest_args)
    project = read_declared(folder)
    python = choose_python(folder, project.requires_python, notes)
    compilers = imports.imported_compilers(folder)
    installation = choose_installation(folder, top, project, compilers, python, notes)

    on_gpu = [compiler for compiler in compilers if compiler.launches_on_gpu]
    dry_run = is_dry_run(settings, bool(on_gpu))
    # A dry run would take such a project's GPU path alone, so it gets one gate for each path.
    has_both = dry_run and not sets_dry_run(settings, pytest_args) and imports.has_cpu_path(folder)
    listings = lists_the_plugin(installation.requirements)
    options = choose_options(folder, settings, dry_run and not has_both, bool(listings), pytest_args, notes)
    versions = pins.versions_of_baseline(folder / options.baseline, python)
    pinned = pins.choose_pins(compilers, versions, installation)
    extras = ["report"]
    if dry_run:
        extras += _prepare_dry_run(on_gpu, has_both, [*installation.requirements, *pinned], notes)
    if listings:
        source = plugin_source.as_listed(listings, notes)
    else:
        source = plugin_source.find(folder, top, extras, python, notes)
    installs = list(source.installs)
    if pinned:
        installs.append(pinned)  # last, since the plugin's extras may bring other versions
        notes.append(Note(Topic.PINNED))

    # The reports go beside the database, which is in pytest's rootdir, so that one artifact holds them all.
    rootdir = settings.path.parent if settings.path.is_relative_to(top) else folder
    results = rootdir / database.DEFAULT.parent
    gate = [*installation.run, "pytest", *options.gate_in_ci]
    endings = ["html", "md"] if source.can_write_html else ["md"]
    reports = [f"--compile-timing-report={_relative(results / 'report', folder)}.{ending}" for ending in endings]
    steps = [Step("Gate", gate + reports)]
    if has_both:
        # It runs only if the first has passed, so the reports are those of whichever has failed.
        steps = [Step("Gate the CPU path", gate + reports), Step("Gate the GPU path", [*gate, _DRY_RUN, *reports])]
    job = Job(
        python=python,
        branch=repository.main_branch(top),
        install=installation.commands + [[*installation.pip, *arguments] for arguments in installs],
        steps=steps,
        folder=_relative(folder, top),
        artifact_folder=_relative(results, top),
    )
    changes = [change for change in (options.change, _ci_change(host, top, job, notes)) if change is not None]

    # An earlier run may have written some of these, and they may still wait to be committed.
    own_files = [settings.path] if options.are_in_settings else []
    if host is not None:
        own_files.append(ci_job.path_of(host, top, job))
    planned = [change.path for change in changes]
    to_commit = [path for path in own_files if path in planned or path.exists()]
    commands = _next_commands(folder, installation, source, options, to_commit)
    if has_both:
        commands = commands._replace(also_with=_DRY_RUN)
    return Plan(folder, host, job, [*changes, *source.copies], notes, commands)


def _next_commands(
    folder: Path, installation: Installation, source: Source, options: GateOptions, to_commit: list[Path]
) -> Commands:
    """Return what the user runs next."""
    # The variable UV says that this command was started by `uv run`, so the environment is not active in the shell.
    pytest = ["pytest"]
    if "poetry" in installation.run or ("uv" in installation.run and "UV" in os.environ):
        pytest = [*installation.run[:2], "pytest"]
    baseline = folder / options.baseline
    return Commands(
        build_wheel=source.build_wheel,
        save=[] if baseline.exists() else pytest + options.save,
        gate=pytest + options.gate,
        add_to_git=repository.add_command(folder, [*to_commit, *source.to_commit, baseline]),
    )


def _check_arguments(pytest_args: Sequence[str], here: Path, folder: Path) -> None:
    """Refuse arguments that would not work in every command that gets them."""
    if pytest_args and here != folder:
        raise UserError(f"pytest's arguments will be used in the project's folder; run this in {folder}")
    for argument in pytest_args:
        if argument.startswith(("--compile-timing-save", "--compile-timing-baseline", "--no-compile-timing")):
            raise UserError(f"leave out {argument}: init adds the flags that save and gate")


def _prepare_dry_run(
    on_gpu: Sequence[Adapter], has_both: bool, requirements: Sequence[str], notes: list[Note]
) -> list[str]:
    """Add the notes about a dry run, and return the extra of this plugin that it needs, if any."""
    if on_gpu:
        notes.append(
            Note(Topic.BOTH_PATHS if has_both else Topic.DRY_RUN, " and ".join(compiler.module for compiler in on_gpu))
        )
    if sys.platform != "linux":
        notes.append(Note(Topic.DRY_RUN_NEEDS_LINUX))
    needing = [compiler for compiler in on_gpu if compiler.cuda_extra is not None]
    if not needing:
        return []
    is_cuda_12 = any(re.search(r"cu(da)?-?12", requirement) for requirement in requirements)
    # numba-cuda comes first among the adapters, and its extra brings CuPy too.
    extra = f"{needing[0].cuda_extra}{12 if is_cuda_12 else 13}"
    if any(registry.installed_version(compiler) is None for compiler in needing):
        notes.append(Note(Topic.EXTRA_MISSING, extra))
    return [extra]


def _ci_change(host: Host | None, top: Path, job: Job, notes: list[Note]) -> Change | None:
    if host is None:
        return None
    if host is Host.GITHUB:
        return ci_job.for_github(top, job, notes)
    if job.python.endswith("t"):
        notes.append(Note(Topic.NO_FREE_THREADED_IMAGE))
    return ci_job.for_gitlab(top, job, notes)


def _relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


# Writes the files of a plan.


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
