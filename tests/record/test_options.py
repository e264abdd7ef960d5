"""How an outline holds the options of a decorator."""

from pytest_compiletime.model import outlines
from pytest_compiletime.record import options


def stored(**given):
    return outlines.from_text(outlines.with_options(outlines.to_text(["ab"], {"N": "1"}), options.spelt(given)))


def test_no_options_are_told_from_options_that_were_not_recorded():
    assert stored().options == {}
    assert outlines.from_text("ab;N=1").options is None


def test_options_are_spelt_alike_in_every_process_and_are_no_reads():
    outline = stored(fastmath={"nsz", "arcp"}, static=("n",), backend=stored, policy=object())
    assert outline.reads == {"N": "1"}
    assert outline.options == {
        "fastmath": '{"arcp", "nsz"}',
        "static": '["n"]',
        "backend": "stored",
        "policy": "<object>",
    }


def test_a_value_from_the_environment_is_hidden(monkeypatch):
    secret = "-".join(["not", "for", "baselines"])
    monkeypatch.setenv("SOME_TOKEN", secret)
    outline = stored(mode=secret, configs=[{"mode": secret}])
    assert outline.options["mode"] == '"<env>"'
    assert secret not in outline.options["configs"]
