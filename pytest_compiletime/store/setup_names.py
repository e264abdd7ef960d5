"""Names a setup, for a baseline file and for messages. Setups are matched by what they record, and never by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from pytest_compiletime.gate import Purpose, setup_name
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Member, Snapshot
from pytest_compiletime.model.spans import Interference, Span, is_gpu_target


def name_of(side: Run | Snapshot, taken: Collection[str] = ()) -> str:
    """Return a name such as `Python 3.12, Linux x86_64, sm_90, coverage` that is none of those that are taken."""
    measured: Sequence[Span | Member]
    if isinstance(side, Run):
        measured = side.spans
    else:
        measured = [member for entry in side.entries.values() for member in entry.members]
    environment = side.info.environment
    targets = [each.target for each in measured if is_gpu_target(each.target)]
    if targets and not environment.arch:
        environment = environment._replace(arch=Counter(targets).most_common(1)[0][0])
    [(interference, _)] = Counter([each.interference for each in measured] or [Interference.NONE]).most_common(1)
    plain = setup_name(Purpose.NAME, environment, interference)
    name, number = plain, 1
    while name in taken:
        number += 1
        name = f"{plain} ({number})"
    return name
