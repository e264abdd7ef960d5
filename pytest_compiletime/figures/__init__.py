"""The one set of figures that every report shows. The reports choose and spell them, and add up nothing themselves.

`duplicates.py` says which compilations count, `totals.py` sums a run up, `changes.py` sets the gate's estimates beside
those sums, and `tree.py` nests them. The view `kernel_times` has the same figures. docs/reports.md defines them.
"""
