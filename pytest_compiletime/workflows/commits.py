"""Lists the commits that `bisect` and `backfill` go through, and refuses refs and ranges that make no sense."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from pytest_compiletime.model.commits import Commit
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.workflows import git

_DEEPEN = "this is a shallow clone, so run `git fetch --unshallow`"
_USUAL_BRANCHES = ("main", "master")


def is_shallow(root: Path) -> bool:
    """Say whether the clone lacks the older part of its history."""
    return git.ask(root, "rev-parse", "--is-shallow-repository") == "true"


def named(root: Path, reference: str) -> Commit:
    """Return the commit that a ref stands for."""
    commit = git.commit_of(root, reference)
    if commit is None or commit.startswith("^"):  # git reads ^main as "not main"
        fix = _DEEPEN if is_shallow(root) else "check the spelling, or fetch it"
        raise UserError(f"git knows no commit {reference!r}; {fix}")
    return _log(root, "--max-count=1", commit)[0]


def fork_of(root: Path, one: Commit, other: Commit) -> Commit | None:
    """Return the newest commit that two commits both come from."""
    fork = git.ask(root, "merge-base", one.hash, other.hash)
    if not fork:
        return None
    return named(root, fork)


def check_ends(root: Path, good: Commit, bad: Commit) -> None:
    """Refuse the ends of a bisection, unless the bad one comes from the good one."""
    if good == bad:
        raise UserError(f"--good and --bad are both {short_commit(good.hash)}; give an older commit as --good")
    fork = fork_of(root, good, bad)
    if fork is None:
        fix = _DEEPEN if is_shallow(root) else "give two commits of one branch"
        raise UserError(f"--good and --bad share no history; {fix}")
    if fork == bad:
        raise UserError("--good is newer than --bad; swap them")
    if fork != good:
        raise UserError(
            f"--good is no ancestor of --bad; give the commit where they part, --good {short_commit(fork.hash)}"
        )


def line_between(root: Path, old: Commit, new: Commit) -> list[Commit]:
    """Return commits from `old` to its descendant `new`, each a parent of the next. First parents are preferred."""
    between = {old.hash: old}
    for commit in _log(root, "--ancestry-path", f"{old.hash}..{new.hash}"):
        between[commit.hash] = commit
    line = [new]
    while line[-1] != old:
        parent = next(each for each in line[-1].parents if each in between)
        line.append(between[parent])
    line.reverse()
    return line


def in_range(root: Path, text: str, since: str | None) -> list[Commit]:
    """Return the first-parent commits of `OLD..NEW`, or of all of one ref's history, the oldest first.

    As in git, `REF^!` is that one commit.
    """
    if text.endswith("^!"):
        return [named(root, _end_of(text))]
    if "..." in text:
        raise UserError(f"cannot read the range {text!r}; write it with two dots, as in v1.0..main")
    options = ["--first-parent", named(root, _end_of(text)).hash]
    start, dots, _ = text.partition("..")
    if dots:
        options.append(f"^{named(root, start or 'HEAD').hash}")
    if not _log(root, "--max-count=1", *options):
        raise UserError(f"the range {text} holds no commit; put the older end first, as in v1.0..main")
    if since is not None:
        options.append(f"--since={since}")
    found = _log(root, "--reverse", *options)
    if not found:
        raise UserError(f"{text} has no commit since {since!r}; give an earlier date, like 2025-01-31 or '1 year ago'")
    return found


def thinned(root: Path, line: Sequence[Commit], every: int) -> list[Commit]:
    """Return the two ends of a line of first parents, and one in `every` of the commits between them."""
    # Counting from the repository's first commit picks the same ones again after the range has moved.
    first_number = int(git.ask(root, "rev-list", "--count", "--first-parent", line[0].hash) or 0)
    kept = []
    for number, commit in enumerate(line, first_number):
        if number % every == 0 or commit in (line[0], line[-1]):
            kept.append(commit)
    return kept


def branch_of(root: Path, text: str) -> str | None:
    """Return the branch that a range ends on. For a tag or a hash, that is a likely branch which holds it."""
    end = _end_of(text)
    for spelling in (end, f"origin/{end}"):
        full_name = git.ask(root, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", spelling) or ""
        if full_name.startswith("refs/heads/"):
            return full_name.removeprefix("refs/heads/")
        if full_name.startswith("refs/remotes/"):
            _, _, branch = full_name.removeprefix("refs/remotes/").partition("/")
            return branch

    commit = named(root, end).hash
    for likely in (*_USUAL_BRANCHES, git.checkout(root).branch):
        tip = git.commit_of(root, likely) if likely else None
        if tip is not None and git.ask(root, "merge-base", "--is-ancestor", commit, tip) is not None:
            return likely
    return None


def _end_of(text: str) -> str:
    start, dots, end = text.partition("..")
    if not dots:
        return start.removesuffix("^!")
    return end or "HEAD"


def _log(root: Path, *options: str) -> list[Commit]:
    # A subject may hold any character but NUL.
    text = git.ask(
        root, "log", "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H|%P|%ct|%s", *options, "--"
    )
    if text is None:
        raise UserError(f"git could not read the history of {root}; check it with `git log`")
    found = []
    for record in filter(None, text.split("\0")):
        commit, parents, timestamp, subject = record.split("|", 3)
        date = datetime.fromtimestamp(int(timestamp or 0), UTC).isoformat(timespec="seconds")
        found.append(Commit(commit, tuple(parents.split()), date, subject))
    return found
