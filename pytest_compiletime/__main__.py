"""Runs the `compiletime` command for `python -m pytest_compiletime`."""

from pytest_compiletime.cli import main

main(prog_name="compiletime")
