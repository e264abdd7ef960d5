"""A run in the formats of other tools. The three trackers share their rows, which `series.py` names."""
