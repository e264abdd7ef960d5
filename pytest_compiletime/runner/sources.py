"""Asks the project's files what a run cannot show: which code it was made with, and which of a baseline's is gone."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import sys
import warnings
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_compiletime.model.runs import Outcome, Run, usually_in_file
from pytest_compiletime.model.snapshots import Entry, Scope, Snapshot
from pytest_compiletime.record.outlines import with_nested
from pytest_compiletime.runner import git

# The files that kernels are made of. An edit to any other, such as a README or the baseline, leaves the code the same.
_CODE_FILES = [f":/*.{end}" for end in ("py", "pyx", "c", "cc", "cpp", "h", "hpp", "cu", "cuh", "ptx", "cl")]
_DIGEST_LENGTH = 16
_MARKS_OF_A_PROJECT = ("pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg", "setup.py", ".git", ".compiletime")


class _Files:
    """The text of the files that a run names. An installed package's are spelt from a folder of `sys.path`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.text = functools.cache(self._read)

    def spell(self, name: str, file: str | None) -> bool:
        """Say whether a file defines the function of this name, or for any other kernel or build, has its name."""
        text = self.text(file or "")
        if not usually_in_file(name):
            return name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None
        word = _short_name(name)
        if word == "<lambda>":
            return "lambda" in text
        if text and Path(file or "").stem == word:  # Warp names a module's kernels so
            return True
        return word in _defined_in(text)

    def digests(self, tests: Iterable[str]) -> dict[str, str]:
        """Return a digest of the text of each file that has one of these tests."""
        texts = {file: self.text(file) for file in sorted({test.partition("::")[0] for test in tests})}
        return {file: format(zlib.crc32(text.encode()), "x") for file, text in texts.items() if text}

    def _read(self, file: str) -> str:
        for folder in (str(self.root), *sys.path):
            try:
                return Path(folder, os.path.expanduser(file)).read_text(encoding="utf-8", errors="replace")
            except (OSError, ValueError):
                continue
        return ""


def described(run: Run, root: Path) -> Run:
    """Return a run that has just ended, with what later commands must know of its code."""
    files = _Files(root)
    in_file = {}
    for name, file in {(span.kernel, span.file) for span in run.spans if not span.internal}:
        is_there = files.spell(name, file)
        if is_there != usually_in_file(name):
            in_file[name] = is_there
    test_files = files.digests(result.test for result in run.tests)
    return run.with_code(in_file=dict(sorted(in_file.items())), test_files=test_files, digest=_digest(run, root))


def is_of_this_code(run: Run, root: Path) -> bool:
    """Say whether the working tree has the code that a run was made with, as far as anything shows."""
    if run.info.code.digest:
        return run.info.code.digest == _digest(run, root)
    # A run of an earlier release has only its commit.
    return run.info.commit is None or run.info.dirty is not False or _edited_files(run.info.commit, root) == []


def has_same_code(one: str, other: str, root: Path) -> bool:
    """Say whether two commits have the same files of code."""
    return git.ask(root, "diff-tree", "-r", "--name-only", one, other, "--", *_CODE_FILES) == ""


def set_against(run: Run, base: Snapshot, root: Path) -> Run:
    """Return a run that knows which of the baseline's functions are gone, and which of its missing tests are not."""
    from pytest_compiletime.gate import take_snapshot  # a run with no baseline can do without the gate

    names = {span.kernel for span in run.spans}
    lacks_function = any(each.name not in names and _is_users(each) for each in base.entries.values())
    if not lacks_function and {result.test for result in run.tests}.issuperset(base.tests):
        return run
    return run._replace(info=snapshot_against(take_snapshot(run), base, root).info)


def snapshot_against(run: Snapshot, base: Snapshot, folder: Path) -> Snapshot:
    """Do the same for a snapshot. The project is looked for in `folder` and above it."""
    root = project_root([folder], [*run.tests, *run.not_passed])
    if root is None:
        return run
    files = _Files(root)
    code = run.info.code._replace(
        test_files={**files.digests(set(base.tests).difference(run.tests)), **run.info.code.test_files},
        removed=sorted({*run.info.code.removed, *_removed(run, base, files)}),
        withheld=sorted({*run.info.code.withheld, *_withheld(run, base, files)}),
    )
    withheld = dict.fromkeys(set(code.withheld).difference(run.tests), Outcome.SKIPPED)
    return run._replace(info=run.info._replace(code=code), not_passed={**withheld, **run.not_passed})


def root_of(folder: Path) -> Path:
    """Return the top of the project that a folder is in, which is a program's rootdir. It may be the folder itself."""
    for each in (folder, *folder.parents):
        if any(os.path.exists(each / name) for name in _MARKS_OF_A_PROJECT):
            return each
    return folder


def project_root(folders: Sequence[Path], tests: Iterable[str]) -> Path | None:
    """Return the folder, at or above one of these, that the ids of these tests start in."""
    test_files = {test.partition("::")[0] for test in tests}
    if any(file.startswith("-") for file in test_files):  # a program that is a module, or a line of code
        return root_of(folders[-1].absolute())
    for folder in map(Path.absolute, folders):
        for each in (folder, *folder.parents):
            if any(os.path.isfile(each / os.path.expanduser(file)) for file in test_files):
                return each
    # Tests that are run with --pyargs are installed, and so they are the same from any folder.
    installed = _Files(folders[-1])
    return folders[-1] if any(map(installed.text, test_files)) else None


def _removed(run: Snapshot, base: Snapshot, files: _Files) -> set[str]:
    """Return the names of the functions and builds that the run lacks, and that no file has any more."""
    compiled = {entry.name for entry in run.entries.values()}
    gone: dict[str, Entry] = {}
    for entry in base.entries.values():
        if not _is_users(entry) or entry.name in compiled or not entry.file:
            continue
        # A generated name never stood in its file, so its absence shows nothing.
        was_there = usually_in_file(entry.name) if entry.in_file is None else entry.in_file
        if was_there and not (files.spell(entry.name, entry.file) and _may_define(files.text(entry.file), entry.name)):
            gone[entry.name] = entry
    return gone.keys() - _moved(gone.values(), [*base.entries.values(), *run.entries.values()], files.root)


def _moved(gone: Iterable[Entry], known: Iterable[Entry], root: Path) -> set[str]:
    """Return the names of the functions that another file defines now, unless that is a namesake which we know."""
    by_word = {
        _short_name(each.name): each.name for each in gone if usually_in_file(each.name) and "<" not in each.name
    }
    patterns = [word for name in by_word for word in ("-e", f"def {name}(")]
    if not patterns:
        return set()
    namesakes = {(entry.file, _short_name(entry.name)) for entry in known}
    found = git.ask(root, "grep", "--untracked", "--no-color", "--no-line-number", "-zF", *patterns, "--", "*.py")
    moved = set()
    for file, word in re.findall(r"^([^\0\n]+)\0def (\w+)", found or "", re.MULTILINE):
        if word in by_word and (file, word) not in namesakes:
            moved.add(by_word[word])
    return moved


def _withheld(run: Snapshot, base: Snapshot, files: _Files) -> list[str]:
    """Return the baseline's tests that seem deleted and whose file still defines them, as under an `if`."""
    from pytest_compiletime.gate import Fate, TestOverlap, followed, function_of_test

    if set(base.tests) <= set(run.tests):
        return []
    base = followed(base, run)
    overlap = TestOverlap(base, run)
    collected = set(map(function_of_test, [*run.tests, *run.not_passed, *(run.deselected or ())]))
    withheld = []
    for test in base.tests:
        if overlap.fate_of_test(test) is Fate.DELETED and function_of_test(test) not in collected:
            file, *names = function_of_test(test).split("::")
            if ".".join(names) in (_qualified_names(files.text(file)) or ()):
                withheld.append(test)
    return withheld


def _is_users(entry: Entry) -> bool:
    return not entry.internal and entry.scope is not Scope.STARTUP


def _short_name(name: str) -> str:
    return name.partition("[")[0].rpartition(".")[2]


@functools.lru_cache(maxsize=8)
def _defined_in(text: str) -> frozenset[str]:
    """Return the names of a Python file's functions and classes, at any depth."""
    return frozenset(re.findall(r"^[ \t]*(?:async +def|def|class) +(\w+)", text, re.MULTILINE))


def _may_define(text: str, name: str) -> bool:
    """Say whether a file has this very function, if it is a local one or a lambda, whose namesakes are many."""
    names = _qualified_names(text) if "<" in name else None
    return names is None or any(
        name.endswith(f".{each}") for each in names if "<" in each and not _is_inside(name, each)
    )


def _is_inside(name: str, qualified_name: str) -> bool:
    return name.endswith(f"<locals>.{qualified_name}")


@functools.lru_cache(maxsize=8)
def _qualified_names(text: str) -> frozenset[str] | None:
    """Return the qualified names of all that a Python file defines, or None if it is no such file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(text.removeprefix("\ufeff"), "<project>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return frozenset(code.co_qualname for code in with_nested(module))


def _digest(run: Run, root: Path) -> str:
    """Return a digest of the files with the run's kernels and tests, and of all code that differs from its commit."""
    paths = {root / span.file for span in run.spans if span.file and not span.internal}
    paths.update(root / result.test.partition("::")[0] for result in run.tests)
    edited = _edited_files(run.info.commit, root) if run.info.commit else []
    if edited is None:  # git does not have that commit
        return ""
    top = git.repository_root(root) or root
    paths.update(top / file for file in edited)
    digest = hashlib.sha256()
    for name, path in sorted((os.path.relpath(path, root), path) for path in paths if path.is_relative_to(top)):
        content = path.read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else b""
        digest.update(os.fsencode(name) + hashlib.sha256(content).digest())
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _edited_files(commit: str, root: Path) -> list[str] | None:
    """Return the commit's code files that the working tree has changed. A new file counts through one that uses it."""
    # Unlike `git diff`, this never writes the index. It lists a file that was only touched too, with no changed line.
    listed = git.ask(root, "diff-index", "--numstat", "-z", "--diff-filter=a", commit, "--", *_CODE_FILES)
    if listed is None:
        return None
    return [row.split("\t", 2)[2] for row in listed.split("\0") if row and not row.startswith("0\t0\t")]
