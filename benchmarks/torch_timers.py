"""A pytest plugin that writes to TORCH_SECONDS_FILE the compile time that PyTorch's own timers report."""

import collections
import os
from pathlib import Path

from torch._dynamo import utils


class NeverCleared(collections.defaultdict):
    def clear(self):
        """Keep the sums, though a suite resets Dynamo."""


utils.cumulative_time_spent_ns = NeverCleared(float)


def pytest_unconfigure():
    spent = utils.cumulative_time_spent_ns
    seconds = (spent["entire_frame_compile"] + spent["entire_backward_compile"]) / 1e9
    Path(os.environ["TORCH_SECONDS_FILE"]).write_text(str(seconds))
