"""Says what to change so that a suite compiles less. `ranking.py` has the entry point."""
