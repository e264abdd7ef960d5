"""Collects less garbage in a process that lives for seconds. That saves a quarter of a run that imports a compiler."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
