"""Percentages and durations, as people type them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_compiletime.model import units
from pytest_compiletime.model.errors import UserError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@pytest.mark.parametrize(
    ("parse", "value", "expected"),
    [
        (units.parse_percent, "12.5 %", 0.125),
        (units.parse_percent, "12.5\u00a0%", 0.125),
        (units.parse_percent, '"10%"', 0.1),
        (units.parse_percent, 10, "write 10% or 1000%"),
        (units.parse_percent, "0.1", "write 0.1% or 10%"),
        (units.parse_percent, "12,5%", "write it like"),
        (units.parse_duration, "0.5s", 0.5),
        (units.parse_duration, " 20 MS", 0.02),
        (units.parse_duration, 0, 0),
        (units.parse_duration, "20", "write 20ms or 20s"),
        (units.parse_duration, "-1s", "write it like"),
        (units.parse_duration, "nan", "write it like"),
    ],
)
def test_quantities(parse, value, expected):
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            parse(value, "key")
    else:
        assert parse(value, "key") == pytest.approx(expected)


@seeded
@given(st.text("0123456789.,+-e% msin\n٣", max_size=12), st.sampled_from([units.parse_percent, units.parse_duration]))
def test_fuzzed_quantities_are_read_or_refused(text, parse):
    try:
        assert 0 <= parse(text, "key") < 1e18
    except UserError as error:
        assert str(error).startswith("key: ")
