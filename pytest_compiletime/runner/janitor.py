"""Clears a temporary folder away if the process that owns it is killed. `scratch.py` starts one for each folder.

A signal handler could not do this job. It never sees SIGKILL, it would have to wait for a kernel that hangs in native
code, and the suite may want the signal for itself. So this is a program of its own: `janitor.py OWNER_PID FOLDER`. It
imports nothing of ours, so that it starts quickly.
"""

import contextlib
import os
import select
import shutil
import signal
import sys
import time
from collections.abc import Callable

PREFIX = "compiletime-"
# git sets these for a hook. With them, a command in a worktree would write to the user's own index.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# The owner leaves these notes in the folder.
GROUP_NOTE = ".process-group"  # a group that must not outlive it
WORKTREE_NOTE = ".worktree"  # a repository and its worktree in this folder, with a NUL between the two paths
# The janitor makes this one, once it has locked the folder. A folder that has it, and no lock, is abandoned.
WATCHED_NOTE = ".watched"

_TEARDOWN_SECONDS = 1  # how long a run that is stopped gets to tear down its fixtures
_POLL_SECONDS = 0.2


def main(owner: int, folder: str) -> None:
    """Watch over one folder until it is gone, and sweep up those whose janitor was killed too."""
    if _lock(folder):
        with contextlib.suppress(OSError):
            os.close(os.open(os.path.join(folder, WATCHED_NOTE), os.O_CREAT | os.O_WRONLY, 0o600))
    _sweep(os.path.dirname(folder))
    _wait(owner, folder)
    if not os.path.isdir(folder):
        return
    group = _read(folder, GROUP_NOTE)
    if group:
        stop_group(int(group), lambda: not _exists(-int(group)))
    _remove(folder)
    # A process that was still on its way out may have made its cache folder again.
    time.sleep(2 * _TEARDOWN_SECONDS)
    delete(folder)


def delete(folder: str) -> None:
    """Delete a folder as far as that is possible, even where a test has made a part of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, _ in os.walk(folder):
        for name in folders:
            path = os.path.join(parent, name)
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _lock(folder: str) -> bool:
    """Lock a folder until this process ends, and say whether that worked. Unlike a pid, it holds across containers."""
    import fcntl  # Windows has none, and imports this module for its constants

    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return False
    with contextlib.suppress(OSError):
        if os.fstat(descriptor).st_uid == os.getuid():
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    os.close(descriptor)
    return False


def _sweep(parent: str) -> None:
    """Remove this user's abandoned folders. No process is stopped, since a noted id may be another's by now."""
    with contextlib.suppress(OSError):
        for name in os.listdir(parent):
            folder = os.path.join(parent, name)
            if name.startswith(PREFIX) and os.path.exists(os.path.join(folder, WATCHED_NOTE)) and _lock(folder):
                _remove(folder)


def _wait(owner: int, folder: str) -> None:
    """Return once the owner has ended, or has removed the folder itself."""
    try:
        ready_at_its_end = [os.pidfd_open(owner)]
    except (AttributeError, OSError):  # only Linux has it
        ready_at_its_end = []
    while os.path.isdir(folder) and _exists(owner):
        ended, _, _ = select.select(ready_at_its_end, [], [], _POLL_SECONDS)
        if ended:
            return


def _exists(pid: int) -> bool:
    """Say whether there is such a process, or for a negative id, such a group."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def stop_group(group: int, has_ended: Callable[[], bool]) -> None:
    """Stop a process group first as Ctrl-C would, so that fixtures are torn down, and then kill what is left."""
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGINT)
        deadline = time.monotonic() + _TEARDOWN_SECONDS
        while not has_ended() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        os.killpg(group, signal.SIGKILL)


def _remove(folder: str) -> None:
    repository, _, worktree = _read(folder, WORKTREE_NOTE).partition("\0")
    if worktree:
        import subprocess  # slow to import, and seldom needed

        # The second --force is for a checkout that was cut short, which git has left locked.
        with contextlib.suppress(OSError):
            variables = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
            subprocess.run(["git", "worktree", "remove", "--force", "--force", worktree], cwd=repository, env=variables)
    delete(folder)


def _read(folder: str, note: str) -> str:
    try:
        with open(os.path.join(folder, note), "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
