"""The kernel cache: what it holds (`artifact.py`), its two levels (`levels.py`) and its files (`disk.py`)."""
