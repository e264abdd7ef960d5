"""Works out how CI gets pytest-compiletime, which is on no package index, from how it was installed here."""

from __future__ import annotations

import importlib.metadata
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from pytest_compiletime.commands.init import repository
from pytest_compiletime.commands.init.plans import Change
from pytest_compiletime.runner import git

PLUGIN = "pytest-compiletime"
# Hidden, so that neither pytest nor a build backend takes it for a part of the project.
WHEEL_FOLDER = ".vendor"
_WHEELS = "pytest_compiletime-*.whl"
# A commit, an archive or a released file on GitHub. The groups are the repository, and its version in each case.
_ON_GITHUB = re.compile(
    r"(?:https://|git\+https://|git\+ssh://git@)github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?"
    r"(?:/?@(\w+)|/archive/(?:refs/\w+/)?([\w./-]+)\.(?:zip|tar\.gz)|/releases/download/([\w.-]+)/[^/#]+)"
    r"(?:#sha256=\w+)?"
)


class Source(NamedTuple):
    """How CI installs the plugin."""

    installs: Sequence[Sequence[str]]  # the arguments of each `pip install`
    to_commit: Sequence[Path] = ()
    copy: Change | None = None
    build_wheel: Sequence[str] = ()  # a command for the user
    address: str | None = None

    @property
    def action(self) -> str | None:
        """The GitHub Action of the same version, if the plugin came from GitHub."""
        match = _ON_GITHUB.fullmatch(self.address or "")
        return f"{match[1]}@{match[2] or match[3] or match[4]}" if match else None


def recorded_origin() -> dict[str, Any]:
    """Return what the installer has noted about where the plugin came from. It notes nothing for an index."""
    try:
        text = importlib.metadata.distribution(PLUGIN).read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        return {}
    origin: dict[str, Any] = json.loads(text or "{}")
    return origin


def find(folder: Path, top: Path, python: str, notes: list[str]) -> Source:
    """Return the way to install the plugin, for commands that run in `folder`."""
    origin = recorded_origin()
    url = origin.get("url", "")
    local = None
    if url.startswith("file:"):
        local = Path(url2pathname(urlsplit(url).path)).resolve()

    wheel_folder = folder / WHEEL_FOLDER
    wheels = sorted(wheel_folder.glob(_WHEELS))
    if not wheels:
        if local is not None and _is_source_in_repository(local, top):
            path = Path(os.path.relpath(local, folder)).as_posix()
            return Source([[f"./{path}[report]"]], to_commit=[local])
        address = _address(origin) if local is None else _pushed_commit(local)
        if address is not None:
            return Source([[f"{PLUGIN}[report] @ {address}"]], address=address)

    # The first command can reach no index, where anyone might publish under our name. The second adds what we need.
    installs = [["--no-index", "--no-deps", "--find-links", WHEEL_FOLDER, PLUGIN], [f"{PLUGIN}[report]"]]
    copy = None
    if not wheels and local is not None and local.match(_WHEELS) and local.is_file():
        wheels = [wheel_folder / local.name]
        copy = Change(wheels[0], copy_of=local)
    if not any(_suits_ci(wheel, python) for wheel in wheels):
        notes.append(
            f"CI installs this plugin from {WHEEL_FOLDER}/. Put a wheel for Linux x86-64 and Python {python} there."
        )
    if not wheels and local is not None and local.exists():
        build = ["pip", "wheel", "--no-deps", "--wheel-dir", WHEEL_FOLDER, str(local)]
        return Source(installs, to_commit=[wheel_folder / _WHEELS], build_wheel=build)
    return Source(installs, to_commit=wheels, copy=copy)


def _is_source_in_repository(path: Path, top: Path) -> bool:
    """Say whether CI's checkout will hold this copy of our source. It leaves out submodules and nested clones."""
    return path.is_dir() and path.is_relative_to(top) and not (path / ".git").exists()


def _address(origin: dict[str, Any]) -> str | None:
    """Return the URL that was installed from, with the very commit or the file's hash."""
    if "url" not in origin:
        return None
    address = _without_credentials(origin["url"])
    fragments = []
    if "vcs_info" in origin:
        address = f"{origin['vcs_info']['vcs']}+{address}@{origin['vcs_info']['commit_id']}"
    digest = origin.get("archive_info", {}).get("hashes", {}).get("sha256")
    if digest is not None:
        fragments.append(f"sha256={digest}")
    if "subdirectory" in origin:
        fragments.append(f"subdirectory={origin['subdirectory']}")
    return f"{address}#{'&'.join(fragments)}" if fragments else address


def _pushed_commit(checkout: Path) -> str | None:
    """Return the URL of a clone's commit, if a remote has that commit and CI needs no SSH key for it."""
    if not (checkout / ".git").exists():
        return None
    state = git.checkout(checkout)
    if state.commit is None or state.dirty:
        return None
    for remote in repository.remotes(checkout):
        url = git.ask(checkout, "remote", "get-url", "--", remote) or ""
        is_pushed = git.ask(checkout, "for-each-ref", "--contains", state.commit, f"refs/remotes/{remote}/")
        if url.startswith("https://") and is_pushed:
            return f"git+{_without_credentials(url)}@{state.commit}"
    return None


def _without_credentials(url: str) -> str:
    """Remove the password, and the query, which may hold a token. The URL goes into a committed file."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", url).partition("?")[0]


def _suits_ci(wheel: Path, python: str) -> bool:
    try:
        *_, tags = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename:
        return False
    abi = f"cp{python.replace('.', '')}"
    for tag in tags:
        if tag.abi in (abi, "abi3", "none") and re.fullmatch(r"any|(many)?linux.*x86_64", tag.platform):
            return True
    return False
