"""Reads and writes the SQLite database and baseline files. It decides nothing about what it holds.

Each format version has a folder, such as `format1/`, that maps the model to that format's fields and back by name.
"""
