"""The immutable records and enums that the other packages pass along.

Nothing here is a file format. `store/` maps these records to their stored forms, and the samples in `tests/formats/`
guard those. Records are named tuples, which are the cheapest to define, to build and to hold. Every recorded run pays
for defining them.
"""
