"""`compiletime bisect`: finds the commit that brought in a regression, with one run a commit.

Start with `command.py`, which runs the two ends and then the commits between them. `aiming.py` chooses the regression
to follow, `target.py` measures it in each run, and `search.py` says which commit to run next.
"""
