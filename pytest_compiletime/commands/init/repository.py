"""Finds the project's folder, and the host and the main branch of its repository."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pytest_compiletime.commands.init.plans import Host
from pytest_compiletime.runner import git, pytest_settings

GITHUB_FOLDER = ".github/workflows"
GITLAB_FILE = ".gitlab-ci.yml"
_PROJECT_FILES = (*pytest_settings.TABLES, "setup.py", "requirements.txt")
# These may have settings or requirements of their own, but belong to the project above them.
_PARTS_OF_A_PROJECT = ("test", "tests", "doc", "docs")
_USUAL_MAIN_BRANCHES = ("main", "master", "trunk", "develop")


def project_folder(here: Path, top: Path) -> Path:
    """Return the nearest folder that holds a Python project, or else the current one."""
    for folder in (here, *here.parents):
        if not folder.is_relative_to(top):
            break
        if folder.name in _PARTS_OF_A_PROJECT and folder != top:
            continue
        if any((folder / name).is_file() for name in _PROJECT_FILES):
            return folder
    return here


def remotes(folder: Path) -> list[str]:
    """Return the names of a repository's remotes, with `origin` first."""
    names = (git.ask(folder, "remote") or "").split()
    return sorted(names, key=lambda name: name != "origin")


def server_of(url: str) -> str | None:
    """Return the server in a git URL, which may be written as `git@server:path`. A local path has none."""
    match = re.match(r"[\w+]+://(?:[^/]*@)?([^/:]+)|(?:[^/]*@)?([^/:]{2,}):(?!//)", url)
    if match is None:
        return None
    return (match[1] or match[2]).lower()


def find_host(top: Path, notes: list[str]) -> Host | None:
    """Return the host that the remote names, or else the one that has CI files. Add a note if neither does."""
    servers = []
    for remote in remotes(top):
        server = server_of(git.ask(top, "remote", "get-url", "--", remote) or "")
        if server is not None:
            servers.append(server)
    for host in Host:
        if servers and host in servers[0]:
            return host

    with_files = []
    if (top / GITHUB_FOLDER).is_dir():
        with_files.append(Host.GITHUB)
    if os.path.lexists(top / GITLAB_FILE):
        with_files.append(Host.GITLAB)
    if len(with_files) == 1:
        return with_files[0]
    if servers or with_files:
        notes.append("No CI file is written, as the host is not known. For GitHub or GitLab, run this with --host.")
        return None
    notes.append("No git remote or CI file names a host, so GitHub is assumed. For GitLab, use --host=gitlab.")
    return Host.GITHUB


def main_branch(top: Path) -> str:
    """Return the remote's default branch, or else one with a usual name, or else the current one."""
    for remote in remotes(top):
        prefix = f"refs/remotes/{remote}/"
        default = git.ask(top, "symbolic-ref", "--quiet", f"{prefix}HEAD")
        if default:
            return default.removeprefix(prefix)
    for name in _USUAL_MAIN_BRANCHES:
        if git.ask(top, "for-each-ref", f"refs/heads/{name}", f"refs/remotes/*/{name}"):
            return name
    return git.ask(top, "branch", "--show-current") or "main"


def add_command(folder: Path, paths: list[Path]) -> list[str]:
    """Return the command that adds files to git, even those that the project ignores."""
    names = [Path(os.path.relpath(path, folder)).as_posix() for path in paths]
    if git.ask(folder, "check-ignore", "--", *names):
        return ["git", "add", "--force", *names]
    return ["git", "add", *names]
