"""`compiletime doctor`."""

import pytest


@pytest.mark.timed
def test_doctor_reports_hooks_noise_and_reach(project):
    done = project.compiletime("doctor", "--rounds", "3")
    assert done.ret == 0
    for text in ("numba-cuda 0.", "allocation counter: built", "wall time:", "in work:", "in time alone:"):
        assert text in done.text
    assert "problem:" not in done.text
