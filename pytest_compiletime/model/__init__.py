"""The immutable records and enums that the other packages pass along.

Nothing here is a file format. `store/` and `record/wire.py` map these records to their stored forms field by field, so
a field can be added or renamed without breaking a file. Records are named tuples, which are the cheapest to define, to
build and to hold. Every recorded run pays for defining them.
"""
