"""What tells one kernel from another."""

from pytest_compiletime.record import identity


def test_the_code_digest_ignores_position_but_not_content():
    def code(source):
        scope = {}
        exec(source, scope)
        return identity.of_function(scope["f"], "()").source

    assert code("def f(): return 1") == code("\n\ndef f():\n    # moved\n    return 1")
    assert code("def f(): return 1") != code("def f(): return 2")
