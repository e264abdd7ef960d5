"""Loads the plugin of a repeated run."""

pytest_plugins = ["pytest_compiletime.plugin.repeat"]
