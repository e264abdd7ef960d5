"""Only the part of a signature that differs is shown."""

import numpy as np
import pytest
from numba import from_dtype, typeof

from pytest_compiletime.compilers.numba.names import type_text
from pytest_compiletime.report import signatures


def particle(x_type):
    fields = [("mass", "f8"), ("pos", [("y", "f8"), ("x", x_type), ("z", "f8")]), ("tag", "i4", 16)]
    return from_dtype(np.dtype(fields, align=True))


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (particle("f8"), particle("f4"), "p.pos.x is float32, was float64"),
        (particle("f8")[::1], particle("f4")[::1], "p.pos.x is float32, was float64"),
        (particle("f8")[::1], particle("f8")[:], "p is [:], was [::1]"),
        (typeof(np.ones(2)), typeof(np.ones(2, "f4")), "p is float32[::1], was float64[::1]"),
        (
            typeof((np.ones(2), np.ones((2, 2)), 1, 2j)),
            typeof((np.ones(2), np.ones((2, 2)), 1.0, 2j)),
            "p is float64, was int64",
        ),
    ],
)
def test_a_difference_goes_down_to_the_field(old, new, text):
    assert signatures.what_is_new([{"p": type_text(new), "n": "int64"}], [{"p": type_text(old), "n": "int64"}]) == text


def test_a_leaf_that_has_come_is_named():
    old = {"s['a']": "float32[8]"}
    assert signatures.what_is_new([old | {"s['b']": "int32[]"}], [old]) == "s['b'] is int32[], was absent"


def test_many_signatures_are_summed_up_by_what_varies():
    new = [{"x": "float64", "a": f"Literal[str]({a})", "b": f"Literal[int]({b})"} for a in "pq" for b in range(6)]
    text = signatures.what_is_new(new, [])
    assert text == "one for each pair of literals: b is 0, 1, 2 and 3 more; a is 'p' or 'q'"


def test_a_long_signature_keeps_its_short_arguments():
    assert signatures.short(f"({type_text(particle('f8')[::1])}, int64)") == "(Record(...)[::1], int64)"


def test_several_new_signatures_are_set_against_the_known_ones():
    known = [{"x": "int64", "y": "int64"}, {"x": "float64", "y": "float64"}]
    new = [{"x": "int64", "y": "bool"}, {"x": "float64", "y": "bool"}]
    assert signatures.what_is_new(new, known) == "y is bool, was int64 or float64"
    mixed = [{"x": "int64", "y": "float64"}, {"x": "float64", "y": "int64"}]
    assert signatures.what_is_new(mixed, known) == "new combinations of x, y"
