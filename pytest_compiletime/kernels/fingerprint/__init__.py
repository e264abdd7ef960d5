"""Works out a job's cache key from all that can change its output. Start with `keys.py`.

A cache hit runs through here, so nothing in this folder imports numba, NumPy or CuPy.
"""
