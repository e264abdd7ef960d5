"""A seeded state machine plays a team that shares one baseline file, with real git and made-up compilations."""

import itertools
import json
import random
import subprocess
import uuid
from datetime import UTC, datetime

import pytest
from desk import Desk
from generated import blamed, kernel, run

from pytest_compiletime.commands import accept, resolve

SETUPS = {"3.11.7": 1.0, "3.12.3": 1.3}  # each Python has other work for the same code
SIGNATURES = ("(float64)", "(float32)", "(int64)")


class Team:
    """The project has one file for each function. It says how large the function is, and which tests call it."""

    def __init__(self, project, rng):
        self.project, self.git, self.rng = project, project.git, rng
        self.desk = Desk(project.path)
        self.numbers = itertools.count()
        self.reasons = set()
        self.git("init", "-q", "-b", "main")
        (project.path / ".gitignore").write_text("tox.ini\n")
        for _ in range(6):
            self.add_function()
        for python in SETUPS:
            self.desk.save(self.run(python))
        self.commit()

    def functions(self):
        return {path.stem: json.loads(path.read_text()) for path in sorted(self.project.path.glob("*.code"))}

    def write(self, name, code):
        (self.project.path / f"{name}.code").write_text(json.dumps(code))

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Change", "--allow-empty")

    def run(self, python, left_out=(), skipped=()):
        """Return what the suite would record. Whichever test needs something first pays for it."""
        spans, compiled, tests = [], set(), []
        for name, code in self.functions().items():
            for test, signature in code["tests"].items():
                if test in left_out or test in skipped:
                    continue
                tests.append(test)
                if (name, signature) in compiled:
                    continue
                compiled.add((name, signature))
                work, source = code["size"] * SETUPS[python], f"{name} {code['size']} {python}"
                spans.append(kernel(f"lib.{name}", test, work=work, signature=signature, source=source))
                # As with numba, some callers have a shared helper compiled once more.
                if code["helper"] and (name, "helper") not in compiled:
                    compiled.add((name, "helper"))
                    spans.append(kernel("numba.shared", test, 0.05, work=SETUPS[python], parent=spans[-1]))
        selection = {"filters": "-k some", "left_out": list(left_out)} if left_out else {"left_out": []}
        outcomes = dict.fromkeys(skipped, "skipped")
        made = run(*spans, tests=tests, outcomes=outcomes, environment={"python": python}, **selection)
        return made._replace(info=made.info._replace(uuid=str(uuid.UUID(int=self.rng.getrandbits(128)))))

    # Each of these changes one function, and returns its name.

    def add_function(self, _=None):
        name = f"f{next(self.numbers):03}"  # the new functions of two branches are neighbours
        self.write(name, {"size": 4, "helper": self.rng.random() < 0.5, "tests": {}})
        self.add_test(name)
        return self.add_test(name)

    def add_test(self, name):
        code = self.functions()[name]
        code["tests"][f"t.py::test_{next(self.numbers):03}"] = self.rng.choice(SIGNATURES)
        self.write(name, code)
        return name

    def delete_test(self, name):
        code = self.functions()[name]
        if len(code["tests"]) > 1:
            del code["tests"][self.rng.choice(list(code["tests"]))]
        self.write(name, code)
        return name

    def retype(self, name):
        code = self.functions()[name]
        code["tests"][self.rng.choice(list(code["tests"]))] = self.rng.choice(SIGNATURES)
        self.write(name, code)
        return name

    def resize(self, name, factor=None):
        code = self.functions()[name]
        self.write(name, code | {"size": code["size"] * (factor or self.rng.choice((0.5, 2)))})
        return name

    def accept(self, python, **narrowing):
        """Gate, accept whatever there is, and check that the same run passes then."""
        self.desk.gate(self.run(python, **narrowing))
        reason = f"reason {next(self.numbers)}"
        done = self.desk.accept(reason=reason)
        if done.ret == 0:
            self.reasons.add(reason)
        else:
            assert "nothing to accept" in done.text or (narrowing and "others may need it" in done.text)
        again = self.desk.gate(self.run(python, **narrowing))
        assert (again.verdict, again.new_tests) == ("pass", []) or "skipped" in narrowing
        assert [each for each in again.findings if not (narrowing and each.cause == "dropped")] == []
        assert not again.stale

    def pull_request(self, branch, name):
        """Change one function on a new branch, and accept that under each setup."""
        self.git("checkout", "-qB", branch, "main")
        before = self.functions()[name]
        step = self.rng.choice([self.add_function, self.add_test, self.delete_test, self.retype, *[self.resize] * 3])
        name = step(name)
        after = self.functions()[name]
        for python in SETUPS:
            narrowing = {}
            if step == self.resize and self.rng.random() < 0.5:
                tests = [test for code in self.functions().values() for test in code["tests"]]
                tests.remove(next(iter(after["tests"])))
                narrowing[self.rng.choice(["left_out", "skipped"])] = self.rng.sample(tests, len(tests) // 2)
            self.accept(python, **narrowing)
            assert blamed(self.desk.gate(self.run(python))) == []
            if step == self.resize and after["size"] < before["size"]:
                self.write(name, before)
                assert (f"lib.{name}", "more-work") in blamed(self.desk.gate(self.run(python)))
                self.write(name, after)
            if narrowing:
                self.accept(python)
        self.commit()

    def separate_changes(self):
        branches = ["one", "two", "three"]
        names = list(self.functions())
        first = self.rng.randrange(len(names) - len(branches) + 1)
        for branch, name in zip(branches, names[first:], strict=False):
            self.pull_request(branch, name)
        self.git("checkout", "-q", "main")
        for branch in branches:
            self.git("merge", "-q", "--no-edit", branch)

    def rival_changes(self):
        name = self.rng.choice(list(self.functions()))
        code = self.functions()[name]
        for branch, factor in (("one", 2), ("two", 3)):
            self.git("checkout", "-qB", branch, "main")
            self.resize(name, factor)
            for python in SETUPS:
                self.accept(python)
            self.commit()
        self.git("checkout", "-q", "main")
        self.git("merge", "-q", "one")
        with pytest.raises(subprocess.CalledProcessError):
            self.git("-c", f"merge.conflictStyle={self.rng.choice(['merge', 'diff3'])}", "merge", "-q", "two")
        self.write(name, code | {"size": code["size"] * 5})
        here, other = self.rng.sample(list(SETUPS), 2)
        done = resolve.resolve(self.desk.file, lambda: self.run(here))
        assert {each.partition(":")[0] for each in done.measured} == {f"lib.{name}"}
        self.reasons.add(resolve.REASON)
        assert self.desk.gate(self.run(here)).findings == []
        self.accept(other)
        self.commit()

    def save_again(self):
        python = self.rng.choice(list(SETUPS))
        others = {name: each for name, each in self.desk.setups().items() if each.info.environment.python != python}
        tests = [test for code in self.functions().values() for test in code["tests"]]
        self.desk.save(self.run(python, skipped=self.rng.sample(tests, 2)))
        assert {name: self.desk.setups()[name] for name in others} == others
        self.accept(python)
        self.commit()

    def check(self):
        assert self.desk.reasons() == self.reasons
        assert len(self.desk.setups()) == len(SETUPS)
        for python in SETUPS:
            verdict = self.desk.gate(self.run(python))
            assert (verdict.verdict, verdict.compared_share) == ("pass", 1)


@pytest.mark.parametrize("seed", range(6))
def test_a_team_shares_one_file(project, monkeypatch, seed):
    ticks = itertools.count(1_800_000_000)

    class Clock:
        """The time is part of what chooses a slot in the file, so it must repeat too."""

        @staticmethod
        def now(zone):
            return datetime.fromtimestamp(next(ticks), UTC)

    monkeypatch.setattr(accept, "datetime", Clock)
    monkeypatch.setattr(resolve, "datetime", Clock)
    team = Team(project, random.Random(seed))
    for _ in range(5):
        team.rng.choice([team.separate_changes] * 3 + [team.rival_changes, team.save_again])()
        team.check()
