"""Lists the public surface, one fact a line. For a release, save its output as released/VERSION.txt.

It uses only that surface, so it runs under any release.
"""

import inspect
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import yaml

from pytest_compiletime import api, kernels
from pytest_compiletime.commands import main

# Prints the public names of each object that a fixture gives.
FIXTURE_PROBE = """
import json

def public(value):
    return [name for name in dir(value) if not name.startswith("_")]

def test_probe(compile_timer, kernel_compiler):
    with compile_timer.build("scene"):
        pass
    with open("fixtures.json", "w") as file:
        json.dump({"compile_timer": public(compile_timer), "kernel_compiler": public(kernel_compiler)}, file)
"""
SAMPLE = Path(__file__).parent / "formats" / "1" / "timings.db"


def lines():
    """Return the whole surface."""
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        (folder / "pytest.ini").write_text("[pytest]")
        (folder / "test_probe.py").write_text(FIXTURE_PROBE)
        found = [*plugin(folder), *views(folder / ".compiletime" / "timings.db"), *json_fields(folder)]
    return sorted({*found, *commands(), *queries(), *module("api", api), *module("kernels", kernels)})


def output(folder, *args):
    return subprocess.check_output([sys.executable, "-m", *args], cwd=folder, encoding="utf-8")


def plugin(folder):
    usage = output(folder, "pytest", "--help")
    for flag in re.findall(r"^  (--(?:no-)?compile-timing[\w-]*)", usage, re.MULTILINE):
        yield f"flag {flag}"
    for key in re.findall(r"^  (compile_timing\w*) \(", usage, re.MULTILINE):
        yield f"ini key {key}"
    for name in re.findall(r"^(\w*compile\w*) ", output(folder, "pytest", "--fixtures"), re.MULTILINE):
        yield f"fixture {name}"
    [arguments] = re.findall(r"@pytest.mark.compile_timing\((.*?)\):", output(folder, "pytest", "--markers"))
    for name in re.findall(r"(?:^|, )(\w+)", arguments):
        yield f"marker compile_timing takes {name}"
    output(folder, "pytest", "--compile-timing")
    for fixture, names in json.loads((folder / "fixtures.json").read_text()).items():
        for name in names:
            yield f"fixture {fixture} has {name}"


def views(path):
    with closing(sqlite3.connect(path)) as db:
        for (view,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall():
            for position, column in enumerate(db.execute(f"SELECT * FROM {view}").description):
                yield f"view {view} column {position} is {column[0]}"


def json_fields(folder):
    copy = shutil.copy(SAMPLE, folder / "sample.db")
    report = json.loads(output(folder, "pytest_compiletime", "export", "--db", copy))
    for field, value in report.items():
        yield f"JSON {field}"
        if field == "totals":
            yield from (f"JSON totals.{key}" for key in value)
            yield from (f"JSON totals.left_out.{key}" for key in value["left_out"])
        if isinstance(value, list):
            for item in value:
                if isinstance(item, dict):
                    yield from (f"JSON {field}[].{key}" for key in item)


def queries():
    settings = yaml.safe_load((Path(__file__).parents[1] / "dashboards" / "datasette.yml").read_text(encoding="utf-8"))
    for name in settings["databases"]["timings"]["queries"]:
        yield f"Datasette query {name}"


def commands():
    for name in main.list_commands(None):
        command = main.get_command(None, name)
        yield f"command {name}"
        for parameter in command.params:
            if parameter.param_type_name == "option":
                yield from (f"command {name} takes {spelling}" for spelling in parameter.opts)


def module(label, source):
    for name in source.__all__:
        value = getattr(source, name)
        yield f"{label}.{name}"
        if not inspect.isclass(value):
            continue
        if issubclass(value, BaseException):
            yield f"{label}.{name} is a {value.__base__.__name__}"
            continue
        if "__dataclass_fields__" in vars(value) or name == "KernelCompiler":
            yield from parameters(f"{label}.{name}", value)
        for attribute, member in vars(value).items():
            if not attribute.startswith("_"):
                yield f"{label}.{name}.{attribute}"
                if inspect.isfunction(member):
                    yield from parameters(f"{label}.{name}.{attribute}", member)


def parameters(label, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self" or parameter.name.startswith("_"):
            continue
        place = "by keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"at {position}"
        default = "" if parameter.default is parameter.empty else f", default {parameter.default!r}"
        yield f"{label} takes {parameter.name} {place}{default}"


if __name__ == "__main__":
    print(*lines(), sep="\n")
