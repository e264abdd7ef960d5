"""What is particular to each compiler: its adapter, and for a GPU compiler its stand-in for a missing device.

A compiler is one folder, whose `__init__.py` is its manifest: an `api.Adapter`. Every recorded run imports all the
manifests, so they name their code as text. A compiler with no variable that moves its cache alone gets a COMPILETIME_
one, which its adapter reads. `registry.py` lists the manifests, and installs each adapter once the user's code imports
its compiler. This file stays empty, since every child process of a test imports it.
"""
