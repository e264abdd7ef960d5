"""What a compiled kernel takes (`parameters.py`), and packing a launch's arguments to match (`arguments.py`)."""
