"""Ordinary GPU tests, which know nothing of pytest-compiletime. With no GPU, a dry run reaches their kernels."""

import numpy as np
import pytest

from gpusim.diffusion import diffuse

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*Grid size")]


def test_heat_spreads_to_the_six_neighbours():
    field = np.zeros((7, 7, 7), np.float32)
    field[3, 3, 3] = 1
    after = diffuse(field, rate=0.1, steps=1)
    assert after[3, 3, 3] == pytest.approx(0.4)
    assert np.count_nonzero(after) == 7
    assert after.sum() == pytest.approx(1)


def test_a_linear_field_is_steady():
    field = np.indices((6, 7, 8), np.float32).sum(axis=0)
    np.testing.assert_allclose(diffuse(field, rate=0.1, steps=20), field, atol=1e-5)
