"""The kernel cache: what it holds (`artifact.py`), and its two levels, in memory and on disk (`levels.py`)."""
