"""The `compiletime` command, with the clock taken out of its verdicts."""

import untimed

from pytest_compiletime.commands import main
from pytest_compiletime.model import units

untimed.widen()
units.DEFAULT_EXPLAIN_SECONDS = 0  # as `short_lived` has it for pytest
main()
