"""Runs the `compiletime` command for `python -m pytest_compiletime`."""

from pytest_compiletime.commands import main

main(prog_name="compiletime")
