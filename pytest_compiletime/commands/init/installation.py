"""Works out how CI installs the project: what it declares, with which installer, and on which Python."""

from __future__ import annotations

import ast
import itertools
import re
import sys
import sysconfig
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from pytest_compiletime.api import Adapter
from pytest_compiletime.commands.init import repository
from pytest_compiletime.commands.init.plans import Note, Topic
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.runner import config_files, imports

_INCLUDED_FILE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")
_LOCKED_NAME = re.compile(r'name = "(.+)"')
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
_SUPPORTED = ("3.11", "3.12", "3.13", "3.14")


# Reads the dependencies that a project declares: in pyproject.toml, setup.cfg, setup.py and requirements files.


class Declared(NamedTuple):
    """A project's metadata. Each requirement is kept as it was written, since it may be a path or a URL."""

    is_package: bool  # pip can install it; an application has only dependencies
    requires_python: str
    required: list[str]
    extras: dict[str, list[str]]
    groups: dict[str, list[str]]


def read_declared(folder: Path) -> Declared:
    """Return the metadata of the project in a folder."""
    path = folder / "pyproject.toml"
    pyproject = config_files.document(path)
    project = config_files.table(path, pyproject, "project")
    poetry = config_files.table(path, pyproject, "tool", "poetry")
    setup_cfg = config_files.document(folder / "setup.cfg")
    setup = setup_cfg.get("options", {}) | _setup_arguments(folder / "setup.py")

    required = _texts(project.get("dependencies")) + _texts(setup.get("install_requires"))
    required += _texts(poetry.get("dependencies"))
    extras = dict(setup_cfg.get("options.extras_require", {}))
    if isinstance(setup.get("extras_require"), dict):
        extras |= setup["extras_require"]
    extras |= config_files.table(path, pyproject, "tool", "poetry", "extras")
    extras |= config_files.table(path, pyproject, "project", "optional-dependencies")
    dynamic = ("tool", "setuptools", "dynamic", "optional-dependencies")
    for name in config_files.table(path, pyproject, *dynamic):
        files = _texts(config_files.table(path, pyproject, *dynamic, name).get("file"))
        extras[name] = [line for file in files for line in requirements_in(folder / file)]

    standard_groups = config_files.table(path, pyproject, "dependency-groups")
    groups = {name: list(_group(standard_groups, name, ())) for name in standard_groups}
    for name in config_files.table(path, pyproject, "tool", "poetry", "group"):
        groups[name] = list(config_files.table(path, pyproject, "tool", "poetry", "group", name, "dependencies"))

    has_setup = (folder / "setup.py").is_file() or "name" in setup_cfg.get("metadata", {})
    return Declared(
        is_package=has_setup or _can_be_built(folder, pyproject),
        requires_python=str(project.get("requires-python") or setup.get("python_requires") or ""),
        required=required,
        extras={str(name): _texts(value) for name, value in extras.items()},
        groups=groups,
    )


def requirements_in(path: Path, including: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yield the lines of a requirements file and of those that it includes, without comments."""
    path = path.resolve()
    if path in including:
        return
    for line in config_files.lines(path):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        included = _INCLUDED_FILE.fullmatch(line)
        if included is not None:
            yield from requirements_in(path.parent / included[1], (*including, path))
        elif line:
            yield line


def names_in(requirements: Iterable[str]) -> set[str]:
    """Return the names of the packages that some requirements ask for."""
    names: set[str] = set()
    for requirement in requirements:
        name = re.match(r"[A-Za-z0-9][\w.-]*", requirement)
        if name is not None:
            names.add(canonicalize_name(name[0]))
    return names


def _can_be_built(folder: Path, pyproject: config_files.Table) -> bool:
    """Say whether pyproject.toml describes a package: it names a build backend, or the code is in a usual place."""
    name = pyproject.get("project", {}).get("name")
    if not isinstance(name, str):
        return False
    if "build-system" in pyproject or "setuptools" in pyproject.get("tool", {}):
        return True
    module = canonicalize_name(name).replace("-", "_")
    return any((folder / place).exists() for place in ("src", module, f"{module}.py"))


def _texts(value: Any) -> list[str]:
    """Return the entries of a list, the keys of a table, or the lines of a text."""
    if isinstance(value, str):
        value = value.splitlines()
    if not isinstance(value, list | tuple | dict):
        return []
    return [entry.strip() for entry in value if isinstance(entry, str)]


def _group(groups: config_files.Table, name: str, including: tuple[str, ...]) -> Iterator[str]:
    """Yield the requirements of a dependency group and of those that it includes."""
    entries = groups.get(name, [])
    if not isinstance(entries, list):
        raise UserError(f'pyproject.toml: the dependency group {name} must be a list; write it like ["pytest"]')
    yield from _texts(entries)
    for entry in entries:
        if isinstance(entry, dict) and name not in including:
            yield from _group(groups, str(entry.get("include-group")), (*including, name))


def _setup_arguments(path: Path) -> config_files.Table:
    """Return the arguments of `setup` that are written out in setup.py, which is not run."""
    if not path.is_file():
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path} is not valid Python: {error}; correct it, and run this again") from None
    variables: config_files.Table = {}
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            variables[statement.targets[0].id] = _literal(statement.value, variables)
    arguments: config_files.Table = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
            arguments |= {keyword.arg: _literal(keyword.value, variables) for keyword in node.keywords if keyword.arg}
    return arguments


def _literal(node: ast.expr, variables: dict[str, Any]) -> Any:
    """Return the value of an expression, with None for each part that only running it would give."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return variables.get(node.id)
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item, variables) for item in node.elts]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {key.value: _literal(value, variables) for key, value in pairs if isinstance(key, ast.Constant)}
    return None


# Chooses the commands by which CI installs a project and its tests' dependencies.


class Installation(NamedTuple):
    """How CI installs the project."""

    commands: list[list[str]]
    requirements: list[str]  # all that those commands ask for
    pip: list[str]  # the start of a command that installs something more
    run: list[str]  # what comes before `pytest`
    locked: Collection[str] = ()  # the packages whose versions the project's lock file fixes


def lists_the_plugin(requirements: Sequence[str]) -> list[str]:
    """Return the requirements that install this plugin, whether by name, path or URL."""
    return [each for each in requirements if PLUGIN in each.lower().replace("_", "-")]


def choose_installation(
    folder: Path, top: Path, project: Declared, compilers: Sequence[Adapter], python: str, notes: list[Note]
) -> Installation:
    """Return the commands for the project's own installer: uv or Poetry if it uses one, and otherwise pip."""
    pyproject = config_files.document(folder / "pyproject.toml")
    # The members of a uv workspace share the lock file at its top.
    uv_locks = [each / "uv.lock" for each in repository.folders_up_to(folder, top)]
    has_uv_lock = any(path.is_file() for path in uv_locks)
    tools = config_files.table(folder / "pyproject.toml", pyproject, "tool")
    if pyproject and (has_uv_lock or ("uv" in tools and "project" in pyproject)):
        return _with_uv(project, compilers, python, has_uv_lock)._replace(locked=_locked_in(uv_locks))
    if (folder / "poetry.lock").is_file() or "poetry" in tools:
        return _with_poetry(project, compilers)._replace(locked=_locked_in([folder / "poetry.lock"]))

    installation = _with_pip(folder, project, compilers)
    others = [name for name in _OTHER_INSTALLERS if (folder / name).is_file()]
    if others:
        notes.append(Note(Topic.OTHER_INSTALLER, others[0]))
    elif not installation.commands:
        notes.append(Note(Topic.NO_DEPENDENCIES))
    return installation


def _locked_in(paths: Sequence[Path]) -> set[str]:
    """Return the packages in the lock files of uv or Poetry, which list them alike."""
    names = [_LOCKED_NAME.fullmatch(line) for path in paths for line in config_files.lines(path)]
    return names_in(name[1] for name in names if name is not None)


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
    from_files = [line for name in files for line in requirements_in(folder / name)]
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
        if compiler.cuda_extra is not None:
            continue  # this plugin's own extra installs it, in a build that needs no CUDA toolkit
        for name, listed in project.extras.items():
            is_installed = imports.is_among(compiler, names_in(requirements))
            if not is_installed and imports.is_among(compiler, names_in(listed)):
                extras.append(name)
                requirements += listed
    return extras, groups, requirements


def _for_tests(parts: dict[str, list[str]]) -> list[str]:
    """Return the one extra or group that is meant for the tests, or none."""
    for wanted in _FOR_TESTS:
        for name in parts:
            if canonicalize_name(name) == wanted:
                return [name]
    with_pytest = [name for name, listed in parts.items() if "pytest" in names_in(listed)]
    return with_pytest[:1]


def _first_file(folder: Path, names: Sequence[str]) -> list[str]:
    return [name for name in names if (folder / name).is_file()][:1]


def _repeated(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


# Chooses the Python that CI runs.


def running_python() -> str:
    """Return the minor version of this interpreter, with a t at the end for a free-threaded build."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"{version}t" if sysconfig.get_config_var("Py_GIL_DISABLED") else version


def choose_python(folder: Path, requires_python: str, notes: list[Note]) -> str:
    """Return this interpreter's version if the project allows it, since it is the one that will save the baseline."""
    try:
        allowed = SpecifierSet(requires_python)
    except InvalidSpecifier:
        raise UserError(f'cannot read the required Python, {requires_python!r}; write it like ">=3.11"') from None
    pinned = re.search(r"^[a-z@-]*(3\.\d+)", "\n".join(config_files.lines(folder / ".python-version")), re.MULTILINE)

    if _allows(allowed, running_python()):
        if pinned is not None and pinned[1] != running_python().removesuffix("t"):
            notes.append(Note(Topic.PYTHON_PIN_DIFFERS, pinned[1]))
        return running_python()
    candidates = [version for version in _SUPPORTED if _allows(allowed, version)]
    if not candidates:
        raise UserError(
            f"the project requires Python {requires_python}, and pytest-compiletime supports {_SUPPORTED[0]} to "
            f"{_SUPPORTED[-1]}; allow one of those"
        )
    chosen = pinned[1] if pinned is not None and pinned[1] in candidates else candidates[0]
    notes.append(Note(Topic.OTHER_PYTHON, chosen))
    return chosen


def _allows(allowed: SpecifierSet, minor: str) -> bool:
    """Say whether any release of a minor version is allowed."""
    return any(f"{minor.removesuffix('t')}.{patch}" in allowed for patch in range(100))
