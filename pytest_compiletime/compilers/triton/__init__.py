"""Triton: its adapter, and its driver in a dry run."""
