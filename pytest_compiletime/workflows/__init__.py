"""What the plugin and the commands do. Each workflow joins the recorder, the gate, the store and the reports.

`recording.py` records a run and `finish.py` ends one. The others are named after their command. `baselines.py`,
`outputs.py`, `rerun.py`, `sides.py`, `git.py` and `units.py` serve several of them.
"""
