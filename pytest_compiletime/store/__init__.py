"""Reads and writes the SQLite database and baseline files. It makes no verdict.

Each format version has a folder, such as `format1/`, that maps the model to that format's fields and back by name.
"""
