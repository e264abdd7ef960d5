"""The builds and phases that a test marks in `with` blocks, which need not end in the order that they began.

A compiler's calls nest, so its spans form a stack. Blocks in asyncio tasks or generators overlap instead. They share
the stack all the same: the block whose task is running is moved to the top, where it takes the cost.
"""

from __future__ import annotations

import sys
import threading
from contextvars import Context, ContextVar
from typing import Any

from pytest_compiletime.model.phases import PHASES
from pytest_compiletime.record.guards import TaskSwitches
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.meters import uncounted
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import Level, OpenSpan

# The blocks around the running code, the innermost last. A task inherits those around the code that created it.
_around: ContextVar[tuple[Block, ...]] = ContextVar("compiletime_blocks", default=())


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.open: dict[Block, None] = {}
        self.forks = recorder.forks


_thread = _PerThread()


class Block:
    """A build, or a phase of the build or compilation around it. With none around it, a phase is a build too.

    `owner` is anything by which `end_all` may find it.
    """

    def __init__(self, identity: Identity, is_phase: bool, owner: object) -> None:
        self.identity = identity
        self.is_phase = is_phase
        self.owner = owner
        self.levels: list[Level] = []  # its entries in the stack
        self.task: Any = None
        self.ended = False
        self.failed = False

    def __enter__(self) -> None:
        if recorder.listeners:
            _begin(self)

    def __exit__(self, error_type: object, *error: object) -> None:
        self.failed = error_type is not None
        _end(self)


def end_all(owner: object) -> None:
    """End this thread's blocks that were left open, as in a generator that was never finished."""
    for block in reversed(list(_open_blocks())):
        if block.owner is owner:
            _end(block)


def _open_blocks() -> dict[Block, None]:
    """Return this thread's blocks, in the order that they began."""
    if _thread.forks != recorder.forks:  # they are the parent process's
        _thread.open = {}
        _thread.forks = recorder.forks
    return _thread.open


@uncounted
def _begin(block: Block) -> None:
    around = _still_open(_around.get())
    if around:
        _move_to_top(around[-1])
    in_span = bool(around) or (recorder.current is not None and not _top_is_a_running_tasks())
    block.ended = False
    block.task = _current_task()
    if block.task is not None:
        _task_switches.watch()
    _around.set((*around, block))
    _open_blocks()[block] = None
    _push(block, as_build=not (block.is_phase and in_span))
    _settle()


@uncounted
def _end(block: Block) -> None:
    block.ended = True
    # Another thread's block ends when that thread next settles its own.
    if block in _open_blocks():
        _settle()
        _switch_to(_around.get())


def _push(block: Block, as_build: bool) -> None:
    """Put a block's levels on the stack."""
    depth = len(recorder.levels)
    if as_build:
        recorder.open(OpenSpan.of(None, block.identity))
    if block.is_phase:
        name = block.identity.kernel
        recorder.enter(name if name in PHASES else "other", name)
    block.levels = recorder.levels[depth:]
    for level in block.levels:
        level.block = block


@uncounted
def _settle() -> None:
    """Take the blocks that have ended off the stack, and put back the open ones that it has lost."""
    recorder.when_left_to(None)
    blocks = _open_blocks()
    for block in reversed(list(blocks)):
        if block.ended and _take_off(block):
            del blocks[block]
            if block.task is not None:
                _task_switches.unwatch()

    on_stack = {level.block for level in recorder.levels}
    for block in blocks:
        if block.levels and block not in on_stack:  # the span or the hooked call that it began in has ended
            _push(block, as_build=True)

    levels = recorder.levels
    for depth in range(len(levels), 0, -1):
        if levels[depth - 1].block is not None:
            recorder.when_left_to(depth, _settle)
            break


def _take_off(block: Block) -> bool:
    """End a block's levels. Return False if that must wait, since a hooked call that began later is still running."""
    if _depth_of(block) is None:
        return True
    # The cost since the last reading goes to this block: its code is running now, and nothing says for how long.
    if not _move_to_top(block, charge=False):
        return False
    levels = recorder.levels
    if block.levels[0].opens_span:
        span = block.levels[0].span
        others = levels[: -len(block.levels)]
        levels[: -len(block.levels)] = [level for level in others if level.span is not span]  # phases that outlast it
    recorder.leave(len(levels) - len(block.levels), block.failed)
    return True


def _move_to_top(block: Block, charge: bool = True) -> bool:
    """Have a block take the cost from now on. Return False if a hook's level is above it, whose depth must stay."""
    depth = _depth_of(block)
    if depth is None:
        return False
    levels = recorder.levels
    above = levels[depth + len(block.levels) :]
    if not above:
        return True
    if any(level.block is None for level in above):
        return False
    if charge:
        recorder.charge_top()
    levels[depth:] = above + block.levels
    return True


def _switch_to(around: tuple[Block, ...]) -> None:
    """Give the cost from now on to the innermost of these blocks. With none, it stays with the block that has it."""
    blocks = _still_open(around)
    if blocks:
        _move_to_top(blocks[-1])


@uncounted
def _on_task_switch(context: Context) -> None:
    _switch_to(context.get(_around, ()))


_task_switches = TaskSwitches(_on_task_switch)


def _still_open(blocks: tuple[Block, ...]) -> list[Block]:
    open_here = _open_blocks()
    return [block for block in blocks if not block.ended and block in open_here]


def _depth_of(block: Block) -> int | None:
    """Return the depth of a block's first level, or None if it has none on the stack."""
    for depth, level in enumerate(recorder.levels):
        if level.block is block:
            return depth
    return None


def _top_is_a_running_tasks() -> bool:
    """Say whether the top of the stack is a block of a task that has not finished. An async fixture's task has."""
    block = recorder.levels[-1].block
    return isinstance(block, Block) and block.task is not None and not block.task.done()


def _current_task() -> Any:
    asyncio = sys.modules.get("asyncio")
    if asyncio is None:
        return None
    try:
        return asyncio.current_task()
    except RuntimeError:  # no loop is running
        return None
