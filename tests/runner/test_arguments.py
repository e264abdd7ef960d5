"""The command line of a repeated run."""

import pytest

from pytest_compiletime.runner.rerun import without_outputs


def test_only_options_that_write_are_dropped():
    args = ["--html", "a.html", "--junit-xml=b.xml", "--lf", "-k", "html", "--backend=gpu", "tests"]
    assert without_outputs(args) == ["-k", "html", "--backend=gpu", "tests"]


@pytest.mark.parametrize("option", ["--debug", "--benchmark-histogram"])
def test_an_optional_value_goes_with_its_option_and_is_no_test_path(option):
    assert without_outputs([option, "log.txt", "tests"]) == ["tests"]
    assert without_outputs([f"{option}=log.txt", "tests"]) == ["tests"]
    assert without_outputs([option, "-k", "one", "tests"]) == ["-k", "one", "tests"]
    assert without_outputs(["tests", option]) == ["tests"]
