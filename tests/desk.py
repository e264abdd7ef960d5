"""Saves, gates and accepts made-up runs in a folder, through the workflows that pytest and the commands use."""

from datetime import UTC, datetime

from programs import cli

from pytest_compiletime.baselines import finish
from pytest_compiletime.baselines.lookup import Baselines
from pytest_compiletime.gate import pipeline
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.verdicts import Judged, Policy
from pytest_compiletime.store import database


class Desk:
    """One project with one baseline. Commands run in the current folder."""

    def __init__(self, folder, baseline="b.json", db=None):
        self.reference = Reference.parse(baseline)
        self.baselines = Baselines(db or folder / database.DEFAULT, folder)
        self.file = folder / baseline

    def save(self, run):
        _, kept = self._finish(run, finish.Request(self.baselines, Policy(), save=self.reference))
        assert kept.refusal is None, kept.refusal
        return kept

    def gate(self, run, **policy):
        return self._finish(run, finish.Request(self.baselines, Policy(**policy), baseline=self.reference))[0]

    def accept(self, *args, reason="worth it"):
        return cli("accept", "--db", self.baselines.db, "--reason", reason, *args)

    def setups(self):
        return self.baselines.load(self.reference).setups

    def reasons(self):
        return {note.reason for snapshot in self.setups().values() for note in snapshot.accepted}

    def _finish(self, run, request):
        run = run._replace(info=run.info._replace(started=datetime.now(UTC).isoformat(timespec="seconds")))
        finish.check(request)
        plan = finish.prepare(request, run.info)
        run, comparison = finish.judge(
            plan, run, lambda run, base, name: Judged(run, pipeline.compare(base, run, request.policy, name))
        )
        kept = finish.keep(plan, run, comparison)
        assert kept.failures == []
        return comparison, kept
