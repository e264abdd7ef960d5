"""`compiletime init`: looks at a project, and writes its settings and its CI job.

`make_plan` asks the modules beside this one and changes nothing. `write` carries the plan out. None of the project's
code is run, and how the project is installed is left for the user to fill in.
"""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from pytest_compiletime.api import Adapter
from pytest_compiletime.commands import common
from pytest_compiletime.commands.init import ci_job, pins, plugin_source, repository, text
from pytest_compiletime.commands.init.options import GateOptions, choose_options, is_dry_run, sets_dry_run
from pytest_compiletime.commands.init.plans import Change, Host, Job, Plan, Step
from pytest_compiletime.commands.init.plugin_source import Source
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.report.text import Line
from pytest_compiletime.runner import config_files, git, imports, pytest_settings
from pytest_compiletime.store import database, files

_HOSTS = click.Choice([host.value for host in Host], case_sensitive=False)
_DRY_RUN = "--compile-timing-dry-run"
# The job fails at this line until the user replaces it.
FILL_IN = "echo 'FILL IN - replace this with the command that installs your project and its dependencies' && exit 1"


@click.command("init", cls=common.WithPytestArguments)
@click.option("--host", type=_HOSTS, help="Where CI runs. Default: by the git remote, or the existing CI files.")
@click.option("--dry-run", is_flag=True, help="Show what would be written, and write nothing.")
def command(host: str | None, dry_run: bool, pytest_args: tuple[str, ...]) -> None:
    """Write the recommended settings and a CI job for this project.

    It overwrites nothing. PYTEST_ARGS choose the tests to gate; the default is all.
    """
    here = Path.cwd()
    plan = make_plan(here, Host(host) if host else None, pytest_args)
    common.echo(text.changes(plan, here, in_full=dry_run))
    if dry_run:
        common.echo([Line("Nothing was written. Run this without --dry-run to write it.")])
        return
    write(plan.changes)
    common.echo(text.next_steps(plan))


def make_plan(here: Path, host: Host | None, pytest_args: Sequence[str]) -> Plan:
    """Return the plan for the project that the folder `here` is in. With no host given, it looks for one."""
    notes: list[str] = []
    top = git.repository_root(here)
    if top is None:
        top = here
        notes.append("This folder is in no git repository, so it is taken to be the top of one.")
    folder = repository.project_folder(here, top)
    _check_arguments(pytest_args, here, folder)
    host = host or repository.find_host(top, notes)
    settings = pytest_settings.find(folder, pytest_args)
    python = running_python()
    source = plugin_source.find(folder, top, python, notes)

    compilers = imports.imported_compilers(folder)
    on_gpu = [compiler for compiler in compilers if compiler.launches_on_gpu]
    dry_run = is_dry_run(settings, bool(on_gpu))
    # A dry run would take such a project's GPU path alone, so it gets one gate for each path.
    has_both = dry_run and not sets_dry_run(settings, pytest_args) and imports.has_cpu_path(folder)
    paths = {"Gate the CPU path": [], "Gate the GPU path": [_DRY_RUN]} if has_both else {"Gate": []}
    options = choose_options(folder, settings, dry_run and not has_both, pytest_args, notes)
    if dry_run:
        notes += _dry_run_notes(on_gpu, has_both)

    # The reports go beside the database, which is in pytest's rootdir, so that one artifact holds them all.
    rootdir = settings.path.parent if settings.path.is_relative_to(top) else folder
    results = rootdir / database.DEFAULT.parent
    action = source.action if host is Host.GITHUB else None
    install, reports = [FILL_IN], []
    if action is None:  # the action does both by itself
        install += [shlex.join(["pip", "install", *arguments]) for arguments in source.installs]
        reports = [f"--compile-timing-report={_relative(results / 'report', folder)}.{end}" for end in ("html", "md")]
    steps = [Step(name, ["pytest", *options.gate_in_ci, *flags, *reports]) for name, flags in paths.items()]
    branch = repository.main_branch(top)
    job = Job(python, branch, install, steps, _relative(folder, top), _relative(results, top), action)
    ci_change = ci_job.change_for(host, top, job, notes) if host else None
    changes = [change for change in (options.change, ci_change, source.copy) if change is not None]

    # An earlier run may have written these files, and they may still wait to be filled in and committed.
    next_steps: list[tuple[str, Sequence[Sequence[str]]]] = []
    to_commit = [settings.path] if options.are_in_settings else []
    if host is not None:
        ci_file = ci_job.path_of(host, top, job)
        if ci_change or ci_file.exists():
            to_commit.append(ci_file)
        if ci_change or any("FILL IN" in row for row in config_files.lines(ci_file)):
            versions = pins.find(compilers, folder / options.baseline, python)
            next_steps.append((_ask_to_fill_in(_relative(ci_file, here), versions), []))
    if folder != here:
        next_steps.append(("Go to the project's folder:", [["cd", os.path.relpath(folder, here)]]))
    next_steps += _commands_to_run(folder, source, options, list(paths.values()), to_commit)
    return Plan(host, job, changes, notes, next_steps)


def running_python() -> str:
    """Return the minor version of this interpreter, with a t at the end for a free-threaded build."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"{version}t" if sysconfig.get_config_var("Py_GIL_DISABLED") else version


def _ask_to_fill_in(ci_file: str, versions: Sequence[str]) -> str:
    """Return the request to say how CI installs the project."""
    request = (
        f"In {ci_file}, replace the command marked FILL IN with the one that installs your project and what its tests "
        "need. The job fails until you do."
    )
    if versions:
        request += f" Have it install the compilers that the baseline is saved with: {' '.join(versions)}"
    return request


def _commands_to_run(
    folder: Path, source: Source, options: GateOptions, paths: Sequence[list[str]], to_commit: Sequence[Path]
) -> Iterator[tuple[str, Sequence[Sequence[str]]]]:
    """Yield the commands that the user runs next. `paths` holds the extra flags of each gate."""
    # uv sets this variable. Under `uv run`, the environment is not active in the user's shell.
    pytest = ["uv", "run", "pytest"] if "UV" in os.environ else ["pytest"]
    baseline = folder / options.baseline
    if source.build_wheel:
        yield "Build the wheel that CI installs:", [source.build_wheel]
    if not baseline.exists():
        yield "Save the baseline:", [[*pytest, *options.save, *flags] for flags in paths]
    add = repository.add_command(folder, [*to_commit, *source.to_commit, baseline])
    yield "Add the files to git, and commit them:", [add]
    yield "After a change, check its compile time:", [[*pytest, *options.gate, *flags] for flags in paths]


def _check_arguments(pytest_args: Sequence[str], here: Path, folder: Path) -> None:
    """Refuse arguments that would not work in every command that gets them."""
    if pytest_args and here != folder:
        raise UserError(f"pytest's arguments will be used in the project's folder; run this in {folder}")
    for argument in pytest_args:
        if argument.startswith(("--compile-timing-save", "--compile-timing-baseline", "--no-compile-timing")):
            raise UserError(f"leave out {argument}: init adds the flags that save and gate")


def _dry_run_notes(on_gpu: Sequence[Adapter], has_both: bool) -> Iterator[str]:
    """Yield what the user should know about a dry run."""
    names = " and ".join(compiler.module for compiler in on_gpu)
    if on_gpu:
        yield f"The project uses {names}, so the gate is a dry run: its kernels compile with no GPU, and do not run."
    if has_both:
        yield (
            "It compiles for the CPU too, so that path gets a second gate. If this machine has a GPU, set "
            "CUDA_VISIBLE_DEVICES to nothing for the commands without the dry run."
        )
    if sys.platform != "linux":
        yield "A dry run needs Linux, so save the baseline there."
    # numba-cuda comes first among the adapters, and its extra brings CuPy too.
    extra = next((compiler.cuda_extra for compiler in on_gpu if compiler.cuda_extra), None)
    if extra is not None:
        yield (
            "A dry run needs NVIDIA's compilers, here and in CI. If your dependencies lack them, install this plugin "
            f"with its extra {extra}12 or {extra}13, for your version of CUDA."
        )


def _relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def write(changes: Sequence[Change]) -> None:
    """Make the changes. All paths are checked first, so that a read-only one leaves nothing half done."""
    for change in changes:
        if not change.adds_lines and os.path.lexists(change.path):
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
    if change.copy_of is not None:
        change.path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(change.copy_of, change.path)
    elif change.adds_lines:
        mode = change.path.stat().st_mode
        files.write_whole(change.path, change.whole_text)
        change.path.chmod(mode)  # the file was replaced by a new one
    else:
        files.write_whole(change.path, change.whole_text)
