"""One function's cost by line as a speedscope file: each line, above it what it pulls in, and so on."""

from __future__ import annotations

import json
from collections.abc import Iterator

from pytest_compiletime.report.profile.breakdown import Breakdown, Frame

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"

_Box = tuple[str, str, int]  # a name, a file and a line


def render(breakdown: Breakdown) -> str:
    """Return the file's text. Its weights are seconds, and add up to the function's."""
    positions: dict[_Box, int] = {}
    samples = []
    for stack in breakdown.stacks:
        boxes = [box for frame in stack for box in _boxes(frame)]
        samples.append([positions.setdefault(box, len(positions)) for box in boxes])
    frames = []
    for name, file, line in positions:
        frames.append({"name": name, "file": file, "line": line} if line else {"name": name})
    weights = list(breakdown.stacks.values())
    profile = {
        "type": "sampled",
        "name": breakdown.function.name,
        "unit": "seconds",
        "startValue": 0,
        "endValue": sum(weights),
        "samples": samples,
        "weights": weights,
    }
    document = {"$schema": _SCHEMA, "exporter": "pytest-compiletime", "shared": {"frames": frames}}
    return json.dumps(document | {"profiles": [profile]}, allow_nan=False) + "\n"


def _boxes(frame: Frame) -> Iterator[_Box]:
    place = frame.place
    yield frame.function, "", 0
    if place.line:
        yield f"{place.file}:{place.line}  {place.source.strip()}", place.file, place.line
    if place.construct:
        yield place.construct, "", 0
