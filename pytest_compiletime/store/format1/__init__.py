"""Format 1 of the database and of the baseline file.

It is released, so the names, types and defaults of these structs must never change. A field that holds its default is
left out of the JSON, and a field that is not listed is passed over when reading.
"""
