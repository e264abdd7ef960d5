"""The first step of the GitHub Action: install the plugin if it is missing, run pytest, and exit as pytest does.

The runner's own Python runs this before the plugin is installed, so it imports only the standard library.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parent.parent
USAGE_ERROR = 4  # as pytest's
DESCRIBE_ENVIRONMENT = """
import importlib.util, json, sys
found = [name for name in ("pytest_compiletime", "jinja2", "pip") if importlib.util.find_spec(name)]
print(json.dumps([sys.executable, found]))
"""


class ActionError(Exception):
    """A mistake in the workflow. The message names the cause and the fix."""


class Environment(NamedTuple):
    """The Python environment that pytest runs in."""

    python: str
    packages: list[str]  # those that it has, of the few that matter here


def main() -> int:
    """Run the gate, and return pytest's exit status."""
    if read_input("comment") not in ("true", "false"):
        raise ActionError(f"The input `comment` is {read_input('comment')!r}. Set it to true or false.")
    # The later steps need these even if the gate fails, to replace the verdict of an earlier commit.
    reports = Path(tempfile.mkdtemp(prefix="compile-time-", dir=os.environ["RUNNER_TEMP"]))
    title, artifact = name_gate()
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        outputs.write(f"reports={reports}\ntitle={title}\nartifact={artifact}\n")

    pytest, arguments, baseline = read_words("pytest"), read_words("args"), read_input("baseline")
    if not baseline:
        raise ActionError("The input `baseline` is empty. Name a baseline, or leave the input out.")
    folder = read_input("working-directory") or "."
    if not os.path.isdir(folder):
        raise ActionError(f"There is no folder {folder!r}. Check out the repository, or correct `working-directory`.")
    os.chdir(folder)

    environment = describe_environment(pytest)
    flags = [f"--compile-timing-baseline={baseline}", f"--compile-timing-report={reports / 'report.md'}"]
    if "pytest_compiletime" not in environment.packages:
        install_plugin(environment)
        environment = describe_environment(pytest)
    if "jinja2" in environment.packages:
        flags.append(f"--compile-timing-report={reports / 'report.html'}")
    else:
        print("::notice::There is no HTML report. For one, install pytest-compiletime with the extra `report`.")

    status = run([*pytest, *flags, *arguments])
    copy_database(reports)
    if status == 0 and not (reports / "report.md").is_file():
        raise ActionError("pytest passed without checking compile time. Remove the option that switches the gate off.")
    return status


def read_input(name: str) -> str:
    """Return one of the action's inputs."""
    return os.environ["GATE_" + name.upper().replace("-", "_")].strip()


def read_words(name: str) -> list[str]:
    """Return an input as the words of a command. Nothing in it is expanded."""
    try:
        return shlex.split(read_input(name))
    except ValueError as error:
        raise ActionError(f"Cannot read the input `{name}`: {error}. Correct its quotes.") from None


def name_gate() -> tuple[str, str]:
    """Return this gate's title and its artifact's name. Each job of a matrix has its own, the same in every run."""
    matrix = json.loads(os.environ["GATE_MATRIX"] or "null") or {}
    parts = [os.environ["GITHUB_JOB"], *map(str, matrix.values()), read_input("working-directory"), read_input("name")]
    words = re.findall(r"[A-Za-z0-9_]+(?:\.[A-Za-z0-9_]+)*", " ".join(parts))
    title = " ".join(words)[:100]
    # The title leaves characters out, so two gates could share it. The digest tells them apart.
    digest = hashlib.sha256(json.dumps([os.environ["GITHUB_WORKFLOW"], *parts]).encode()).hexdigest()[:8]
    return title, f"compile-time-{title.replace(' ', '-')}-{digest}"


def python_of(pytest: list[str]) -> list[str]:
    """Return the command that starts pytest's own Python: `uv run python` for `uv run pytest`."""
    if len(pytest) > 2 and pytest[-2:] == ["-m", "pytest"]:
        return pytest[:-2]
    if not pytest or os.path.basename(pytest[-1]) != "pytest":
        raise ActionError("The input `pytest` must end in pytest, as `uv run pytest` does. Put arguments into `args`.")
    return [*pytest[:-1], os.path.join(os.path.dirname(pytest[-1]), "python")]


def describe_environment(pytest: list[str]) -> Environment:
    """Ask pytest's own Python where it is and what it has."""
    python = python_of(pytest)
    try:
        answer = subprocess.check_output([*python, "-c", DESCRIBE_ENVIRONMENT], text=True)
        return Environment(*json.loads(answer.splitlines()[-1]))
    except (OSError, subprocess.CalledProcessError, ValueError, IndexError):
        raise ActionError(
            f"Cannot run `{shlex.join(python)}`. Install the project in an earlier step, or correct `pytest`."
        ) from None


def install_plugin(environment: Environment) -> None:
    """Install the plugin from the action's own checkout. An environment that uv has made has no pip."""
    if "pip" in environment.packages:
        install = [environment.python, "-m", "pip", "install"]
    elif shutil.which("uv"):
        install = ["uv", "pip", "install", "--python", environment.python]
    else:
        raise ActionError("Found neither pip nor uv to install pytest-compiletime. Install it in an earlier step.")
    if run([*install, f"pytest-compiletime[report] @ {CHECKOUT.as_uri()}"]) != 0:
        raise ActionError("Installing pytest-compiletime failed, as shown above. It needs Python 3.11 or later.")


def copy_database(reports: Path) -> None:
    """Put the run's database beside the reports, for `compiletime accept --db`. It is in pytest's root folder."""
    here = Path.cwd()
    for folder in (here, *sorted(here.iterdir()), *here.parents):
        database = folder / ".compiletime" / "timings.db"
        if os.path.isfile(database):
            shutil.copy(database, reports)
            return


def run(command: list[str]) -> int:
    """Show a command, run it with no shell, and return its exit status."""
    print("$", shlex.join(command).replace("\n", " "), flush=True)
    try:
        status = subprocess.call(command)
    except OSError as error:
        raise ActionError(f"Cannot run {command[0]!r}: {error.strerror}. Install it in an earlier step.") from None
    return status if status >= 0 else 128 - status  # as a shell reports a signal


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ActionError as error:
        print("::error title=pytest-compiletime::" + " ".join(str(error).replace("%", "%25").split()))
        sys.exit(USAGE_ERROR)
