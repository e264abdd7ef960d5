"""Only like is compared with like."""

import pytest
from generated import blamed, compare, kernel, run

from pytest_compiletime.model.phases import IMPORT_PASS_PREFIX
from pytest_compiletime.model.spans import Cost
from pytest_compiletime.report.facts import sentences


def notes(result):
    return " ".join(sentences(result.notes))


def test_native_work_from_an_input_of_the_same_size_is_caught_by_counting():
    [finding] = compare(run(kernel("f", seconds=1, native=1)), run(kernel("f", seconds=1, native=1.5))).findings
    assert (finding.status, finding.basis) == ("regressed", "work")
    assert finding.added_seconds == pytest.approx(0.2)
    assert "native work changed by +50%, for an input of the same size" in " ".join(sentences(finding.details))


@pytest.mark.parametrize(
    ("base", "note"),
    [
        (kernel("f", native=1, target="znver4"), "znver4 -> haswell; native work was compared by the size"),
        (kernel("f"), "the baseline has no native allocations for 1 kernel"),
    ],
)
def test_input_size_stands_in_where_native_allocations_do_not_compare(base, note):
    result = compare(run(base), run(kernel("f", native=1.3, target="haswell")))
    assert result.verdict == "pass"
    assert result.findings == []
    assert result.compared_share == 1
    assert note in notes(result)
    assert blamed(compare(run(base), run(kernel("f", native=1, size=2, target="haswell")))) == [("f", "more-work")]


def test_a_compiler_whose_ir_follows_the_target_is_not_compared_across_targets():
    base = run(kernel("f", target="sm_90", variant="a"))
    result = compare(base, run(kernel("f", size=3, target="sm_80", variant="b")))
    assert result.verdict == "inconclusive"
    assert result.findings == []
    assert "sm_90 -> sm_80" in notes(result)


def test_other_settings_leave_only_the_counts_of_that_compiler():
    def side(settings, work=1.0, jax_work=1.0):
        spans = kernel("f", work=work), kernel("g", compiler="jax", work=jax_work)
        return run(*spans, environment={"settings": settings})

    checked = {"numba": {"NUMBA_BOUNDSCHECK": "1"}}
    result = compare(side({}), side(checked, work=1.3))
    assert result.verdict == "inconclusive"
    assert result.findings == []
    assert "NUMBA_BOUNDSCHECK unset -> 1" in notes(result)
    assert blamed(compare(side({}), side(checked, jax_work=2))) == [("g", "more-work")]
    # Release 0.1 recorded none, which must not read as a difference.
    assert blamed(compare(side(None), side(checked, work=1.3))) == [("f", "more-work")]


@pytest.mark.parametrize(("installed", "verdict"), [({"scipy": "1.17"}, "pass"), ({}, "regressed")])
def test_a_package_that_only_ci_has_installed_does_not_fail_startup(installed, verdict):
    def importing(package):
        span = kernel("f")
        return span._replace(
            costs={**span.costs, "startup": Cost(1, 0.3, 0.3, 0.3, 0.0, 1000, None)},
            pass_names=f'[["startup", "{IMPORT_PASS_PREFIX}{package}"]]',
            pass_figures="[[1, 300000, 300000, 1000, null]]",
        )

    versions = {"numba": "0.68.1", **installed}
    new = run(importing("scipy"), modules=("lib", "numba", "scipy"), environment={"versions": versions})
    result = compare(run(importing("numba.np")), new)
    assert result.verdict == verdict
    assert ("without scipy installed" in notes(result)) == bool(installed)
    other_python = run(importing("numba.np"), environment={"python": "3.12.0"})
    assert compare(other_python, new).findings == []
