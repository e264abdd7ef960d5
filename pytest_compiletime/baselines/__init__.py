"""Finds, saves and amends baselines. `finish.py` ends a run: it gates, stores, saves and reports it."""
