"""Chooses the commands by which CI installs a project and its tests' dependencies."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from pytest_compiletime.api import Adapter
from pytest_compiletime.model.plans import Note, Topic
from pytest_compiletime.workflows.init import declared, imports, reading, repository
from pytest_compiletime.workflows.init.declared import Declared

# What projects call the dependencies of their tests, the most exact name first.
_FOR_TESTS = ("test", "tests", "testing", "dev", "develop", "development", "ci")
_MAIN_FILES = ("requirements.txt", "requirements/base.txt", "requirements/default.txt", "requirements/main.txt")
_TEST_FILES = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "requirements.{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
)
_OTHER_INSTALLERS = ("environment.yml", "environment.yaml", "pixi.toml", "pixi.lock", "Pipfile", "pdm.lock")
PLUGIN = "pytest-compiletime"


class Installation(NamedTuple):
    """How CI installs the project."""

    commands: list[list[str]]
    requirements: list[str]  # all that those commands ask for
    pip: list[str]  # the start of a command that installs something more
    run: list[str]  # what comes before `pytest`


def lists_the_plugin(requirements: Sequence[str]) -> list[str]:
    """Return the requirements that install this plugin, whether by name, path or URL."""
    return [each for each in requirements if PLUGIN in each.lower().replace("_", "-")]


def choose(
    folder: Path, top: Path, project: Declared, compilers: Sequence[Adapter], python: str, notes: list[Note]
) -> Installation:
    """Return the commands for the project's own installer: uv or Poetry if it uses one, and otherwise pip."""
    pyproject = reading.document(folder / "pyproject.toml")
    # The members of a uv workspace share the lock file at its top.
    has_uv_lock = any((each / "uv.lock").is_file() for each in repository.folders_up_to(folder, top))
    tools = reading.table(folder / "pyproject.toml", pyproject, "tool")
    if pyproject and (has_uv_lock or ("uv" in tools and "project" in pyproject)):
        return _with_uv(project, compilers, python, has_uv_lock)
    if (folder / "poetry.lock").is_file() or "poetry" in tools:
        return _with_poetry(project, compilers)

    installation = _with_pip(folder, project, compilers)
    others = [name for name in _OTHER_INSTALLERS if (folder / name).is_file()]
    if others:
        notes.append(Note(Topic.OTHER_INSTALLER, others[0]))
    elif not installation.commands:
        notes.append(Note(Topic.NO_DEPENDENCIES))
    return installation


def _with_uv(project: Declared, compilers: Sequence[Adapter], python: str, locked: bool) -> Installation:
    # uv installs the group `dev` unasked.
    extras, groups, requirements = _optional_parts(project, compilers, project.groups.get("dev", []))
    sync = ["uv", "sync", "--python", python, *_repeated("--extra", extras), *_repeated("--group", groups)]
    if locked:
        sync.append("--locked")
    # Without --no-sync, uv would undo what is installed after this.
    run = ["uv", "run", "--no-sync", "--python", python]
    return Installation([["pip", "install", "uv"], sync], requirements, [*run, "uv", "pip", "install"], run)


def _with_poetry(project: Declared, compilers: Sequence[Adapter]) -> Installation:
    extras, groups, requirements = _optional_parts(project, compilers, [])
    install = ["poetry", "install", *_repeated("--extras", extras), *_repeated("--with", groups)]
    run = ["poetry", "run"]
    return Installation([["pip", "install", "poetry"], install], requirements, [*run, "pip", "install"], run)


def _with_pip(folder: Path, project: Declared, compilers: Sequence[Adapter]) -> Installation:
    test_files = [pattern.format(name) for name, pattern in itertools.product(_FOR_TESTS, _TEST_FILES)]
    files = _first_file(folder, _MAIN_FILES) + _first_file(folder, test_files)
    from_files = [line for name in files for line in declared.requirements_in(folder / name)]
    extras, groups, requirements = _optional_parts(project, compilers, from_files)

    arguments = _repeated("-r", files)
    if project.is_package:
        # Editable, so that the tests compile the checkout's files and a failure can point at their lines.
        arguments += ["-e", f".[{','.join(extras)}]" if extras else "."]
    else:
        arguments += project.required
        for name in extras:
            arguments += project.extras[name]
    arguments += _repeated("--group", groups)
    commands = []
    if groups:
        commands.append(["pip", "install", "pip>=25.1"])  # the first that has --group
    if arguments:
        commands.append(["pip", "install", *arguments])
    return Installation(commands, requirements, ["pip", "install"], [])


def _optional_parts(
    project: Declared, compilers: Sequence[Adapter], given: list[str]
) -> tuple[list[str], list[str], list[str]]:
    """Return the extras and the groups that the tests need, and all requirements that are installed with them."""
    extras = _for_tests(project.extras)
    groups = _for_tests(project.groups)
    requirements = project.required + given
    for name in extras:
        requirements += project.extras[name]
    for name in groups:
        requirements += project.groups[name]

    # A compiler is often optional. Only one extra is taken for each, since two may ask for conflicting builds.
    for compiler in compilers:
        if compiler.needs_cuda_extra:
            continue  # this plugin's own extra installs it, in a build that needs no CUDA toolkit
        for name, listed in project.extras.items():
            is_installed = imports.is_among(compiler, declared.names_in(requirements))
            if not is_installed and imports.is_among(compiler, declared.names_in(listed)):
                extras.append(name)
                requirements += listed
    return extras, groups, requirements


def _for_tests(parts: dict[str, list[str]]) -> list[str]:
    """Return the one extra or group that is meant for the tests, or none."""
    for wanted in _FOR_TESTS:
        for name in parts:
            if canonicalize_name(name) == wanted:
                return [name]
    with_pytest = [name for name, listed in parts.items() if "pytest" in declared.names_in(listed)]
    return with_pytest[:1]


def _first_file(folder: Path, names: Sequence[str]) -> list[str]:
    return [name for name in names if (folder / name).is_file()][:1]


def _repeated(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]
