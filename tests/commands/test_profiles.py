"""Finding the known traps in a profile."""

import pytest

from pytest_compiletime.commands.explain import profiles, text


@pytest.mark.parametrize(
    ("function", "calls", "trap"),
    [
        (
            ("<frozen inspect>", 1, "getmodule"),
            3,
            "a scan of sys.modules: 60% in 3 calls of inspect.getmodule, for c.run",
        ),
        (
            ("<frozen linecache>", 1, "getline"),
            99,
            "source formatting for each node: 60% in 99 calls of linecache.getline",
        ),
        (("/p/site-packages/c/ir.py", 1, "validate"), 40, "repeated validation: 60% in 40 calls of c.ir.validate"),
        (("/p/site-packages/c/ir.py", 1, "validate"), 1, None),
        (("~", 0, "<built-in method islpy._isl.gist>"), 9, "one library takes most of the time: 60% in islpy"),
    ],
)
def test_traps(function, calls, trap):
    caller = ("/p/site-packages/c/__init__.py", 1, "run")
    stats = {caller: (1, 1, 0.4, 1.0, {}), function: (calls, calls, 0.6, 0.6, {caller: (calls, calls, 0.6, 0.6)})}
    found = [text.trap_sentence(each) for each in profiles.summarise(profiles.read_stats(stats), ["c"]).traps]
    if trap is None:
        assert found == []
    else:
        [said] = found
        assert said.startswith(trap)
