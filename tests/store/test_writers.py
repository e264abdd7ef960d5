"""Writing under races, full disks and missing permissions."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from generated import MAIN, baseline_text, compare, kernel, read_back, run

from pytest_compiletime.baselines import finish
from pytest_compiletime.baselines.lookup import Baselines
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.store import database, files

TESTS = Path(__file__).parents[1]
SAMPLE = run(kernel("é.f"), kernel("g", "t.py::b"))
TEXT = baseline_text(SAMPLE)
WRITER = """
import pathlib, sys
from generated import baseline_text, kernel, run, ungated
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.store import files
from pytest_compiletime.baselines import finish
import sqlite_utils

folder = pathlib.Path(sys.argv[1])
new = run(*(kernel(f"f{i}") for i in range(300)))
print(flush=True)
exec(sys.stdin.read())
try:
    finish.store(folder / "t.db", new, ungated(new), "main")
except UserError as error:
    print(error)
try:
    files.write_whole(folder / "b.json", baseline_text(new))
except UserError as error:
    print(error)
"""


def writer(folder):
    command = [sys.executable, "-c", WRITER, str(folder)]
    return subprocess.Popen(command, cwd=TESTS, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_eight_first_writers_at_once_all_land(tmp_path):
    writers = [writer(tmp_path) for _ in range(8)]
    for each in writers:
        each.stdout.readline()
    for each in writers:
        each.stdin.close()
    assert [(each.stdout.read(), each.wait()) for each in writers] == [("", 0)] * 8
    with database.reading(tmp_path / "t.db") as db:
        assert db.execute("SELECT count(*), count(DISTINCT run_id) FROM spans").fetchone() == (2400, 8)
    assert len(read_back((tmp_path / "b.json").read_text()).entries) == 300


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_full_disk_damages_nothing(tmp_path):
    finish.store(tmp_path / "t.db", SAMPLE, compare(SAMPLE, SAMPLE), "main")
    files.write_whole(tmp_path / "b.json", TEXT)
    limit = (tmp_path / "t.db").stat().st_size + 8192
    said, _ = writer(tmp_path).communicate(f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({limit}, {limit}))")
    assert said.count("what it held is unchanged") == 2
    [named] = Baselines(tmp_path / "t.db", tmp_path).load(MAIN).setups.values()
    assert len(named.entries) == 2
    assert (tmp_path / "b.json").read_text(encoding="utf-8") == TEXT
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.json", "t.db"]


@pytest.mark.skipif(os.name == "nt", reason="chmod cannot make a folder read-only on Windows")
def test_a_read_only_folder_is_refused_up_front(tmp_path, monkeypatch):
    tmp_path.chmod(0o555)
    if os.access(tmp_path, os.W_OK):  # root may write anywhere
        monkeypatch.setattr(os, "access", lambda path, mode: bool(os.stat(path).st_mode & 0o200))
    with pytest.raises(UserError, match="read-only; choose another path"):
        database.check_writable(tmp_path / "new" / "t.db")
    tmp_path.chmod(0o755)
