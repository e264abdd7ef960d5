"""The key of a job: everything that can change its output, as named parts, so that a miss can say which."""

from __future__ import annotations

import functools
import re

from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint import bytecode, decisions, headers, toolchain, values
from pytest_compiletime.kernels.fingerprint.walk import Fingerprint, Walk
from pytest_compiletime.kernels.frontend import numba_state
from pytest_compiletime.kernels.frontend.extensions import Template, extensions
from pytest_compiletime.kernels.job import FunctionJob, SourceJob

_SPACE_OUTSIDE_A_WORD = re.compile(r"(?<!\w) | (?!\w)")


def of_function(job: FunctionJob) -> Fingerprint:
    """Return the fingerprint of a Python kernel and all that its code reaches."""
    walk = _begin(job.positions != "none")
    parts = walk.found.parts
    parts.update({"the target": str(job.arch), "the position mode": job.positions, "validate": str(job.validate)})
    parts.update(toolchain.versions())
    try:
        walk.subject = "the signature"
        given = job.signature
        parts["the signature"] = _unspaced(given) if isinstance(given, str) else walk.describe(given)
        walk.subject = "the options"
        parts["the options"] = values.describe_options({**vars(job.options), "link": None}, walk.callee)
        walk.linked(list(job.options.link))
        walk.run(job.function)
    except Opaque as opaque:
        walk.refuse(opaque)
    return walk.found


def of_callee(dispatcher: object, positions: bool) -> Fingerprint:
    """Return the fingerprint of one device function and all that its code reaches."""
    walk = _begin(positions)
    try:
        walk.run(dispatcher)
    except Opaque as opaque:
        walk.refuse(opaque)
    return walk.found


def of_source(job: SourceJob) -> Fingerprint:
    """Return the fingerprint of a CUDA C++ kernel and its headers."""
    found = Fingerprint({"the name": job.name, "the target": str(job.arch), **toolchain.versions()})
    try:
        found.parts.update(headers.parts("the source", job.source, job.include_dirs))
    except Opaque as opaque:
        found.refusal = str(opaque)
    return found


@functools.lru_cache(maxsize=1024)
def _unspaced(signature: str) -> str:
    """Drop the spaces of a signature. One inside a word stays, or a bad signature could hit."""
    return _SPACE_OUTSIDE_A_WORD.sub("", " ".join(signature.split()))


def of_unnamed(positions: bool) -> Fingerprint:
    """Return the fingerprint of the user's extensions that no name in a kernel's code leads to, such as an operator's.

    Any kernel might ask those for an implementation, so every key has what decides their answer. It also has the
    implementations that can be fingerprinted. A compile that uses another is not kept.
    """
    extensions.update()
    texts: dict[str, list[str]] = {}
    for author, label in list(extensions.unnamed.items()):
        try:
            text = decisions.describe(author)
        except Opaque:
            text = "opaque"
        texts.setdefault(label, []).append(text)
    found = Fingerprint()
    for template in list(extensions.unnamed_templates):
        whole = of_template(template, positions)
        if whole.refusal is None:
            found.files += [path for path in whole.files if path not in found.files]
            found.linked += whole.linked
            found.authors |= whole.authors
            places = [found.files.index(path) for path in whole.files]
            texts.setdefault(extensions.unnamed[template.author], []).append(f"{whole.key} {places}")
    found.parts = {label: bytecode.digest(repr(each)) for label, each in sorted(texts.items())}
    return found


def of_template(template: Template, positions: bool) -> Fingerprint:
    """Return the fingerprint of one overload and all that its code reaches."""
    walk = Walk(Fingerprint(), positions)
    try:
        walk.found.parts["the overload"] = walk.template(template)
        walk.visit_all()
    except Opaque as opaque:
        walk.refuse(opaque)
    return walk.found


def _begin(positions: bool) -> Walk:
    """Return a walk that has the parts of every key."""
    found = of_unnamed(positions)
    found.parts.update(numba_state.settings())
    return Walk(found, positions)
