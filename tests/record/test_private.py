import pytest

from pytest_compiletime.record.private import hidden


@pytest.mark.parametrize(
    ("name", "value", "text", "shown"),
    [
        ("TENANT", "acme-42", "(Literal[str]({}))", "(Literal[str](<env>))"),
        ("TENANT", "acme-42", "('{}_a.npy')", "('<env>_a.npy')"),
        ("DSN", "0123456789abcdefg", "(x{}y)", "(x<env>y)"),
        ("DOOR_PIN", "4242", "({0}, {0}4)", "(<env>, 24244)"),
        ("PASSWORD", "it's\\\"", "{!r}", "'<env>'"),
        ("BLOCK", "128", "(BLOCK={})", "(BLOCK=821)"),
    ],
)
def test_a_variables_value_is_hidden_unless_it_is_too_short(monkeypatch, name, value, text, shown):
    value = value[::-1]  # so that this file does not have it
    monkeypatch.setenv(name, value)
    assert hidden(text.format(value)) == shown


def test_so_are_its_parts_and_the_number_that_it_spells(monkeypatch):
    password, mask = "s3cret" * 2, 0xDEADBEEF
    monkeypatch.setenv("DATABASE_URL", f"postgres://user:{password}@db/x")
    monkeypatch.setenv("MASK", hex(mask))
    assert hidden(f"({password}, {mask})") == "(<env>, <env>)"


@pytest.mark.parametrize("value", ["release", "complex" + str(128), pytest.__name__ + "_compiletime"])
def test_what_the_code_has_too_is_the_same_with_and_without_the_variable(monkeypatch, value):
    monkeypatch.setenv("BUILD_TYPE", value)
    assert hidden(f"({value})") == f"({value})"
