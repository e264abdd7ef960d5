"""`compiletime run`: records a script, a module or a line of code, and ends its run as pytest's would end."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from pytest_compiletime.baselines import finish, outputs, stored
from pytest_compiletime.baselines.ending import Ending, Repeating
from pytest_compiletime.baselines.lookup import Baselines
from pytest_compiletime.commands import common
from pytest_compiletime.compilers.wrapped import Wrap
from pytest_compiletime.model import units
from pytest_compiletime.model.arch import read_arch
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Judged, Policy
from pytest_compiletime.record import private
from pytest_compiletime.report import summary, tables, terminal, waits, wording
from pytest_compiletime.report.commands import Origin
from pytest_compiletime.report.figures import Totals
from pytest_compiletime.report.text import Line, wrapped
from pytest_compiletime.runner import foreground, imports, programs, sides, sources
from pytest_compiletime.runner.programs import CODE, MODULE, ProgramCommand
from pytest_compiletime.store import database

# The messages that are shared with pytest spell a flag with this in place of its two dashes.
_PYTESTS_PREFIX = "--compile-timing-"
_CONFIRM_HELP = "Let the gate run the program again, with no input: for this long to settle a doubt, and to find lines."


class _WithProgram(click.Command):
    """A command whose own options end where the program begins, as Python's do."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the command's own options, and keep the rest as `program`."""
        options = [each for each in self.params if isinstance(each, click.Option)]
        with_value = {name for each in options if not (each.is_flag or each.count) for name in each.opts}
        own, program = [], list(args)
        while program and program[0].startswith("-") and not program[0].startswith((MODULE, CODE)):
            option = program.pop(0).replace(_PYTESTS_PREFIX, "--", 1)  # so that a report's advice works as written
            if option == "--":
                break
            if option == "-":
                raise click.UsageError("A program cannot be read from the input. Give a file, or -c CODE.", ctx)
            own.append(option)
            if option in with_value and program:
                own.append(program.pop(0))
        rest = super().parse_args(ctx, own)

        if program and program[0].startswith((MODULE, CODE)) and program[0] not in (MODULE, CODE):
            program[:1] = program[0][:2], program[0][2:]  # as in -mtimeit
        if program in ([], [MODULE], [CODE]):
            raise click.UsageError("Give a script, -m MODULE or -c CODE.", ctx)
        ctx.params["program"] = program
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        """Return the parts of the usage line."""
        return [*super().collect_usage_pieces(ctx), "(SCRIPT | -m MODULE | -c CODE)", "[ARGS]..."]


@click.command("run", cls=_WithProgram)
@click.option("--save", metavar="REF", help="Keep the run as a baseline: a name, or a *.json file.")
@click.option("--baseline", metavar="REF", help="Gate the run against this baseline.")
@click.option("--confirm", metavar="DURATION", default="0s", show_default=True, help=_CONFIRM_HELP)
@click.option("--dry-run", is_flag=True, help="Compile GPU kernels with no GPU, and run none of them.")
@click.option("--arch", metavar="sm_90", help="The GPU to compile for where there is none.")
@click.option("--cache", type=click.Choice(["cold", "keep"]), default="cold", help="The compilers' disk caches.")
@click.option("--wrap", metavar="KIND=TARGET", multiple=True, help="Time a function, such as another compiler's.")
@click.option("--db", type=common.PATH, help="The database. Default: .compiletime/timings.db in the project.")
@common.policy_options
@common.report_option
@common.verbose_option
def command(**options: Any) -> None:
    """Record a Python program, with no pytest suite.

    It runs as under `python`, with empty compiler caches. Options after the program are the program's. The summary
    goes to stderr. The exit status is the program's if that fails, and else the gate's.
    """
    try:
        status = _run(_program_of(options), _request_of(options), options["confirm"], options["verbose"])
    except UserError as error:
        raise UserError(_with_own_flags(str(error))) from None
    foreground.exit_as(status)


def _program_of(options: dict[str, Any]) -> ProgramCommand:
    arch = units.DEFAULT_DRY_RUN_ARCH if options["dry_run"] else None
    if options["arch"] is not None:
        arch = read_arch(options["arch"], "--arch")
    wraps = [Wrap.parse(each, "--wrap") for each in options["wrap"]]
    program = programs.in_folder(options["program"], Path.cwd(), dict(os.environ))
    return dataclasses.replace(program, arch=arch, dry_run=options["dry_run"], wraps=wraps, cache=options["cache"])


def _request_of(options: dict[str, Any]) -> finish.Request:
    folder = Path.cwd()
    root = sources.root_of(folder)

    def from_root(reference: Reference | None) -> Reference | None:
        if reference is None or reference.kind is not ReferenceKind.FILE:
            return reference
        return reference._replace(text=os.path.relpath(os.path.expanduser(reference.text), root))

    baselines = Baselines(folder / (options["db"] or root / database.DEFAULT), root)
    baseline = from_root(common.unless_empty(options["baseline"]))
    save = from_root(common.optional_reference(options["save"]))
    policy: Policy = options["policy"]
    return finish.Request(baselines, policy, baseline, save, options["reports"], folder)


def _run(program: ProgramCommand, request: finish.Request, confirm: str, verbosity: int) -> int:
    """Run the program, end its run, tell the user, and return the exit status."""
    confirm_seconds = units.parse_duration(confirm, "--confirm")
    explain_seconds = units.DEFAULT_EXPLAIN_SECONDS if confirm_seconds else 0
    finish.check(request)
    info = program.describe()
    ending = Ending(request, info, is_verbose=verbosity > 0)

    start = functools.partial(foreground.run, meanwhile=functools.partial(_import_ahead, request))
    run, status, _ = program.record(info, start)
    repeating = Repeating(lambda: program, confirm_seconds, explain_seconds, _show_progress)
    if not run.info.succeeded:
        repeating = repeating._replace(confirm_seconds=0, explain_seconds=0)
    ending.conclude(lambda: run, repeating, program.environment)

    origin = ending.origin
    if origin.program:  # the user's own terminal may see the paths that a report may not
        origin = origin._replace(program=private.without_secrets(program.args))
    lines = [] if ending.judged is None else list(_about(ending.judged, request, origin, verbosity))
    with contextlib.suppress(OSError):  # whoever read the program's errors may have gone
        told = [line._replace(text=_with_own_flags(line.text)) for line in (Line(), *lines, *ending.messages)]
        common.echo(told, to_stderr=True)
    # In a dry run, an error that only follows from kernels not having run is no failure.
    return int(ending.failed) if run.info.succeeded else status


def _import_ahead(request: finish.Request) -> None:
    """Import what the end of the run will need, while this process would only wait."""
    modules = ["pytest_compiletime.report.advice.ranking", "pytest_compiletime.report.advice.text"]
    if request.baseline is not None or request.save is not None:
        modules += ["pytest_compiletime.runner.suspects", "pytest_compiletime.baselines.save"]
    if not request.baselines.db.exists():
        # sqlite-utils would import these two if it could, which takes a quarter of a second. We need neither.
        for unwanted in ("numpy", "pandas"):
            sys.modules.setdefault(unwanted, None)  # type: ignore[arg-type]
        modules.append("pytest_compiletime.store.migrations")
    for module in modules:
        importlib.import_module(module)


def _about(judged: Judged, request: finish.Request, origin: Origin, verbosity: int) -> Iterator[Line]:
    """Yield where the wait went, and then the verdict, or with no baseline the advice."""
    run, comparison = judged
    yield from wrapped(tables.share_sentence(Totals(run)), bold=True)
    if request.baseline is None:
        yield from summary.caveats(run, summary.rows_for(verbosity))
    yield from waits.lines(run, verbosity)
    if request.baseline is not None:
        yield Line()
        yield from terminal.verdict(comparison, verbosity, origin, wording.caveats(run))
    elif run.compilations:
        yield from summary.savings(outputs.advice_for(run), origin)
        if request.save is None:
            yield Line("Nothing was gated. To save a baseline, put --save=NAME.json before the program.")


def _show_progress(text: str) -> None:
    common.show_progress(f"compile time: {text}")


def _with_own_flags(text: str) -> str:
    return text.replace(_PYTESTS_PREFIX, "--")


# Lets `explain`, `advise`, `ab` and `bisect` run a program in place of a suite.


def working_tree(args: Sequence[str], db: Path, like: Run | None) -> sides.Side:
    """Return what a command is to run: what its arguments after `--` name, or else what a stored run has run."""
    is_like_program = like is not None and bool(like.info.environment.program)
    names_program = len(args) > 1 and args[0] == command.name and not os.path.isdir(args[0])
    if not names_program and not is_like_program:
        return sides.head(args) if like is None else sides.side_like(like, db, args)

    if like is not None and not args:
        root = sides.root_of_database(db) or sources.root_of(Path.cwd())
        program = programs.of_run(like.info, root, os.environ)
    else:
        words = args[1:] if args[0] == command.name else args
        program = _program_of(command.make_context("compiletime run", list(words)).params)
    if like is not None and program.arch is None:
        environment = like.info.environment
        program = dataclasses.replace(program, arch=environment.arch, dry_run=environment.dry_run)
    return sides.head_of(program)


def stored_run(args: Sequence[str], db: Path, run: str | None) -> Run | None:
    """Return the run that `--run` names. A project that has no tests can only mean its last run, of a program."""
    if run is not None:
        return stored.load_run(db, run).run
    if args or not db.exists() or any(map(imports.is_test_file, imports.source_files(Path.cwd()))):
        return None
    last = stored.load_run(db, None).run
    return last if last.info.environment.program else None
