"""Stage 2: decides which entry of the run is which entry of the baseline.

Cost that only moved from one test to another leaves no trace in the result. `entries.py` has the stage's function.
"""
