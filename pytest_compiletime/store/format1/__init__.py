"""Format 1 of the baseline file, and of the description of a run, which the database holds too.

It is released, so the names, types and defaults of its fields must never change. A field that holds its default is left
out of the JSON, and one that is not listed is passed over when reading. So an optional field can be added, as long as a
release that passes over it still reads the rest correctly.
"""
