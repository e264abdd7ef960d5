"""What `compiletime accept` and `compiletime resolve` have done to a baseline, for the report to say."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.model.verdicts import Finding


class Taken(NamedTuple):
    """What one run changes in one setup of a baseline."""

    findings: Sequence[Finding] = ()
    further: Sequence[str] = ()  # the kernels and builds whose figures it takes, though no finding names them
    new_tests: Sequence[str] = ()
    of_new_tests: Sequence[str] = ()  # the kernels and builds that those bring
    outdated: Sequence[str] = ()  # what the run did not reach of the functions that grew
    is_new_setup: bool = False
    dropped: Sequence[str] = ()  # the functions and builds that it did not reach, and that the user has named
    still_unreached: Sequence[str] = ()  # those that the user has not
    left: Sequence[Finding] = ()  # those that it does not take
    unseen: Sequence[str] = ()  # what differs from the run only because the baseline has changed since

    @property
    def changes_something(self) -> bool:
        """Whether the baseline is any different for it."""
        taken = (self.findings, self.further, self.new_tests, self.of_new_tests, self.dropped)
        return any(taken) or self.is_new_setup


class Accepted(NamedTuple):
    """What `accept` does with one run."""

    baseline: str  # its name or its path
    setup: str
    run: str  # its number, and its database if there are several
    taken: Taken
    other_setups: Sequence[str] = ()  # those of the baseline that none of the runs is from


class Resolved(NamedTuple):
    """What `resolve` has done about the kernels and builds that the two sides disagree on."""

    measured: Sequence[str]  # each with its old and new figures
    unmeasured: Sequence[tuple[str, str]]  # the setup and the name of each that the fresh run says nothing about
    reasons: int
    regressions: Sequence[Finding]  # those of the fresh run against the resolved baseline
