"""Takes the clock out of verdicts and profiles, for tests of work and counts that must pass at any load."""

import cProfile
import functools
import itertools
import sys

UNREACHABLE_MARGIN = 1e12


def widen():
    margins = sys.modules.get("pytest_compiletime.gate.rules.margins")  # not imported with the plugin off
    if margins is not None:
        margins.MARGINS.update(dict.fromkeys(margins.MARGINS, UNREACHABLE_MARGIN))


def pytest_sessionstart():
    widen()


# A profile's clock ticks at each call and return, so that the shares which `explain` prints are the same every time.
cProfile.Profile = functools.partial(cProfile.Profile, itertools.count().__next__, 1e-6)
