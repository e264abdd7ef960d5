"""Loads the plugin that profiles one kernel."""

pytest_plugins = ["pytest_compiletime.plugin.profiling"]
