"""Reads a line profile, sums it up by line, and finds the lines behind a regression."""
