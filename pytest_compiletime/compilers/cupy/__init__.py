"""CuPy: its adapter and its stand-in device."""
