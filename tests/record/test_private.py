import pytest

from pytest_compiletime.record.private import hidden


@pytest.mark.parametrize(
    ("name", "value", "text", "shown"),
    [
        ("TENANT", "acme-42", "(Literal[str](acme-42))", "(Literal[str](<env>))"),
        ("TENANT", "acme-42", "('acme-42_a.npy')", "('<env>_a.npy')"),
        ("DSN", "0123456789abcdefg", "(x0123456789abcdefgy)", "(x<env>y)"),
        ("DOOR_PIN", "4242", "(4242, 42424)", "(<env>, 42424)"),
        ("MASK", "0xDEADBEEF", "(3735928559)", "(<env>)"),
        ("PASSWORD", "it's\\\"", repr("it's\\\""), "'<env>'"),
        ("BLOCK", "128", "(BLOCK=128)", "(BLOCK=128)"),
        ("DTYPE", "complex128", "(complex128[::1])", "(complex128[::1])"),
        ("CI_PROJECT_NAME", "pytest_compiletime", "(pytest_compiletime.f)", "(pytest_compiletime.f)"),
    ],
)
def test_a_variables_value_is_hidden_unless_it_could_be_there_by_chance(monkeypatch, name, value, text, shown):
    monkeypatch.setenv(name, value)
    assert hidden(text) == shown
