"""One of each kind of numba function whose name, signature or code digest takes care to keep stable."""

import numba
import numpy as np
import pytest
from numba.experimental import jitclass


@numba.njit("float64(float64)")
def at_import(x):
    return 2 * x


@numba.njit
def callee(values, scale=1.0):
    return values.sum() * scale


@numba.njit
def caller(values):
    return callee(values) + callee(values, 2.0)


def power(exponent):
    @numba.njit
    def closure(x):
        return x**exponent

    return closure


@jitclass([("total", numba.float64)])
class Accumulator:
    def __init__(self):
        self.total = 0.0

    def add(self, x):
        self.total += x


def test_nested_calls():
    assert caller(np.ones(3)) == 9


@pytest.mark.parametrize("exponent", [2, 3])
def test_closure(exponent):
    assert power(exponent)(2) == 2**exponent


def test_function_as_an_argument():
    apply = numba.njit(lambda function, x: function(x))
    assert apply(at_import, 2.0) == 4


def test_vectorize():
    @numba.vectorize(["float64(float64, float64)", "int64(int64, int64)"])
    def add(a, b):
        return a + b

    assert add(np.ones(2), 1.0).sum() == 4


def test_guvectorize():
    @numba.guvectorize(["void(float64[:], float64[:])"], "(n)->()")
    def first(values, out):
        out[0] = values[0]

    assert first(np.ones(2)) == 1


def test_jitclass():
    accumulator = Accumulator()
    accumulator.add(2.0)
    assert numba.njit(lambda held: held.total)(accumulator) == 2


def test_failed_compilation():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda x: x.missing)(1)


def test_build(compile_timer):
    with compile_timer.build("scene"):
        numba.cfunc("int64(int64)")(lambda x: x + 1)
