"""The module names by which one release starts a run under another.

`compiletime ab` and `explain` can be given another interpreter, which may hold an older or a newer release. Every
release asks for the two plugins in this folder, so their names never change. The code is in `plugin/`.
"""
