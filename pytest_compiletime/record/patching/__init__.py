"""The one way in which this package changes other code.

`targets.py` replaces an attribute, and `imports.py` waits for a module to be imported. Nothing else assigns to an
attribute of another package's module or class in order to wrap it.
"""
