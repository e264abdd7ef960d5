"""Compares a run with a baseline. It reads no file and starts no process.

Other packages import only the names at the end of this file. Start with `pipeline.py`, which calls the stages in order:

1. `snapshot.py` takes test order, workers and repeats out of a run.
2. `match/` follows the tests through moves, and decides which entry of the run is which entry of the baseline.
3. `attribute/` turns each difference into seconds, and charges it to the kernel that caused it.
4. `rules/` makes findings of the charges that exceed the user's limits.
5. `verdict.py` sums the findings up, with what `share.py` and `notes.py` say could not be compared, and
   says whether the baseline needs refreshing. `figures.py` adds the reports' figures.

Before them, `nearest.py` chooses among a baseline's setups.

The stages share `setups.py` (what two runs can compare), `selection.py` (what became of each test),
`pricing.py` (work into seconds), `alone.py` (what a kernel costs in a fresh process) and `patterns.py`. `compact.py`
only saves memory, and `duplicates.py` says which compilations the reports leave out.

docs/reference/glossary.md defines the words that users see. The code has these as well:

entry        One kernel, one build or the run's startup, in a snapshot. It has one or more members.
occurrence   One compilation of an entry, with the process that it happened in.
pair         A member of the baseline, and the member of the run that corresponds to it.
extra        A compilation that the run has and the baseline does not.
fate         What has become of a test of the baseline, such as that it passed, was skipped or was deleted.
gap          A share of the baseline's time that should have been compared and was not, with the cause.
account      The seconds that are charged to one kernel, function or build. The ledger holds all accounts.
pool         Small new accounts that are judged by their sum, such as all new kernels of one test.
pace         The CPU time of the reference loop during a compilation. A higher pace means a slower machine.
steady time  Busy time on the CPU plus blocked time, as in a sleep. It leaves out waiting for a CPU.
internal     Is one of the compiler's own helpers.
stepwise     Comes from a compiler that caches each step separately.
rough        Has work that varies a little from run to run, and so has a margin.
inherited    The options that a callee took over from its first caller.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_compiletime.gate.alone import FirstCall as FirstCall
    from pytest_compiletime.gate.alone import first_calls as first_calls
    from pytest_compiletime.gate.attribute.accounts import Ledger as Ledger
    from pytest_compiletime.gate.attribute.accounts import PairedAccount as PairedAccount
    from pytest_compiletime.gate.attribute.accounts import seconds_of as seconds_of
    from pytest_compiletime.gate.attribute.accounts import times_per_member as times_per_member
    from pytest_compiletime.gate.attribute.charges import charge as charge
    from pytest_compiletime.gate.attribute.charges import reachable as reachable
    from pytest_compiletime.gate.compact import compacted as compacted
    from pytest_compiletime.gate.duplicates import find_duplicates as find_duplicates
    from pytest_compiletime.gate.match.entries import pair_up as pair_up
    from pytest_compiletime.gate.match.members import is_one_function as is_one_function
    from pytest_compiletime.gate.match.missing import DrawnFunctions as DrawnFunctions
    from pytest_compiletime.gate.match.missing import why_missing as why_missing
    from pytest_compiletime.gate.match.result import Matching as Matching
    from pytest_compiletime.gate.match.result import Pair as Pair
    from pytest_compiletime.gate.match.tests import find_moves as find_moves
    from pytest_compiletime.gate.match.tests import followed as followed
    from pytest_compiletime.gate.match.tests import with_moves as with_moves
    from pytest_compiletime.gate.nearest import nearest_setup as nearest_setup
    from pytest_compiletime.gate.no_baseline import without_baseline as without_baseline
    from pytest_compiletime.gate.notes import users_names as users_names
    from pytest_compiletime.gate.patterns import matches_any as matches_any
    from pytest_compiletime.gate.pipeline import Growth as Growth
    from pytest_compiletime.gate.pipeline import Live as Live
    from pytest_compiletime.gate.pipeline import Paired as Paired
    from pytest_compiletime.gate.pipeline import Stored as Stored
    from pytest_compiletime.gate.pipeline import compare as compare
    from pytest_compiletime.gate.pipeline import compare_stored as compare_stored
    from pytest_compiletime.gate.pipeline import decided_by_fresh_runs as decided_by_fresh_runs
    from pytest_compiletime.gate.pipeline import growth_between as growth_between
    from pytest_compiletime.gate.pricing import has_same_work as has_same_work
    from pytest_compiletime.gate.pricing import total_native_allocations as total_native_allocations
    from pytest_compiletime.gate.pricing import total_rough_work as total_rough_work
    from pytest_compiletime.gate.pricing import total_work as total_work
    from pytest_compiletime.gate.rules.interleaved import MIN_ROUNDS as MIN_ROUNDS
    from pytest_compiletime.gate.rules.interleaved import Round as Round
    from pytest_compiletime.gate.rules.interleaved import judge_rounds as judge_rounds
    from pytest_compiletime.gate.rules.interleaved import seems_slower as seems_slower
    from pytest_compiletime.gate.rules.limits import limits_for as limits_for
    from pytest_compiletime.gate.rules.margins import MARGINS as MARGINS
    from pytest_compiletime.gate.rules.order import possible_effect as possible_effect
    from pytest_compiletime.gate.rules.time import CONFIRMATIONS as CONFIRMATIONS
    from pytest_compiletime.gate.rules.work import moved_past_limit as moved_past_limit
    from pytest_compiletime.gate.selection import Fate as Fate
    from pytest_compiletime.gate.selection import TestOverlap as TestOverlap
    from pytest_compiletime.gate.selection import file_of as file_of
    from pytest_compiletime.gate.selection import function_of_test as function_of_test
    from pytest_compiletime.gate.selection import would_run as would_run
    from pytest_compiletime.gate.setups import Purpose as Purpose
    from pytest_compiletime.gate.setups import can_compare as can_compare
    from pytest_compiletime.gate.setups import differences as differences
    from pytest_compiletime.gate.setups import setup_name as setup_name
    from pytest_compiletime.gate.setups import upgrades as upgrades
    from pytest_compiletime.gate.snapshot import by_function as by_function
    from pytest_compiletime.gate.snapshot import in_one_process as in_one_process
    from pytest_compiletime.gate.snapshot import occurrences_of as occurrences_of
    from pytest_compiletime.gate.snapshot import take_snapshot as take_snapshot

# The modules of those names, each after the ones that it imports.
_MODULES = (
    "no_baseline",
    "compact",
    "pricing",
    "snapshot",
    "duplicates",
    "alone",
    "patterns",
    "setups",
    "nearest",
    "selection",
    "match.tests",
    "match.history",
    "match.result",
    "match.members",
    "match.missing",
    "match.entries",
    "attribute.accounts",
    "attribute.charges",
    "rules.limits",
    "rules.margins",
    "rules.order",
    "rules.rough",
    "rules.work",
    "rules.time",
    "notes",
    "pipeline",
    "rules.interleaved",
)
_FILES = {name.removesuffix(".py") for name in os.listdir(__path__[0])}  # Python asks for these before it imports them

if not TYPE_CHECKING:  # or mypy would take any name

    def __getattr__(name: str) -> Any:
        """Import only as much as a name needs. A run with no baseline never pays for the stages."""
        if not name.startswith("_") and name not in _FILES:
            for module in _MODULES:
                names = vars(importlib.import_module(f"{__name__}.{module}"))
                if name in names:
                    globals()[name] = names[name]
                    return names[name]
        raise AttributeError(f"the gate has no {name}")
