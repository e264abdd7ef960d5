"""A small suite on Warp's default device. Most of its tests add a kernel to the module, which then reloads."""

from typing import Any

import pytest
import warp as wp

STEPS = 2


@wp.func
def damped(v: wp.vec3, rate: float):
    return v * wp.exp(-rate)


@wp.kernel
def integrate(x: wp.array(dtype=wp.vec3), v: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    for _ in range(STEPS):
        v[i] = damped(v[i], 0.1) + x[i] * 0.1
        x[i] = damped(x[i], 0.2) + v[i] * 0.2
        v[i] = damped(v[i], 0.3) + x[i] * 0.3
        x[i] = damped(x[i], 0.4) + v[i] * 0.4


@wp.kernel
def scale(a: wp.array(dtype=Any), factor: Any):
    i = wp.tid()
    a[i] = a[i] * factor


def polynomial(degree):
    @wp.kernel
    def evaluate(a: wp.array(dtype=float)):
        i = wp.tid()
        total = float(0.0)  # noqa: UP018
        for power in range(degree):
            total += wp.pow(a[i], float(power))
        a[i] = total

    return evaluate


def test_integrate():
    x = wp.zeros(4, dtype=wp.vec3)
    v = wp.full(4, wp.vec3(1.0, 0.0, 0.0), dtype=wp.vec3)
    wp.launch(integrate, 4, [x, v])
    assert x.numpy()[0, 0] > 0


@pytest.mark.parametrize("name", ["float32", "int32"])
def test_scale(name):
    kind = getattr(wp, name)
    a = wp.ones(4, dtype=kind)
    wp.launch(scale, 4, [a, kind(3)])
    assert a.numpy()[0] == 3


@pytest.mark.parametrize("degrees", [(2,), (5, 12)])
def test_polynomials(degrees):
    kernels = [polynomial(degree) for degree in degrees]
    for degree, kernel in zip(degrees, kernels, strict=True):
        a = wp.ones(4, dtype=float)
        wp.launch(kernel, 4, [a])
        assert a.numpy()[0] == degree


def test_unique():
    @wp.kernel(module="unique")
    def smooth(a: wp.array2d(dtype=float), out: wp.array(dtype=float)):
        i = wp.tid()
        for j in range(4):
            out[i] += wp.tanh(a[i, j]) * 0.1
            out[i] += wp.tanh(a[i, j + 1]) * 0.2
            out[i] += wp.tanh(a[i, j + 2]) * 0.3
            out[i] += wp.tanh(a[i, j + 3]) * 0.4

    out = wp.zeros(2, dtype=float)
    wp.launch(smooth, 2, [wp.ones((2, 8), dtype=float), out])
    assert out.numpy()[0] > 0
