"""Cost by header, template and line for CUDA C++, from NVRTC's time trace.

Each source is compiled a second time, with the trace and with line numbers, so the user's own compile stays as it is.
The frontend's time is measured by header and template. All later time is shared by each line's PTX instructions.
"""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_compiletime.compilers.cupy import origins
from pytest_compiletime.model import notes
from pytest_compiletime.model.notes import Place
from pytest_compiletime.record import lines
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.private import hidden
from pytest_compiletime.record.recorder import recorder

_SOURCE_NAME = "compiletime-source.cu"
_FRONTEND = "CUDA C++ Front-End"
_HEADER = "Processing Header File"
_TEMPLATES = ("Instantiating Template Function", "Instantiating Template Class")
_BUILT_IN = "__nv_nvrtc_builtin_header.h"
_FILE = re.compile(r'^\s*\.file\s+(\d+) "(.*)"', re.MULTILINE)
_LOCATION = re.compile(r"\s*\.loc\s+(\d+) (\d+) \d+(?:.*inlined_at (\d+) (\d+))?")


def install(hooks: CompilerHooks) -> None:
    """Hook NVRTC. This wrapper must go inside the adapter's, so that its span is open."""
    hooks.observe("cupy.cuda.compiler:_NVRTCProgram.compile", after=hooks.unmeasured(_weigh))


def _weigh(result: Any, program: Any, options: Sequence[str] = (), *args: Any, **kwargs: Any) -> None:
    span = recorder.current
    if span is None or not program.src or span.identify().internal:
        return
    who = span.identify()
    source = _Source(program.src, who.file)
    lines.add(span, source.note(options))
    file, line = source.definition() or (who.file, who.line)
    located = who._replace(file=file, line=line)
    span.identify = lambda: located
    traced = _compile_with_trace(program, options)
    if traced is None:
        return
    events, ptx = traced
    frontend = sum(event["dur"] for event in events if event["name"] == _FRONTEND)
    later = max(event["ts"] + event["dur"] for event in events) - frontend
    for event in _outermost(events):
        lines.weigh(source.place_of_event(event), event["dur"])
        frontend -= event["dur"]
    lines.weigh(Place(construct="parsing the source"), frontend)
    instructions = _instructions_by_line(ptx)
    for (file, line), count in instructions.items():
        where = source.place_of_line(line) if file.endswith(_SOURCE_NAME) else lines.place(file, line)
        lines.weigh(where, later * count // instructions.total())
    if not instructions:
        lines.weigh(Place(construct="generating code"), later)


def _compile_with_trace(program: Any, options: Sequence[str]) -> tuple[list[Any], str] | None:
    """Return the trace's events and the PTX, or None with an NVRTC before 12.8, which has no trace."""
    nvrtc = sys.modules["cupy.cuda.compiler"].nvrtc
    with tempfile.TemporaryDirectory() as folder:
        copy = nvrtc.createProgram(program.src, _SOURCE_NAME, (), ())
        try:
            for name in program.name_expressions or ():
                nvrtc.addNameExpression(copy, name)
            nvrtc.compileProgram(copy, (*options, "-lineinfo", f"--fdevice-time-trace={folder}/trace"))
            ptx = nvrtc.getPTX(copy).decode(errors="replace")
        except nvrtc.NVRTCError:
            return None
        finally:
            nvrtc.destroyProgram(copy)
        trace = json.loads(Path(folder, "trace.json").read_bytes())
    return [event for event in trace["traceEvents"] if event.get("ph") == "X"], ptx


def _outermost(events: Sequence[Any]) -> Iterator[Any]:
    """Yield the headers and templates that are not inside another, so that each has all that it pulls in."""
    end = 0
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        if event["name"] in (_HEADER, *_TEMPLATES) and event["ts"] >= end:
            end = event["ts"] + event["dur"]
            yield event


def _instructions_by_line(ptx: str) -> Counter[tuple[str, int]]:
    """Count the instructions of each line. Those of the toolchain's headers count for the line that called them."""
    files = dict(_FILE.findall(ptx))
    counts: Counter[tuple[str, int]] = Counter()
    current = None
    for text in ptx.splitlines():
        location = _LOCATION.match(text)
        if location is not None:
            # PTX lists an inlined line's callers before it, so a line of the toolchain's changes nothing.
            for file, line in (location.group(3, 4), location.group(1, 2)):
                if file in files and "-packages/" not in files[file] and int(line):
                    current = files[file], int(line)
        elif current is not None and text.endswith(";") and not text.lstrip().startswith("."):
            counts[current] += 1
    return counts


class _Source:
    """A C++ source, whose lines usually stand in a string of a Python file, or in a file of their own."""

    def __init__(self, text: str, calling_file: str | None) -> None:
        self._lines = [line.strip() for line in text.splitlines()]
        self._origins = origins.find(self._lines, calling_file)

    def note(self, options: Sequence[str]) -> notes.Source:
        """Return the note that holds its lines, and after them its -D constants."""
        texts = [*self._lines, *(option for option in options if option.startswith("-D"))]
        places = [lines.place(*self._origins.get(position, (None, None))) for position in range(len(texts))]
        return notes.Source(tuple(zip(map(printable, map(hidden, texts)), places, strict=True)))

    def definition(self) -> origins.Origin | None:
        """Return where its first kernel begins, or failing that its first line that a file holds."""
        found = sorted(self._origins)
        kernels = [position for position in found if "__global__" in self._lines[position]]
        return self._origins[(kernels or found)[0]] if found else None

    def place_of_event(self, event: Any) -> Place:
        """Return the place of a header, which is its #include, or of a template."""
        detail = event["args"]["detail"]
        if event["name"] != _HEADER:
            return Place(construct=f"the template {detail.partition(' [')[0]}")
        if detail == _BUILT_IN:
            return Place(construct="CUDA's built-in header")
        name = os.path.basename(detail)
        construct = f"the header {name}"
        for number, text in enumerate(self._lines, 1):
            if re.match(rf'#\s*include\s*["<](.*/)?{re.escape(name)}[">]', text):
                return self.place_of_line(number, construct)
        return Place(construct=construct)

    def place_of_line(self, number: int, construct: str = "") -> Place:
        """Return a line's place in the file that holds it, or failing that in the source."""
        if number - 1 in self._origins:
            return lines.place(*self._origins[number - 1], construct)
        text = self._lines[number - 1] if number <= len(self._lines) else ""
        return lines.place("<source>", number, construct, text)
