"""Compares a run with a baseline. It reads no file, starts no process and writes no sentence.

Start with `pipeline.py`, which calls the stages in order:

1. `snapshot.py` takes test order, workers and repeats out of a run.
2. `match/` decides which entry of the run is which entry of the baseline.
3. `attribute/` turns each difference into seconds, and charges it to the kernel that caused it.
4. `rules/` makes findings of the charges that exceed the user's limits.
5. `verdict.py` sums the findings up, and says what could not be compared.

The stages share `setups.py` (what two runs can compare), `selection.py` (which tests a run was asked for) and
`pricing.py` (work into seconds). `compact.py` only saves memory.
"""
