"""Measures compilations and builds, in this process and its children. It works without pytest, and imports no compiler.

A hook (`hooks.py`) opens a span on the recorder (`recorder.py`). The thread's stack (`stack.py`) charges what the
meters (`meters.py`) read to whichever pass is on top. When the span ends it becomes a `Span` record (`finished.py`).
"""
