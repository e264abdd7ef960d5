"""Runs things: a recording in this process, pytest in a fresh one, worktrees, git and scratch folders."""
