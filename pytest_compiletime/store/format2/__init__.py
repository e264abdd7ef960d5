"""Format 2 of the database (`rows`, `comparison`) and of a baseline (`records`, `layout`, `editing`).

A database in format 1 is migrated before it is read, so this is the only mapping of its rows. The migration adds
columns and rewrites no row. So each field that format 1 lacks has a default here.
"""
