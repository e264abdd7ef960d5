"""Counts the allocations of NVRTC and nvJitLink, unless the driver's cache may do their work for them.

Where there is a driver, both look into that cache first, and do not say whether they found anything.
"""

from __future__ import annotations

import contextlib
import os

from pytest_compiletime.compilers import driver_cache
from pytest_compiletime.record import cold_cache, identity, native
from pytest_compiletime.record.meters import Real
from pytest_compiletime.record.stack import OpenSpan
from pytest_compiletime.record.wrappers import unmeasured

_CACHE_VARIABLE = "CUDA_CACHE_PATH"


@unmeasured
def count_unless_cached(span: OpenSpan | None, library: str, phase: str, *inputs: object) -> None:
    """Count a library in a phase of a compilation, if it is sure to do the work. `inputs` tell its jobs apart."""
    if span is None or not native.HAVE_COUNTER:
        return
    if driver_cache.is_on() and not _is_new_to_cache(identity.digest(library, *inputs)):
        native.leave_out(span, phase)
    else:
        native.count_in(span, library, phase)


def _is_new_to_cache(job: str) -> bool:
    """Say whether the cache began cold and no process of this run has had this job. Leave a mark for the next."""
    folder = cold_cache.folder_for(_CACHE_VARIABLE, None)
    if folder is None or folder != os.environ.get(_CACHE_VARIABLE):
        return False
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        Real.close(Real.open(os.path.join(folder, f"compiletime-{job}"), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
        return True
    return False
