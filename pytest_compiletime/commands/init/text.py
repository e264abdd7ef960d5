"""What `compiletime init` prints."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_compiletime.commands.init.plans import Action, Change, Host, Plan, Topic
from pytest_compiletime.model.words import plural
from pytest_compiletime.report.text import Line, visible, wrapped

_HOST_NAMES = {Host.GITHUB: "GitHub Actions", Host.GITLAB: "GitLab CI", None: "not known"}
_AS_FLAGS = "The commands carry the settings as flags."
# In each sentence, {} stands for the note's subject.
_NOTES = {
    Topic.HOST_ASSUMED: "No git remote or CI file names a host, so GitHub is assumed. --host=gitlab chooses the other.",
    Topic.HOST_UNKNOWN: "No CI file is written, as {} is not known to be GitHub or GitLab. If it is one, run this "
    "again with --host. Otherwise, give your CI the commands above.",
    Topic.NO_REPOSITORY: "This folder is in no git repository, so it is taken to be the top of one.",
    Topic.FILE_DIFFERS: "{} exists and is kept, though it is not what init would write. To get a new one, move it away "
    "and run this again.",
    Topic.JOB_EXISTS: "{} has a compile-time job already, and is kept.",
    Topic.SETTINGS_STRICT: "{} gets no settings: it makes an unknown key an error, so pytest would fail wherever this "
    f"plugin is not installed. {_AS_FLAGS}",
    Topic.SETTINGS_ELSEWHERE: f"{{}} gets no settings, as it is not this folder's own file. {_AS_FLAGS}",
    Topic.SETTINGS_LAYOUT: f"{{}} gets no settings, as they cannot be added without changing its lines. {_AS_FLAGS}",
    Topic.SETTINGS_NEED_PLUGIN: "A plain pytest runs as before. Where this plugin is not installed, it warns of the "
    "new keys in {}.",
    Topic.OTHER_PYTHON: "The project does not allow the Python that runs this command. Save the baseline under Python "
    "{}, which CI uses.",
    Topic.PYTHON_PIN_DIFFERS: ".python-version asks for Python {}. CI uses the one that runs this command, since it "
    "must match the one that saves the baseline.",
    Topic.NO_FREE_THREADED_IMAGE: "The job's image has no free-threaded Python. Change it to one that has.",
    Topic.NO_DEPENDENCIES: "No list of dependencies was found. Add to the CI job whatever your tests import.",
    Topic.OTHER_INSTALLER: "{} is not read. Check that the CI job installs all that your tests import.",
    Topic.WHEEL_MISSING: "CI cannot reach the place that pytest-compiletime was installed from, so it installs a wheel "
    "from {}. Put one there, for Linux x86-64 and this Python.",
    Topic.WHEEL_FOR_OTHER_PLATFORM: "No wheel in {} is for Linux x86-64 and CI's Python. Add one that is.",
    Topic.LISTED_BY_LOCAL_PATH: "Your dependencies list pytest-compiletime by a path that CI will not have. Use a path "
    "inside the repository, or a URL.",
    Topic.NO_HTML_REPORT: "CI writes no HTML report, as your dependencies list pytest-compiletime without the extra "
    "`report`.",
    Topic.DRY_RUN: "The project uses {}, so the gate is a dry run: GPU kernels compile and do not run, and CI needs no "
    "GPU.",
    Topic.BOTH_PATHS: "The project uses {} and compiles for the CPU too, so each path has a gate. That of the GPU is a "
    "dry run, and CI needs no GPU. If this machine has one, set CUDA_VISIBLE_DEVICES to nothing for the other.",
    Topic.DRY_RUN_NEEDS_LINUX: "A dry run needs Linux, so save the baseline there.",
    Topic.EXTRA_MISSING: "Before you save the baseline, install pytest-compiletime here with the extra `{}`. It "
    "brings NVIDIA's compilers.",
    Topic.PINNED: "The job pins the compilers to the versions that the baseline is saved with. To upgrade one, change "
    "its pin and save the baseline again.",
}


def plan(planned: Plan, here: Path) -> Iterator[Line]:
    """Yield what was found, what will be written, and the notes. Paths start at the folder `here`."""
    yield Line(visible(f"Project:      {planned.folder}"))
    yield Line(f"CI:           {_HOST_NAMES[planned.host]}")
    yield Line(visible(f"Main branch:  {planned.job.branch}"))
    yield Line(f"Python:       {planned.job.python}")
    for change in planned.changes:
        yield Line()
        yield from _change(change, here)
    if planned.host is None:
        yield Line()
        yield Line("Commands for your CI", bold=True)
        yield from map(_command, planned.job.install)
        yield from (_command(step.words) for step in planned.job.steps)
    if planned.notes:
        yield Line()
        yield Line("Notes", bold=True)
    for note in planned.notes:
        yield from wrapped(f"- {_NOTES[note.topic].format(note.subject)}", indent=2)
    yield Line()


def not_written() -> Line:
    """Return the last line of a run that only shows its plan."""
    return Line("Nothing was written. Run this without --dry-run to write it.")


def next_steps(planned: Plan, here: Path) -> Iterator[Line]:
    """Yield what was done, and the commands to run next."""
    if planned.changes:
        yield Line(f"Wrote {plural(len(planned.changes), 'file')}. Next:", bold=True)
    else:
        yield Line("There is nothing to write. Next:", bold=True)
    go_there = []
    if planned.folder != here:
        go_there = ["cd", os.path.relpath(planned.folder, here)]
    commands = planned.commands
    steps = [
        ("Go to the project's folder:", go_there),
        ("Build the wheel that CI installs:", commands.build_wheel),
        ("Save the baseline:", commands.save),
        ("Add the files to git, and commit them:", commands.add_to_git),
        ("After a change, run the gate. It exits with 1 on a regression:", commands.gate),
    ]
    for text, words in steps:
        if words:
            yield Line(f"  {text}")
            yield _command(words)
            if commands.also_with and words in (commands.save, commands.gate):
                yield _command([*words, commands.also_with])


def _change(change: Change, here: Path) -> Iterator[Line]:
    path = os.path.relpath(change.path, here)
    headings = {
        Action.CREATE: f"Create {path}",
        Action.ADD: f"Add to {path}",
        Action.COPY: f"Copy {change.source} to {path}, for CI to install",
    }
    yield Line(visible(headings[change.action]), bold=True)
    for row in change.new_text.splitlines():
        yield Line(visible(f"  + {row}".rstrip()), "green")


def _command(words: Sequence[str]) -> Line:
    return Line(visible(f"    {shlex.join(words)}"))
