"""Follows compile time over many runs. Like the gate, it reads no file and writes no sentence.

`timeline.py` orders the runs, `trends.py` follows their figures, and `steps.py` tells a step from creep. `events.py`
gathers what happened at each commit. `series.py` reduces one run to the figures that outside trackers follow.
"""
