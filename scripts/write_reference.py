"""Writes the reference of pytest's flags and of the commands from the code. A test fails if it is out of date."""

import inspect
import re
import textwrap
from pathlib import Path

import click

from pytest_compiletime import plugin
from pytest_compiletime.commands import main

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "reference"
NOTICE = "<!-- Written by scripts/write_reference.py. Edit that, or the help texts in the code. -->"

FLAGS = """\
# pytest's flags

Any of these flags switches the plugin on, except `--no-compile-timing`. Of the ini keys, only `compile_timing = true`
does. A key for a flag with no value takes `true` or `false`. [Options](../options.md) says how to use them.
"""
COMMANDS = """\
# Commands

The `compiletime` command sets a project up, and works with recorded runs.

- `--db` defaults to the nearest `.compiletime/timings.db`, in the current folder or above it.
- `RUN` is a run's number or its UUID. It defaults to the last run.
- The exit status is 1 for a failed gate, and 2 for an error.
- `--threshold`, `--min-delta`, `--net-threshold`, `--ignore`, `--basis`, `--fail-on` and `--report` mean the same as
  [pytest's flags](options.md) of those names.
- If a baseline has several setups, `compare` gives the gravest of the verdicts on those of `NEW`, and `export` takes
  the first.
"""
# The page that says more about each command.
GUIDES = {
    "ab": "../why.md#is-it-really-slower",
    "accept": "../baselines.md#accepting-a-change",
    "advise": "../why.md#how-do-i-compile-less",
    "audit-cache": "../why.md#does-my-cache-work",
    "backfill": "history.md#recording-the-past",
    "bisect": "../why.md#which-commit-did-it",
    "compare": "../reports.md#write-a-report",
    "dashboard": "dashboard.md",
    "doctor": "versions.md#older-and-newer-compilers",
    "explain": "../why.md#which-line-is-slow",
    "export": "exports.md",
    "init": "init.md",
    "merge": "scale.md#shards",
    "prune": "scale.md#pruning",
    "resolve": "../baselines.md#merging-branches",
    "run": "../scripts.md",
    "setups": "../baselines.md#several-setups",
}


class Flags:
    """Takes the place of pytest's parser, and keeps what the plugin adds to it."""

    def __init__(self):
        self.flags = []
        self.keys = set()

    def getgroup(self, *_):
        return self

    def addoption(self, flag, *, help, metavar=None, **_):
        self.flags.append((flag, metavar, help.replace("%%", "%")))

    def addini(self, key, *_, **__):
        self.keys.add(key)


def markdown(text):
    """Return a help text with its flags and globs as code, so that Markdown leaves them alone."""
    return re.sub(r"`[^`]*`|(?<![\w-])(--[\w-]*|\*\.\w+)", lambda found: f"`{found[0].strip('`')}`", text)


def row(*cells):
    return "| " + " | ".join(cells) + " |"


def code(text):
    """Return a table's cell as code. GitHub and the site agree on a bar inside it only if that is an entity."""
    return f"<code>{text.replace('|', '&#124;')}</code>" if "|" in text else f"`{text}`"


def flags_page():
    parser = Flags()
    plugin.pytest_addoption(parser)
    lines = [FLAGS, NOTICE, "", "| flag | ini key | meaning |", "|---|---|---|"]
    for flag, value, text in parser.flags:
        key = flag.removeprefix("--").replace("-", "_")
        meaning = markdown(text).replace("|", "&#124;")
        lines.append(row(code(f"{flag}={value}" if value else flag), code(key) if key in parser.keys else "", meaning))
    return "\n".join(lines) + "\n"


def command_section(name):
    command = main.get_command(None, name)
    context = click.Context(command, info_name=name)
    usage = " ".join(["compiletime", name, *command.collect_usage_pieces(context)])
    lines = [f"## `compiletime {name}`", "", "```text", usage, "```", ""]
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        lines += [textwrap.fill(markdown(paragraph), 120, break_on_hyphens=False), ""]
    if name in GUIDES:
        lines += [f"See [more about `{name}`]({GUIDES[name]}).", ""]
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    if options:
        lines += ["| option | meaning |", "|---|---|"]
        for option in options:
            names, text = option.get_help_record(context)
            text = re.sub(r"\s+\[(.*)\]$", r" (\1)", text)  # click's "[default: 10%]" would read as a link
            lines.append(row(code(names), markdown(text).replace("|", "&#124;").replace("<", "&lt;")))
        lines.append("")
    return "\n".join(lines)


def pages():
    """Return the text of each generated page, by its path."""
    sections = [command_section(name) for name in main.list_commands(None)]
    return {FOLDER / "options.md": flags_page(), FOLDER / "commands.md": "\n".join([COMMANDS, NOTICE, "", *sections])}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
