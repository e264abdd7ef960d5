"""The immutable records and enums that the other packages pass along.

`store/` maps these records to their stored forms, mostly by the names of their fields, so renaming or reordering one
can break a file. `tests/store/test_formats.py` guards against that. Records are named tuples, which are the cheapest to
define, to build and to hold. Every recorded run pays for defining them.
"""
