"""Decides whether an adapter still holds for a compiler that is newer than tested, by recording one tiny kernel.

The kernel compiles in a fresh process, which runs this module.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pytest_compiletime.api import Adapter
from pytest_compiletime.compilers import follow, registry, standins, versions
from pytest_compiletime.model import support
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Cost, Span
from pytest_compiletime.record import cold_cache, private
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.runner import scratch
from pytest_compiletime.runner.recording import Recording
from pytest_compiletime.runner.rerun import Command

_ARCH = "sm_90"  # every CUDA 12 and 13 has it
_LIMIT_SECONDS = 300  # torch.compile's first kernel can take a minute on a busy machine


def with_failed_checks(run: Run, command: Command, progress: Callable[[str], None]) -> Run | None:
    """Check each untested compiler that a run has used. If any fails, return the run with that as a problem."""
    used = {span.compiler for span in run.compilations}
    problems = []
    for adapter in registry.adapters():
        version = versions.version_of(adapter, run.info.environment.versions)
        if adapter.compiler not in used or version is None or not is_due(adapter, version):
            continue
        progress(f"{adapter.compiler} {version} is newer than tested, so its adapter is being checked")
        problem = problem_of(adapter, version, command)
        if problem is not None:
            problems.append(problem)
    if not problems:
        return None
    return run._replace(info=run.info._replace(problems=[*problems, *run.info.problems]))


def is_due(adapter: Adapter, version: str) -> bool:
    """Say whether this version of a compiler needs the self-check, and its adapter has one."""
    return adapter.self_check is not None and versions.is_untested(adapter, version)


def problem_of(adapter: Adapter, version: str, command: Command) -> str | None:
    """Run an adapter's self-check with a command's Python and environment. Return None if the adapter holds."""
    fault = find_fault(adapter, command)
    if not fault:
        return None
    return support.fails_check(adapter.compiler, version, adapter.tested or "", private.hidden(fault))


def find_fault(adapter: Adapter, command: Command) -> str:
    """Say what goes wrong when a fresh process records the adapter's tiny kernel. Return nothing if all is well."""
    with scratch.folder() as temporary:
        answer = temporary.path / "fault"
        program = [command.python, "-m", __name__, adapter.compiler, str(answer)]
        try:
            temporary.run(program, command.folder, _environment(adapter, command.environment), _LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            return f"a tiny kernel did not compile within {_LIMIT_SECONDS} s"
        if not answer.exists():
            return f"a tiny kernel did not compile: {temporary.last_output()}"
        return answer.read_text(encoding="utf-8")


def _environment(adapter: Adapter, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without those that would keep the kernel from compiling, or add it to another run."""
    left_out = (adapter.jit_switch, follow.FOLLOW, cold_cache.AUDIT)
    return {name: value for name, value in variables.items() if name not in left_out}


# What the fresh process does.


def _record_and_judge(compiler: str) -> str:
    [adapter] = [each for each in registry.adapters() if each.compiler == compiler]
    recording = Recording(cold=True, arch=None, wraps=())
    recording.start()
    try:
        standins.start(Arch.parse(_ARCH))
        phases = registry.load(adapter.self_check or "")()
        spans = recording.take().spans
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        return f"a tiny kernel did not compile: {type(error).__name__}: {first_line}"
    finally:
        recording.stop()
    if recorder.problems:
        return recorder.problems[0]
    return _fault_in([span for span in spans if span.compiler == compiler and not span.internal], phases)


def _fault_in(spans: Sequence[Span], phases: Sequence[str]) -> str:
    if len(spans) != 1:
        return f"one kernel was recorded as {len(spans)} compilations"
    costs = spans[0].costs
    for phase in phases:
        if phase not in costs:
            return f"a kernel was recorded without the phase {phase}"
        if not _has_work(costs[phase]):
            return f"a kernel was recorded with no work in the phase {phase}"
    return ""


def _has_work(cost: Cost) -> bool:
    if cost.input_size is not None:
        return cost.input_size > 0
    return cost.allocations != 0  # None where there is no counter, which is not the adapter's fault


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(_record_and_judge(sys.argv[1]), encoding="utf-8", errors="replace")
