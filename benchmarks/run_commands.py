"""Runs many `compiletime` commands in one process, with whichever release this interpreter holds.

Each line of input is a JSON list: a folder, then a command's arguments. Each line of output is a JSON list too: the
command's exit status and what it printed. This uses only the command's entry point, so it suits every release.
"""

import json
import os
import sys
import traceback
from datetime import UTC, datetime
from importlib.metadata import entry_points

import time_machine
from click.testing import CliRunner

# By its entry point, since the other release may have it in another module.
compiletime = entry_points(group="console_scripts")["compiletime"].load()

CRASHED = -1


# The time of an acceptance decides its place in a baseline file, so both releases must see the same one.
@time_machine.travel(datetime(2030, 1, 1, tzinfo=UTC), tick=False)
def main():
    for line in sys.stdin:
        folder, *arguments = json.loads(line)
        os.chdir(folder)
        try:
            result = CliRunner().invoke(compiletime, arguments, catch_exceptions=False)
            answer = [result.exit_code, result.output]
        except Exception:
            answer = [CRASHED, traceback.format_exc()]
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
