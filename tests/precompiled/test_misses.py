"""The reason that a precompiled run gives for a miss."""

from generated import kernel, run

from pytest_compiletime.model import notes
from pytest_compiletime.runner import misses


def missing(sources, known):
    """Return the reasons of a run that compiles one kernel from each source, and what is known afterwards."""
    generated = run(*(kernel("tuned") for _ in sources))
    pairs = zip(generated.compilations, sources, strict=True)
    spans = [span._replace(source=source, cache="miss") for span, source in pairs]
    explained, learnt = misses.explained(generated._replace(compilations=spans), known, {})
    return [notes.from_text(span.notes)[-1].reason for span in explained.compilations], learnt


def test_no_version_of_the_last_run_counts_as_an_edit_however_many_there_were():
    _, known = missing("abcdefgh", {})
    reasons, _ = missing("abcdefghz", known)
    assert ["its source has changed" in reason for reason in reasons] == [False] * 8 + [True]


def test_only_a_few_versions_of_earlier_runs_are_kept():
    known = {}
    for source in "abcdefgh":
        _, known = missing(source, known)
    (versions,) = known.values()
    assert [each.source for each in versions] == ["h", "g", "f", "e"]
