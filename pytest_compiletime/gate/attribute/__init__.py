"""Stage 3: turns each difference into seconds, and charges it to the one kernel, function or build that caused it.

`charges.py` has the stage's function.
"""
