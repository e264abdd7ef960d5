"""What is particular to each compiler: its adapter, and for a GPU compiler its stand-in for a missing device.

`registry.py` lists the adapters, and installs each once the user's code imports its compiler. A compiler's private
names stand only in its own module or folder. This file stays empty, since every child process of a test imports it.
"""
