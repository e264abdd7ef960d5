"""Kills writers at random moments of saving a run, a named baseline and a baseline file, and checks what is left."""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
import traceback
import uuid
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

import generated

from pytest_compiletime import gate
from pytest_compiletime.baselines import finish
from pytest_compiletime.baselines.lookup import Baselines
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.store import baseline_files, database, files, runs

MID_WRITE = ("in the transaction", "while writing the file")


class Saves:
    """A folder that is saved to again and again, and all that it must hold by now."""

    def __init__(self, folder, kernels):
        self.folder, self.db, self.file = folder, folder / "timings.db", folder / "base.json"
        self.baselines = Baselines(self.db, folder)
        self.template = generated.run(*(generated.kernel(f"f{i}", f"t.py::t{i}") for i in range(kernels)))
        self.comparison = gate.without_baseline(self.template, Policy())
        self.stored = []  # UUIDs
        self.in_file = None
        self._journal = None

    def run(self, key):
        return self.template._replace(info=self.template.info._replace(uuid=key))

    def text(self, key):
        return baseline_files.to_text({"setup": take_snapshot(self.run(key))})

    def save(self, delay=None, in_file=False):
        """Kills the writer `delay` seconds into its work on the database, or on the file.

        Returns where that hit it, and the seconds for which it ran from there.
        """
        key = str(uuid.uuid4())
        run, text = self.run(key), self.text(key)
        hear, tell = os.pipe()
        pid = os.fork()
        if not pid:
            try:
                os.write(tell, b"." * (not in_file))
                finish.store(self.db, run, self.comparison, "main")
                os.write(tell, b"." * in_file)
                files.write_whole(self.file, text)
                os.write(tell, b".")
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(tell)
        os.read(hear, 1)
        began = time.perf_counter()
        if delay is not None:
            time.sleep(delay)
            os.kill(pid, signal.SIGKILL)
        finished = bool(os.read(hear, 1))
        seconds = time.perf_counter() - began
        os.close(hear)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in (0, -signal.SIGKILL), "a writer failed"
        where = self._where(finished)
        self._check(key, text, finished)
        return where, seconds

    def _where(self, finished):
        """By what the writer left on the disk, before a reader rolls it back."""
        journal = Path(f"{self.db}-journal")
        temporary = list(self.folder.glob(".*.tmp"))
        for path in temporary:
            path.unlink()
        if finished:
            return "too late"
        # SQLite leaves a journal that was never synced where it is, so an earlier kill's may still be there.
        if journal.exists() and journal.stat().st_mtime_ns != self._journal:
            self._journal = journal.stat().st_mtime_ns
            return MID_WRITE[0]
        return MID_WRITE[1] if temporary else "between writes"

    def _check(self, key, text, finished):
        with database.reading(self.db) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            found = [info.uuid for info in reversed(runs.infos(db))]
            assert found == [*self.stored, key] or (found == self.stored and not finished), "a run is lost"
            for table in ("spans", "tests"):
                rows = db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
                assert rows == len(found) * len(self.template.tests), f"part of a run is in {table}"
        self.stored = found
        [named] = self.baselines.load(Reference.parse("main")).setups.values()
        assert named.info.uuid == found[-1], "the name and its run did not land together"
        assert named.entries == take_snapshot(self.template).entries
        held = self.file.read_text(encoding="utf-8")
        assert held == text or (held == self.in_file and not finished), "the baseline file is damaged"
        self.in_file = held

    def check_every_run(self):
        with database.reading(self.db) as db:
            assert db.execute("PRAGMA foreign_key_check").fetchall() == []
            for key in self.stored:
                run = runs.load(db, runs.find(db, key))
                assert run._replace(info=run.info._replace(number=None)) == self.run(key)
        assert len(baseline_files.read(self.file)["setup"].entries) == len(self.template.compilations)


def kill_writers(folder, kills, seed, kernels=100):
    """Returns how many kills hit where, and the number of runs stored. Raises AssertionError at any damage."""
    saves, chance, hits = Saves(folder, kernels), random.Random(seed), Counter()
    with database.writing(saves.db):  # here, so that no writer pays for importing the migrations
        pass
    lasts = {in_file: saves.save(None, in_file)[1] for in_file in (False, True)}
    while hits.total() - hits["too late"] < kills:
        # The file takes a small share of the time, so a third of the kills are aimed at it.
        in_file = chance.random() < 1 / 3
        where, _ = saves.save(chance.uniform(0, lasts[in_file]), in_file)
        hits[where] += 1
        # Follows the machine's speed: it settles where about one kill in six is too late.
        lasts[in_file] *= 0.8 if where == "too late" else 1.05
    saves.save()
    saves.check_every_run()
    return hits, len(saves.stored)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="not counting those that come too late")
    parser.add_argument("--kernels", type=int, default=100, help="in each run")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        hits, stored = kill_writers(Path(folder), options.kills, options.seed, options.kernels)
    print(", ".join(f"{number} {where}" for where, number in hits.most_common()))
    print(f"integrity_check passed after each; all {stored} stored runs and both baselines are whole")
    if not all(hits[where] for where in MID_WRITE):
        sys.exit("MISSED: too few kills landed in the middle of a write to show anything")


if __name__ == "__main__":
    main()
