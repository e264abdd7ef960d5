"""Records a Python program: a script, a module or a line of code.

The program is a real `python` process, which joins the recording as the child of a test does. Its run has one test,
named for the program, which has all compilations but those of imports.
"""

from __future__ import annotations

import dataclasses
import json
import os
import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.compilers import follow, program, settings
from pytest_compiletime.compilers.wrapped import Wrap
from pytest_compiletime.model import overlap
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Code, Environment, Outcome, Run, RunInfo, RunStatus, Selection, TestResult
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record import identity, meters, private, wire
from pytest_compiletime.record.assemble import assemble_run, with_totals
from pytest_compiletime.record.paths import Paths
from pytest_compiletime.record.recorder import LINES_VARIABLE, recorder
from pytest_compiletime.runner import git, scratch, sources
from pytest_compiletime.runner.recording import Recording
from pytest_compiletime.runner.rerun import Command, Rerun

MODULE, CODE = "-m", "-c"
_PROJECT = "<project>"  # in a stored argument, the project's folder
_DIGEST_LENGTH = 8

Start = Callable[[list[str], Path, Mapping[str, str]], int]  # runs a command in a folder, and returns its status


class Recorded(NamedTuple):
    """A program's run, and how its process ended."""

    run: Run
    status: int  # negative for a signal
    imported_files: list[str]  # only in a repeated run


@dataclasses.dataclass(frozen=True)
class ProgramCommand(Command):
    """A Python program. Its `args` are all that would follow `python`."""

    project: str = "."  # the folder that its files are spelt from, as seen from `folder`
    arch: str | None = None
    dry_run: bool = False
    wraps: Sequence[Wrap] = ()
    cache: str = "cold"

    @property
    def root(self) -> Path:
        """The project's folder."""
        return Path(os.path.normpath(self.folder / self.project))

    @property
    def script(self) -> Path | None:
        """The file or folder to run, if the program is neither a module nor a line of code."""
        if self.args[0] in (MODULE, CODE):
            return None
        return Path(os.path.normpath(self.folder / self.args[0]))

    def describe(self) -> RunInfo:
        """Return all that is known of a run before it starts. Refuse a script that does not exist."""
        if self.script is not None and not os.path.exists(self.script):
            raise UserError(f"there is no script {self.args[0]}; check the path, or give a module with -m")
        checkout = git.checkout(self.root)
        is_untracked = self.script is not None and checkout.is_untracked(self.script)
        environment = self._in_setup(settings.environment())
        return RunInfo(
            uuid=str(uuid.uuid4()),
            started=datetime.fromtimestamp(meters.now(), UTC).isoformat(timespec="seconds"),
            environment=environment,
            commit=checkout.commit,
            branch=checkout.branch,
            dirty=is_untracked or checkout.dirty,
            selection=Selection([environment.program]),
            code=self._as_stored(),
        )

    def run(
        self,
        tests: Sequence[str] | None = None,
        timeout: float | None = None,
        keep_coverage: bool = False,
        count_calls: bool = False,
        by_line: bool = False,
        any_order: bool = False,
    ) -> Rerun:
        """Run the whole program, whatever `tests` are asked for, with no input and with its output hidden."""
        variables = {LINES_VARIABLE: str(self.root)} if by_line else {}
        cold = dataclasses.replace(self, cache="cold", environment={**self.environment, **variables})
        with scratch.folder() as temporary:

            def start(command: list[str], folder: Path, environment: Mapping[str, str]) -> int:
                return temporary.run(command, folder, environment, timeout)

            recorded = cold.record(cold.describe(), start, is_repeat=True, count_calls=count_calls)
            return Rerun(recorded.run, recorded.imported_files, temporary.output())

    def record(self, info: RunInfo, start: Start, is_repeat: bool = False, count_calls: bool = False) -> Recorded:
        """Have `start` run the program, and return what it has compiled. `info` is from `describe`."""
        recording = Recording(self.cache == "cold", self.arch, self.wraps, self.dry_run)
        plan = {"folder": str(recording.folder), "root": str(self.root), "caches": recording.caches}
        options = {"dry_run": self.dry_run, "repeated": is_repeat, "calls": count_calls}
        try:
            variables = recording.start_for_child() | {follow.PROGRAM: json.dumps({**plan, **options})}
            # A kernel may be specialised on a secret, and the child hides the values of variables with such names.
            secrets = enumerate(private.secrets_in(self.args))
            variables.update((f"COMPILETIME_{number}_SECRET", secret) for number, secret in secrets)
            began = meters.now()
            status = start([self.python, *self.args], self.folder, {**self.environment, **variables})
            info = info._replace(seconds=round(meters.now() - began, 3))
            spans = recording.take().spans
            recording.report_losses()
            joined, parcel, imported = (
                _text_of(recording.folder / name)
                for name in (program.JOINED_FILE, program.PARCEL_FILE, program.IMPORTED_FILE)
            )
            problems = list(recorder.problems)
        finally:
            recorder.problems.clear()  # this process may go on to record the program again
            recording.stop()

        if joined:
            raise UserError(joined)
        if joined is None and status == 0:
            problems.append(f"the program was not recorded, since {follow.WHY_NOT_JOINED}")
        run = self._assemble(info._replace(problems=problems), spans, status, parcel)
        return Recorded(sources.described(run, self.root), status, json.loads(imported or "[]"))

    def bring_script_from(self, original: ProgramCommand) -> None:
        """Copy the working tree's script into a worktree that lacks it, as one that was written to show a slowdown."""
        if self.script and original.script and original.script.is_file() and not self.script.exists():
            self.script.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original.script, self.script)

    def _assemble(self, info: RunInfo, spans: Sequence[Span], status: int, parcel_text: str | None) -> Run:
        name = info.environment.program
        result = TestResult(name, Outcome.PASSED, "main", 0.0)
        modules = {span.origin for span in spans if span.origin}
        if parcel_text is not None:
            _, [(_, result)], facts = wire.parcel_from_text(parcel_text)
            assert facts is not None
            if facts.bad_marker is not None:
                raise UserError(facts.bad_marker)
            modules.update(facts.modules)
            problems = [*info.problems, *facts.problems]
            info = info._replace(environment=self._in_setup(facts.environment), problems=problems)

        if status < 0:
            result = result._replace(outcome=Outcome.CRASHED)
            info = info._replace(status=RunStatus.INTERRUPTED)
        elif status > 0 and not result.cut_short_by_dry_run:
            result = result._replace(outcome=Outcome.FAILED)
            info = info._replace(tests_failed=1)

        paths = Paths(self.root)
        labelled = [paths.in_span(span)._replace(test=None if span.origin else name) for span in spans]
        labelled = overlap.without_waiting(labelled)
        result = with_totals(result._replace(test=name, seconds=info.seconds), [each for each in labelled if each.test])
        return assemble_run(info, [result], labelled, sorted(modules))._replace(deselected=())

    def _in_setup(self, environment: Environment) -> Environment:
        """Return an environment with all that sets this program's figures apart from any other's."""
        words = self._public_words(with_names=True)  # only their digest is kept
        if self.script is not None:
            name, arguments = os.path.relpath(_in_real_folder(self.script), self.root).replace(os.sep, "/"), words[1:]
        elif self.args[0] == MODULE:
            name, arguments = f"{MODULE} {self.args[1]}", words[2:]
        else:
            name, arguments = f"{CODE} {_digest(words[1:2])}", words[2:]
        return environment._replace(
            program=identity.printable(name),
            arguments=_digest(arguments) if arguments else "",
            cache=self.cache,
            arch=self.arch,
            dry_run=self.dry_run,
        )

    def _as_stored(self) -> Code:
        """Return what the database keeps so that the program can be run again."""
        words = self._public_words(with_names=False)
        named = 2 if self.args[0] == MODULE else 1  # a variable may have a script's or a module's name by chance
        words[named:] = map(private.hidden, words[named:])
        folder = private.PATH if os.path.isabs(self.project) else os.path.relpath(self.folder, self.root)
        return Code(command=tuple(map(identity.printable, words)), folder=identity.printable(folder))

    def _public_words(self, with_names: bool) -> list[str]:
        """Return the command with placeholders for its secrets, the project's folder and any other absolute path."""
        words = private.without_secrets(self.args)
        return [private.without_paths(word, str(self.root), _PROJECT, with_names=with_names) for word in words]


def in_folder(args: Sequence[str], folder: Path, environment: Mapping[str, str]) -> ProgramCommand:
    """Return the command for `python ARGS` in a folder. A script from outside its project is spelt from its own."""
    root = sources.root_of(folder)
    command = ProgramCommand(args, folder, environment, project=os.path.relpath(root, folder))
    if command.script is None:
        return command
    script = _in_real_folder(command.script)
    if script.is_relative_to(root):
        return command
    return dataclasses.replace(command, project=str(sources.root_of(script.parent)))


def of_run(info: RunInfo, root: Path, environment: Mapping[str, str]) -> ProgramCommand:
    """Return the command of a stored run, in the project at `root`. Refuse one that was not stored whole."""
    if private.has_placeholder(info.code.folder, *info.code.command):
        raise UserError(
            f"the command of run {info.number} has a private value or a path outside the project, which is not stored; "
            "give it again, as in `-- run SCRIPT ARGS`"
        )
    args = [word.replace(_PROJECT, str(root)) for word in info.code.command]
    folder = root / info.code.folder
    return ProgramCommand(args, folder, environment, project=os.path.relpath(root, folder))


def _in_real_folder(path: Path) -> Path:
    """Return a path without the links among its folders, since the current folder is spelt without them too."""
    return path.parent.resolve() / path.name


def _digest(words: Sequence[str]) -> str:
    return identity.digest(*words)[:_DIGEST_LENGTH]


def _text_of(path: Path) -> str | None:
    return path.read_text(encoding="utf-8") if path.exists() else None
