"""The immutable records and enums that the other packages pass along.

Nothing here is a file format. `store/` and `record/wire.py` map these records to their stored forms field by field, so
a field can be added or renamed without breaking a file. Records that come by the hundred thousand are named tuples,
which are the cheapest to build and hold.
"""
