"""Works out from a line profile what to tell a kernel's author. Like the gate, it is pure and writes no sentence.

`tree.py` reads the profile. `breakdown.py` sums it up for `explain`, `blame.py` finds the lines behind a regression,
and `advice/` finds what to change.
"""
