"""All of the bundled compiler's uses of numba and numba-cuda, their private names included.

`build.py` compiles and links. `numba_state.py`, `extensions.py` and `linking.py` only read what numba holds, and import
none of it, since a cache hit needs them. The other modules hook numba-cuda on import, through `ownership.py`.
"""
