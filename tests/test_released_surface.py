"""A program that was written against a release keeps working. Never edit a list in released/: add one."""

import json
import shutil
from pathlib import Path

import pytest
import surface
from packaging.version import Version
from programs import cli

from pytest_compiletime import __version__

RELEASED = Path(__file__).parent / "released"
SAMPLES = Path(__file__).parent / "formats" / "1"


def test_nothing_that_was_released_is_gone(project):
    releases = sorted(RELEASED.glob("*.txt"))
    assert releases
    current = set(surface.lines())
    for release in releases:
        gone = set(release.read_text(encoding="utf-8").splitlines()) - current
        assert sorted(gone) == [], release.name


def with_fields_of(released, value):
    """Return a JSON value without the fields that were added after a release."""
    if isinstance(released, dict):
        return {field: with_fields_of(released[field], value[field]) for field in released}
    if isinstance(released, list):
        return [with_fields_of(*pair) for pair in zip(released, value, strict=True)]
    return value


def test_a_stored_run_exports_with_the_values_that_its_release_gave(project):
    shutil.copy(SAMPLES / "timings.db", "sample.db")
    released = json.loads((SAMPLES / "report.json").read_text(encoding="utf-8"))
    exported = json.loads(cli("export", "--db", "sample.db").stdout)
    assert with_fields_of(released, exported) == released


@pytest.mark.parametrize(
    ("args", "code"),
    [(["compare", "main", "3"], 0), (["compare", "1", "3"], 1), (["compare", "1", "99"], 2), (["show", "3"], 0)],
    ids=["passed", "regressed", "bad input", "showing a failure"],
)
def test_the_commands_exit_codes(project, args, code):
    shutil.copy(SAMPLES / "timings.db", "sample.db")
    assert cli(*args, "--db", "sample.db").ret == code


@pytest.mark.parametrize(
    ("flags", "code"),
    [([], 0), (["--compile-timing-fail-on=no-baseline"], 1), (["--compile-timing-baseline=absent"], 4)],
    ids=["passed", "the gate failed", "bad input"],
)
def test_pytests_exit_codes(project, flags, code):
    project.write(test_it="def test_it(): pass")
    assert project.pytest("--compile-timing", *flags).ret == code


def test_the_version_is_above_every_release_and_has_a_section_in_the_changelog():
    versions = [Version(path.stem.partition("-")[0]) for path in RELEASED.glob("*.txt")]
    assert Version(__version__) > max(versions)
    assert f"## {__version__}\n" in (RELEASED.parents[1] / "CHANGELOG.md").read_text(encoding="utf-8")
