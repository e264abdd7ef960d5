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
from pytest_compiletime.commands.init.installation import PLUGIN
from pytest_compiletime.commands.init.plans import Action, Change, Note, Topic
from pytest_compiletime.runner import git

# Hidden, so that neither pytest nor a build backend takes it for a part of the project.
WHEEL_FOLDER = ".vendor"
_WHEELS = "pytest_compiletime-*.whl"


class Source(NamedTuple):
    """How CI installs the plugin."""

    installs: Sequence[Sequence[str]]  # the arguments of each `pip install`
    to_commit: Sequence[Path] = ()
    copies: Sequence[Change] = ()
    build_wheel: Sequence[str] = ()  # a command for the user
    can_write_html: bool = True


def recorded_origin() -> dict[str, Any]:
    """Return what the installer has noted about where the plugin came from. It notes nothing for an index."""
    try:
        text = importlib.metadata.distribution(PLUGIN).read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        return {}
    origin: dict[str, Any] = json.loads(text or "{}")
    return origin


def as_listed(listings: Sequence[str], notes: list[Note]) -> Source:
    """Return the source for a project whose own requirements, `listings`, install the plugin."""
    if any(re.search(r"file:/|^(-e +)?[/~]", listing) for listing in listings):
        notes.append(Note(Topic.LISTED_BY_LOCAL_PATH))
    has_extra = any(re.search(r"\[.*\b(report|dev)\b.*\]", listing) for listing in listings)
    if not has_extra:
        notes.append(Note(Topic.NO_HTML_REPORT))
    return Source(installs=[], can_write_html=has_extra)


def find(folder: Path, top: Path, extras: Sequence[str], python: str, notes: list[Note]) -> Source:
    """Return the way to install the plugin with these extras, for commands that run in `folder`."""
    with_extras = f"[{','.join(extras)}]"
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
            return Source([[f"./{path}{with_extras}"]], to_commit=[local])
        address = _address(origin) if local is None else _pushed_commit(local)
        if address is not None:
            return Source([[f"{PLUGIN}{with_extras} @ {address}"]])

    # The first command can reach no index, where anyone might publish under our name. The second adds what we need.
    installs = [["--no-index", "--no-deps", "--find-links", WHEEL_FOLDER, PLUGIN], [f"{PLUGIN}{with_extras}"]]
    copies = []
    if not wheels and local is not None and local.match(_WHEELS) and local.is_file():
        wheels = [wheel_folder / local.name]
        copies = [Change(Action.COPY, wheels[0], source=local)]
    if not wheels:
        notes.append(Note(Topic.WHEEL_MISSING, f"{WHEEL_FOLDER}/"))
        if local is None or not local.exists():
            return Source(installs)
        build = ["pip", "wheel", "--no-deps", "--wheel-dir", WHEEL_FOLDER, str(local)]
        return Source(installs, to_commit=[wheel_folder / _WHEELS], build_wheel=build)
    if not any(_suits_ci(wheel, python) for wheel in wheels):
        notes.append(Note(Topic.WHEEL_FOR_OTHER_PLATFORM, f"{WHEEL_FOLDER}/"))
    return Source(installs, to_commit=wheels, copies=copies)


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
