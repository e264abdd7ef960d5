"""What is left when pytest or a command is killed."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pytest_compiletime.runner import janitor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PATIENCE_SECONDS = 60  # only against a hang
HANGS = """
import os, pathlib, signal, subprocess, sys, time

def test_build(compile_timer):
    with compile_timer.build("scene"):
        pass

def test_hang():
    if "STARTED" in os.environ:
        pids = [os.getpid()]
        if "COMPILETIME_PLAN" in os.environ:  # a fresh run that is hard to stop
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            pids.append(subprocess.Popen(["sleep", "300"]).pid)
        pathlib.Path(os.environ["STARTED"]).write_text(" ".join(map(str, pids)))
        time.sleep(300)
"""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def janitors(temporary):
    """Return the janitors that watch over folders in this one."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
        except OSError:
            continue
        if janitor.__file__ in words and any(Path(word).parent == temporary for word in words):
            found.append(int(process.name))
    return found


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The TMPDIR of the project's processes."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def hang(project, temporary, tmp_path):
    """Starts a program in a group of its own. Returns it and the pids that its test names, once that test hangs."""
    project.write(test_a=HANGS)
    started = tmp_path / "started"
    processes = []

    def start(*args):
        environment = os.environ | {"STARTED": str(started)}
        processes.append(subprocess.Popen([sys.executable, "-m", *args], env=environment, start_new_session=True))
        wait_until(lambda: started.exists() and started.read_text())
        wait_until(lambda: all((each / janitor.WATCHED_NOTE).exists() for each in temporary.glob("compiletime-*")))
        return processes[-1], [int(pid) for pid in started.read_text().split()]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def commit(project):
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "first")


def worktrees(project):
    return len(project.git("worktree", "list").splitlines())


def test_after_sigterm_the_builds_are_kept_and_no_folder_is(project, hang, temporary):
    process, _ = hang("pytest", "--compile-timing")
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    wait_until(lambda: not os.listdir(temporary))
    assert "Stored what 1 killed run had measured" in project.run().text
    rows = project.sql("SELECT info ->> 'status', test FROM runs JOIN tests ON run_id = id WHERE id = 1")
    assert rows == [("partial", "test_a.py::test_build")]


def test_a_suite_sees_no_handler_and_no_child_of_ours_and_its_own_handler_works(project, temporary):
    project.write(
        test_a="""
        import os, signal, pytest

        def test_nothing_of_ours():
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
            with pytest.raises(ChildProcessError):
                os.waitpid(-1, os.WNOHANG)

        def test_own_handler():
            heard = []
            signal.signal(signal.SIGTERM, lambda *_: heard.append(True))
            signal.raise_signal(signal.SIGTERM)
            assert heard
        """
    )
    result = project.run()
    result.assert_outcomes(passed=2)
    assert "WARNING" not in result.text
    wait_until(lambda: not janitors(temporary))
    assert os.listdir(temporary) == []


@pytest.mark.parametrize(
    ("command", "kill", "number"),
    [
        (["ab", "--base=HEAD"], os.kill, signal.SIGTERM),
        (["ab", "--base=HEAD"], os.killpg, signal.SIGKILL),
        (["audit-cache"], os.killpg, signal.SIGTERM),
        (["audit-cache"], os.kill, signal.SIGKILL),
    ],
    ids=["ab-term", "ab-kill-group", "audit-term-group", "audit-kill"],
)
def test_a_fresh_run_ends_with_its_parent_and_leaves_nothing(project, hang, temporary, command, kill, number):
    commit(project)
    process, fresh = hang("pytest_compiletime", *command)
    assert len(fresh) == 2
    kill(process.pid, number)
    wait_until(lambda: not any(map(is_running, fresh)))
    assert process.wait() == -number
    wait_until(lambda: not os.listdir(temporary))
    assert worktrees(project) == 1


def test_the_next_run_sweeps_up_only_where_the_janitors_were_killed_too(project, hang, temporary):
    commit(project)
    process, fresh = hang("pytest_compiletime", "ab", "--base=HEAD")
    (temporary / "compiletime-of-the-user").mkdir()
    in_use = sorted(os.listdir(temporary))
    first_janitors = sorted(janitors(temporary))
    project.run()
    wait_until(lambda: sorted(janitors(temporary)) == first_janitors)
    assert sorted(os.listdir(temporary)) == in_use

    killed = [*first_janitors, process.pid, *fresh]
    for pid in killed:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, killed)))
    assert worktrees(project) == 2
    project.run()
    wait_until(lambda: os.listdir(temporary) == ["compiletime-of-the-user"])
    assert worktrees(project) == 1
