"""Compares a run with a baseline. It reads no file, starts no process and writes no sentence.

Start with `pipeline.py`, which calls the stages in order:

1. `snapshot.py` takes test order, workers and repeats out of a run. `steps.py` joins a kernel's steps for it.
2. `match/` follows the tests through moves, and decides which entry of the run is which entry of the baseline.
3. `attribute/` turns each difference into seconds, and charges it to the kernel that caused it.
4. `rules/` makes findings of the charges that exceed the user's limits.
5. `verdict.py` sums the findings up, with what `share.py` and `notes.py` say could not be compared. `stale.py` says
   whether the baseline needs refreshing, and `figures.py` adds the reports' figures.

Before them, `nearest.py` chooses among a baseline's setups.

The stages share `setups.py` (what two runs can compare), `selection.py` (what became of each test),
`pricing.py` (work into seconds) and `patterns.py`. `compact.py` only saves memory.

docs/gate.md defines the words that users see. The code has these as well:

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
inherited    The options that a callee took over from its first caller.
"""
