"""Checks that this checkout and another release give the same verdicts. Exits 1 on any difference.

python benchmarks/same_verdicts.py OTHER/bin/python [--pairs 500] [--seed 0]

Both releases judge the same generated pairs of runs through their command lines. Their exit statuses, reports, printed
text and baseline files must agree. Kernel ids are made while recording, so both also record two real suites.
"""

import argparse
import difflib
import json
import math
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from generated_changes import changed
from generated_suites import make_suite, record, record_shards

from pytest_compiletime.store import database, runs

HERE = Path(__file__).resolve().parent
REAL_SUITES = {"numba on the CPU": HERE / "suites" / "identities", "the sample project": HERE.parent / "sample_project"}
TOLERANCE = 1e-9  # sums that are taken in another order differ in their last digits
DIFFERENCES_SHOWN = 10
MAKE_EMPTY_DATABASE = """
import pathlib
from pytest_compiletime.store import database
with database.writing(pathlib.Path("empty.db")):
    pass
"""
REWORDED = {"dearest": "slowest", "Dearest": "Slowest"}  # since 0.1.0
REPORTS = ("--report", "report.json", "--report", "report.md")
MAIN_COMPARISON = "compare two stored runs"
SECOND_GATE = "gate the merged run again"
KEPT_SUSPECTS = "gating a stored run again keeps an order-dependent phase total or recompile, which 0.1.0 dropped"
SHOWN_VERDICT = "`merge` shows a failed verdict before it refuses to save, which 0.1.0 did not"
VERDICT_BEFORE_REFUSAL = re.compile(r"^FAILED compile time.*(?=^Error: refused to save)", re.MULTILINE | re.DOTALL)


class Step(NamedTuple):
    """One command that both releases run."""

    name: str
    arguments: list[str]
    writes: tuple[str, ...] = ("report.json", "report.md")
    needs: tuple[str, ...] = ()  # it is left out unless earlier steps wrote these files


class Release:
    """An interpreter that holds a release, and a process of it that waits for `compiletime` commands."""

    def __init__(self, python, folder, python_path=""):
        self.python = python
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "PYTEST_"))}
        self.env.update(PYTHONPATH=python_path, COLUMNS="120", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        folder.mkdir()
        # It starts in an empty folder, or Python would import the package from the current one.
        where = self.run(folder, "-c", "import pytest_compiletime; print(pytest_compiletime.__path__[0])")
        if where.returncode:
            sys.exit(f"{python} cannot import pytest_compiletime:\n{where.stderr}")
        self.package = where.stdout.strip()
        command = [python, HERE / "run_commands.py"]
        self._process = subprocess.Popen(
            command, cwd=folder, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def run(self, folder, *arguments):
        """Run the interpreter in a new process."""
        return subprocess.run([self.python, *arguments], cwd=folder, env=self.env, capture_output=True, text=True)

    def take_step(self, case, step):
        """Run a command in the folder `case`. Return its exit status, its text, and the files that it wrote."""
        folder = self.folder / case
        for report in folder.glob("report.*"):
            report.unlink()
        print(json.dumps([str(folder), *step.arguments]), file=self._process.stdin, flush=True)
        status, text = json.loads(self._process.stdout.readline())
        if status < 0:
            sys.exit(f"{self.package} crashed in {case}, on `compiletime {' '.join(step.arguments)}`:\n{text}")

        outputs = {"exit status": status, "terminal": text}
        for name in step.writes:
            path = folder / name
            outputs[name] = None
            if path.exists():
                outputs[name] = path.read_bytes().decode()
        if outputs.get("report.json"):
            outputs["report.json"] = json.loads(outputs["report.json"])
        return outputs

    def close(self):
        self._process.communicate()


class Tally:
    """What has been compared, and the differences that were found."""

    def __init__(self):
        self.commands = Counter()
        self.verdicts = Counter()
        self.findings = Counter()
        self.remarks = Counter()
        self.exempt = Counter()
        self.differences = 0

    def count_report(self, report):
        self.verdicts[report["verdict"]] += 1
        self.remarks.update(reasons=len(report["reasons"]), notes=len(report["notes"]))
        for finding in report["findings"]:
            self.findings[finding["scope"], finding["basis"], finding["cause"], finding["status"]] += 1

    def compare(self, where, theirs, ours):
        """Count and show the differences between two outputs of one name."""
        for name, their_output in theirs.items():
            if name in ("terminal", "report.md") and their_output and their_output != ours[name]:
                their_output = self._reworded(their_output)
            difference = next(differences(their_output, ours[name], name), None)
            if difference is not None:
                self.differ(f"{where}: {difference}")

    def differ(self, text):
        self.differences += 1
        if self.differences <= DIFFERENCES_SHOWN:
            print(f"DIFFERENT  {text}", flush=True)

    def _reworded(self, text):
        for old, new in REWORDED.items():
            if old in text:
                self.exempt[f'the word "{old}" became "{new}"'] += 1
                text = text.replace(old, new)
        return text


def differences(theirs, ours, path):
    """Yield a description of each place in which two JSON values differ."""
    if isinstance(theirs, dict) and isinstance(ours, dict) and theirs.keys() == ours.keys():
        for key in theirs:
            yield from differences(theirs[key], ours[key], f"{path}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for position in range(len(theirs)):
            yield from differences(theirs[position], ours[position], f"{path}[{position}]")
    elif {type(theirs), type(ours)} in ({float}, {float, int}):  # in JSON, 0 and 0.0 are one number
        if not math.isclose(theirs, ours, rel_tol=TOLERANCE, abs_tol=TOLERANCE**2):
            yield f"{path} was {theirs}, and is {ours}"
    elif isinstance(theirs, str) and isinstance(ours, str):
        if theirs != ours:
            lines = difflib.unified_diff(theirs.split("\n"), ours.split("\n"), "other", "this", n=1, lineterm="")
            yield "\n    ".join([path, *lines])
    elif theirs != ours or type(theirs) is not type(ours):
        yield f"{path} was {theirs!r}, and is {ours!r}"


def set_aside_kept_suspects(theirs, ours):
    """Take the difference that `KEPT_SUSPECTS` describes out of two JSON reports. Return whether they had it."""
    if theirs is None or ours is None:
        return False
    kept = [finding for finding in ours["findings"] if _depends_on_order(finding)]
    if not kept or any(_depends_on_order(finding) for finding in theirs["findings"]):
        return False
    for finding in kept:
        ours["findings"].remove(finding)
    # An open suspect makes the verdict inconclusive, and adds a reason.
    for report in (theirs, ours):
        report["reasons"] = [reason for reason in report["reasons"] if "its suspects stay open" not in reason]
        if report["verdict"] == "inconclusive":
            report["verdict"] = "pass"
        del report["failed"]
    return True


def _depends_on_order(finding):
    reordered = any("the tests ran in another order" in detail for detail in finding["details"])
    return reordered and (finding["scope"] == "phase" or finding["cause"] == "recompiled")


def write_pair(chance, folder, empty_database):
    """Write the databases of one pair: a baseline's run, and that of a changed suite, whole and in two shards."""
    before = changed(chance, make_suite(chance), chance.choice([0, 0, 0, 1, 2]))
    # A change to the baseline alone is one that the next run takes back.
    base = record(chance, changed(chance, before, chance.choice([0, 0, 1])), commit="0f1e2d3c" * 5)
    after = changed(chance, before, chance.choice([0, 1, 1, 2, 2, 3, 4, 6]))
    new = record(chance, after)
    first_shard, second_shard = record_shards(chance, after)
    contents = {
        "both.db": [base, new],
        "base.db": [base],
        "new.db": [new],
        "first.db": [first_shard],
        "second.db": [second_shard],
    }
    folder.mkdir()
    for name, some_runs in contents.items():
        shutil.copy(empty_database, folder / name)
        with database.writing(folder / name) as db:
            for run in some_runs:
                runs.add(db, run)


def steps_for_pair(chance):
    """Return the commands to run on one pair, under a random policy."""
    policy = [
        f"--threshold={chance.choice(['10%', '10%', '10%', '2%', '30%'])}",
        f"--min-delta={chance.choice(['20ms', '20ms', '20ms', '1ms', '200ms'])}",
        f"--fail-on={chance.choice(['regressed', 'regressed', 'regressed,inconclusive', 'new-test', 'never'])}",
    ]
    gating = [*policy, *REPORTS, *chance.choice([[], ["-v"]])]
    shards = chance.choice(
        [["first.db", "second.db"], ["first.db", "second.db", "--shards=2"], ["first.db"], ["first.db", "--shards=2"]]
    )
    accept = ["accept", "--baseline=accepted.json", "--reason=It is needed", "--db=both.db"]
    return [
        Step(MAIN_COMPARISON, ["compare", "1", "2", "--db=both.db", *gating]),
        Step("show a run", ["show", "2", "--db=both.db", *chance.choice([[], ["-v"]])], writes=()),
        Step("save a baseline file", ["merge", "base.db", "--db=base.db", "--save=base.json"], ("base.json",)),
        Step("save a baseline file", ["merge", "new.db", "--db=new.db", "--save=new.json"], ("new.json",)),
        Step("compare a run with a file", ["compare", "base.json", "2", "--db=both.db", *gating], needs=("base.json",)),
        Step("compare two files", ["compare", "base.json", "new.json", *gating], needs=("base.json", "new.json")),
        Step("accept into a file", accept, ("accepted.json",), needs=("base.json",)),
        Step("merge and gate shards", ["merge", *shards, "--db=both.db", "--baseline=1", *gating]),
        Step("export a stored verdict", ["export", "--db=both.db", "-o", "report.md"], ("report.md",)),
        Step(SECOND_GATE, ["export", "--baseline=1", "--db=both.db", *policy, "-o", "report.json"]),
    ]


def copy_in_their_format(source, their_empty_database, target):
    """Copy a database, with those columns that the other release's format has."""
    shutil.copy(their_empty_database, target)
    with closing(sqlite3.connect(target)) as db, db:
        db.execute("ATTACH ? AS ours", [str(source)])
        for table in ("runs", "pass_lists", *runs.PART_TABLES):
            columns = ", ".join(
                name for (name,) in db.execute("SELECT name FROM pragma_table_info(?, 'main')", [table])
            )
            db.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM ours.{table}")


def check_pair(case, chance, other, this, tally):
    """Have both releases judge one generated pair. Its files are kept only if they disagree."""
    write_pair(chance, this.folder / case, this.folder / "empty.db")
    (other.folder / case).mkdir()
    for path in (this.folder / case).iterdir():
        copy_in_their_format(path, other.folder / "empty.db", other.folder / case / path.name)
    differences_before = tally.differences
    for step in steps_for_pair(chance):
        if not all((release.folder / case / name).exists() for release in (other, this) for name in step.needs):
            continue
        if "accepted.json" in step.writes:
            for release in (other, this):
                shutil.copy(release.folder / case / "base.json", release.folder / case / "accepted.json")
        theirs = other.take_step(case, step)
        ours = this.take_step(case, step)
        if step.name == SECOND_GATE and set_aside_kept_suspects(theirs["report.json"], ours["report.json"]):
            tally.exempt[KEPT_SUSPECTS] += 1
        if VERDICT_BEFORE_REFUSAL.search(ours["terminal"]) and not VERDICT_BEFORE_REFUSAL.search(theirs["terminal"]):
            ours["terminal"] = VERDICT_BEFORE_REFUSAL.sub("", ours["terminal"])
            tally.exempt[SHOWN_VERDICT] += 1
        tally.compare(f"{case}, `{' '.join(step.arguments)}`", theirs, ours)
        tally.commands[step.name] += 1
        if step.name == MAIN_COMPARISON:
            tally.count_report(theirs["report.json"])
    if tally.differences == differences_before:
        shutil.rmtree(this.folder / case)
        shutil.rmtree(other.folder / case)


def record_suite(release, source):
    """Record a copy of a real suite with one release, which saves it as own.json. Return the copy's folder."""
    folder = release.folder / source.name
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    options = ["--compile-timing-save=own.json", "--compile-timing-report=recorded.json"]
    done = release.run(folder, "-m", "pytest", "-q", "-p", "compiletime", *options)
    if done.returncode:
        sys.exit(f"{release.package} could not record {source.name}:\n{done.stdout}{done.stderr}")
    return folder


def identities(folder):
    """Return all that says who the kernels of a recorded suite are, without their costs."""
    fields = ("kernel_id", "compiler", "kernel", "signature", "file", "line", "internal", "test", "parent_id", "cache")
    compilations = []
    for compilation in json.loads((folder / "recorded.json").read_text())["compilations"]:
        compilations.append({name: compilation[name] for name in fields})
    digests = re.findall(r'"code": ?"([^"]*)"', (folder / "own.json").read_text())
    return {"compilations": compilations, "code digests": sorted(digests)}


def check_real_suite(label, source, other, this, tally):
    """Record a suite with both releases, compare its kernels, and gate each run against the other's baseline."""
    their_folder = record_suite(other, source)
    our_folder = record_suite(this, source)
    theirs = identities(their_folder)
    tally.compare(label, theirs, identities(our_folder))
    if not theirs["code digests"]:
        tally.differ(f"{label}: the baseline file holds no code digest")
    print(f"{label}: {len(theirs['compilations'])} compilations, {len(theirs['code digests'])} code digests")

    shutil.copy(their_folder / "own.json", our_folder / "foreign.json")
    shutil.copy(our_folder / "own.json", their_folder / "foreign.json")
    step = Step("gate", ["compare", "foreign.json", "1", *REPORTS])
    for direction, release in (("this run, other baseline", this), ("other run, this baseline", other)):
        report = release.take_step(source.name, step)["report.json"]
        # One measurement of time can be slow by chance. Work and counts are exact.
        exact = [finding["name"] for finding in report["findings"] if finding["basis"] != "time"]
        matched = f"{report['compared']} of {report['kernels']} kernels matched"
        print(f"  {direction}: {matched}, {len(exact)} findings by work or count")
        if exact or report["compared"] != report["kernels"]:
            tally.differ(f"{label}, {direction}: {matched}, with the findings {exact}")


def listed(counts):
    return ", ".join(f"{number:,} {name}" for name, number in counts.most_common())


def print_pairs(tally, options):
    print(f"{options.pairs:,} pairs from seed {options.seed}, {tally.commands.total():,} commands in each release")
    for name, number in tally.commands.items():
        print(f"  {number:5}  {name}")
    print(f"verdicts on the stored runs: {listed(tally.verdicts)}")
    print(f"with {listed(tally.remarks)} and {tally.findings.total():,} findings:")
    print(f"  {'scope':9}{'basis':7}{'cause':15}{'regressed':>10}{'inconclusive':>14}{'improved':>10}")
    for scope, basis, cause in sorted({key[:3] for key in tally.findings}):
        regressed = tally.findings[scope, basis, cause, "regressed"]
        inconclusive = tally.findings[scope, basis, cause, "inconclusive"]
        improved = tally.findings[scope, basis, cause, "improved"]
        print(f"  {scope:9}{basis:7}{cause:15}{regressed:10}{inconclusive:14}{improved:10}")


def check_all(options, other, this):
    """Run every check, print what was compared, and return the number of differences."""
    if other.package == this.package:
        sys.exit(f"both interpreters import {this.package}; give one that holds another release")
    tally = Tally()
    for release in (other, this):
        release.run(release.folder, "-c", MAKE_EMPTY_DATABASE).check_returncode()
    for number in range(options.pairs):
        chance = random.Random(f"{options.seed}/{number}")
        check_pair(f"pair-{number}", chance, other, this, tally)
    if options.pairs:
        print_pairs(tally, options)
    if not options.no_recording:
        for label, source in REAL_SUITES.items():
            check_real_suite(label, source, other, this, tally)
    for exemption, outputs in tally.exempt.items():
        print(f"exempt: {exemption} (outputs: {outputs:,})")
    print(f"differences: {tally.differences}")
    return tally.differences


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=Path, help="an interpreter that holds the other release")
    parser.add_argument("--pairs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-recording", action="store_true", help="leave out the real suites, which need numba-cuda")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and keep the pairs that differ")
    options = parser.parse_args()
    if not options.python.is_file():
        parser.error(f"there is no interpreter {options.python}")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).resolve()
        scratch.mkdir(exist_ok=True)
        with (
            closing(Release(options.python.absolute(), scratch / "other")) as other,
            closing(Release(sys.executable, scratch / "this", python_path=str(HERE.parent))) as this,
        ):
            found = check_all(options, other, this)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
