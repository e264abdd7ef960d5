"""Follows compile time over many runs. Like the gate, it reads no file and writes no sentence.

`timeline.py` picks one run for each commit, `trends.py` follows their figures, and `steps.py` tells a step from creep.
`series.py` reduces one run to the figures that outside trackers follow.
"""
