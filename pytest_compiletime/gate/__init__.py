"""Compares a run with a baseline. It reads no file, starts no process and writes no sentence.

Start with `pipeline.py`, which calls the stages in order:

1. `snapshot.py` takes test order, workers and repeats out of a run. `steps.py` joins a kernel's steps for it.
2. `match/` decides which entry of the run is which entry of the baseline.
3. `attribute/` turns each difference into seconds, and charges it to the kernel that caused it.
4. `rules/` makes findings of the charges that exceed the user's limits.
5. `verdict.py` sums the findings up, and says what could not be compared. `figures.py` adds the reports' figures.

The stages share `setups.py` (what two runs can compare), `selection.py` (which tests a run was asked for) and
`pricing.py` (work into seconds). `compact.py` only saves memory.

docs/gate.md defines the words that users see. The code has these as well:

entry        One kernel, one build or the run's startup, in a snapshot. It has one or more members.
occurrence   One compilation of an entry, with the process that it happened in.
pair         A member of the baseline, and the member of the run that corresponds to it.
extra        A compilation that the run has and the baseline does not.
account      The seconds that are charged to one kernel, function or build. The ledger holds all accounts.
pool         Small new accounts that are judged by their sum, such as all new kernels of one test.
pace         The CPU time of the reference loop during a compilation. A higher pace means a slower machine.
steady time  Busy time on the CPU plus blocked time, as in a sleep. It leaves out waiting for a CPU.
internal     Is one of the compiler's own helpers.
stepwise     Comes from a compiler that caches each step separately.
inherited    The options that a callee took over from its first caller.
"""
