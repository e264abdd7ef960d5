"""The `compiletime` command, with the clock taken out of its verdicts."""

import untimed

from pytest_compiletime.cli import main

untimed.widen()
main()
