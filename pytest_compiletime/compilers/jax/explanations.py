"""Notes JAX's own explanation of why it traces a function again. Only a line profile loads this."""

from __future__ import annotations

import logging
import re
import sys

from pytest_compiletime.model import notes
from pytest_compiletime.record import identity, lines, private
from pytest_compiletime.record.recorder import recorder

_LOGGERS = ("jax._src.pjit", "jax._src.interpreters.partial_eval")  # the second since 0.9
_MISS = "TRACING CACHE MISS"
_NEW_FUNCTION = "never seen function"
_BEFORE_REASON = re.compile(r".*?(?:[Cc]losest (?:previous )?keys?[^\n]*|\n  for [^\n]*)\n(?!  all prev)", re.DOTALL)
_MAX_LENGTH = 200


def install() -> None:
    """Switch the explanations on, and keep them out of the log unless the user has asked for them too."""
    config = sys.modules["jax"].config
    is_wanted = bool(config.jax_explain_cache_misses)
    config.update("jax_explain_cache_misses", True)

    def note(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if not text.startswith(_MISS):
            return True
        span = recorder.current
        # The first is the function's own. Later ones are about the bodies of its loops.
        if span is not None and span.subject and not any(isinstance(each, notes.Retraced) for each in span.notes):
            lines.add(span, notes.Retraced(reason_in(text)))
        return is_wanted

    for name in _LOGGERS:
        logging.getLogger(name).addFilter(note)


def reason_in(text: str) -> str:
    """Return the reason in one of JAX's explanations, on one line. It is empty if the function is a new object."""
    if _NEW_FUNCTION in text:
        return ""
    reason = " ".join(_BEFORE_REASON.sub("", text, count=1).replace("*", "").split())
    return private.hidden(identity.stable(reason))[:_MAX_LENGTH]
