"""Reads the flags and the ini keys, and refuses bad ones before any test runs."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pytest

from pytest_compiletime.model import units
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import PRECOMPILED
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.plugin import ini_key
from pytest_compiletime.record.cold_cache import PRECOMPILE_VARIABLE

if TYPE_CHECKING:
    from pytest_compiletime.compilers.wrapped import Wrap

T = TypeVar("T")

_DEFAULT_PRECOMPILED_BYTES = 2 * 10**9


class Precompiled(NamedTuple):
    """What a run was asked to do with a folder of precompiled kernels. `compilers/precompiling.py` describes it."""

    folder: Path
    max_bytes: int
    loading: bool
    ahead: bool = False
    jobs: int = 0
    pool_folder: str = ""


class Settings(NamedTuple):
    """The options of one run. docs/reference/options.md describes each."""

    db: Path | None
    save: Reference | None  # the path of a file starts in the rootdir
    baseline: Reference | None
    policy: Policy
    confirm_seconds: float | None  # None leaves it to the length of the run
    explain_seconds: float
    cache: str
    arch: str | None
    dry_run: bool
    reports: list[Path]
    wraps: "list[Wrap]"
    precompiled: Precompiled | None
    set_aside: Reference | None  # the ini file's baseline, which a precompiled run is not gated against


class _Options:
    """Looks each option up on the command line, and then in the ini file.

    A parser is given the value and the name of the flag or ini key, to put into an error.
    """

    def __init__(self, config: pytest.Config, flags: Any) -> None:
        self._config = config
        self._flags = flags

    def is_flagged(self, name: str) -> bool:
        return getattr(self._flags, ini_key(name), None) is not None

    def get(self, name: str, parse: Callable[[Any, str], T], default: T) -> T:
        if self.is_flagged(name):
            return parse(getattr(self._flags, ini_key(name)), f"--compile-timing-{name}")
        value = self._ini_value(ini_key(name))
        if value in (None, "", []):
            return default
        if self._config.inipath is not None and self._config.inipath.suffix != ".toml":
            value = units.plain_ini_value(value, ini_key(name))
        return parse(value, ini_key(name))

    def path(self, value: Any, what: str) -> Path:
        """Parse a path. A flag's starts where pytest was started, and an ini key's in the rootdir."""
        folder = self._config.invocation_params.dir if what.startswith("--") else self._config.rootpath
        return Path(os.path.normpath(folder / os.path.expanduser(_text(value, what))))

    def paths(self, value: Any, what: str) -> list[Path]:
        return [self.path(each, what) for each in _as_list(value)]

    def reference(self, value: Any, what: str) -> Reference:
        reference = Reference.parse(_text(value, what))
        if reference.kind is not ReferenceKind.FILE:
            return reference
        path = self.path(reference.text, what)
        if path.is_relative_to(self._config.rootpath):
            path = path.relative_to(self._config.rootpath)
        return Reference(ReferenceKind.FILE, path.as_posix())

    def _ini_value(self, key: str) -> Any:
        try:
            return self._config.getini(key)
        except (TypeError, pytest.UsageError):
            import tomllib

            # pytest refuses a TOML number or list where it expects text. We can read those, or say more.
            assert self._config.inipath is not None
            document = tomllib.loads(self._config.inipath.read_text(encoding="utf-8"))
            return (document.get("pytest") or document["tool"]["pytest"])[key]


def read(config: pytest.Config, flags: Any) -> Settings:
    """Return the settings, given the parsed command line."""
    options = _Options(config, flags)
    save = options.get("save", options.reference, None)
    baseline = options.get("baseline", options.reference, None)
    # A flag for gating or saving sets aside an ini key that asks for the other.
    if options.is_flagged("baseline") and not options.is_flagged("save") and save == baseline:
        save = None
    if save is not None and not options.is_flagged("baseline"):
        baseline = None
    if baseline is not None and baseline.text == "none":
        baseline = None

    cache = options.get("cache", _cache, "cold")
    precompiled = _precompiled(options, is_gated=baseline is not None or save is not None, cache=cache)
    set_aside = None
    if precompiled is not None and precompiled.loading:
        set_aside, baseline, save, cache = baseline, None, None, PRECOMPILED

    default = Policy()
    policy = Policy(
        threshold=options.get("threshold", units.parse_percent, default.threshold),
        min_delta=options.get("min-delta", units.parse_duration, default.min_delta),
        fail_on=options.get("fail-on", units.parse_fail_on, default.fail_on),
        net_threshold=options.get("net-threshold", units.parse_net_threshold, default.net_threshold),
        ignore=options.get("ignore", units.parse_patterns, default.ignore),
        basis=options.get("basis", units.parse_basis, default.basis),
    )
    dry_run = _is_dry_run(config, flags)
    return Settings(
        db=options.get("db", options.path, None),
        save=save,
        baseline=baseline,
        policy=policy,
        confirm_seconds=options.get("confirm", units.parse_duration, None),
        explain_seconds=options.get("explain", units.parse_duration, units.DEFAULT_EXPLAIN_SECONDS),
        cache=cache,
        arch=options.get("arch", _arch, units.DEFAULT_DRY_RUN_ARCH if dry_run else None),
        dry_run=dry_run,
        reports=options.get("report", options.paths, []),
        wraps=options.get("wrap", _wraps, []),
        precompiled=precompiled,
        set_aside=set_aside,
    )


def _precompiled(options: _Options, is_gated: bool, cache: str) -> Precompiled | None:
    max_bytes = options.get("precompiled-size", units.parse_size, _DEFAULT_PRECOMPILED_BYTES)
    is_asked_to_gate = is_gated and (options.is_flagged("baseline") or options.is_flagged("save"))
    if PRECOMPILE_VARIABLE in os.environ:
        path, jobs, pool_folder = json.loads(os.environ[PRECOMPILE_VARIABLE])
        chosen = Precompiled(Path(path), max_bytes, not is_asked_to_gate, True, jobs, pool_folder)
    else:
        folder = options.get("precompiled", options.path, None)
        if folder is None or (is_asked_to_gate and not options.is_flagged("precompiled")):
            return None  # a flag for gating sets the ini file's folder aside
        if is_asked_to_gate:
            raise UserError(
                "--compile-timing-precompiled loads kernels, which says nothing about compiling them, so it cannot "
                "gate or save; use two runs, or `compiletime precompile DIR -- --compile-timing-baseline=REF`"
            )
        chosen = Precompiled(folder, max_bytes, loading=True)
    if cache != "cold":
        raise UserError("a folder of precompiled kernels replaces the caches; drop --compile-timing-cache=keep")
    return chosen


def read_arch(config: pytest.Config) -> str | None:
    """Return only the target, which the fixtures need even with the plugin switched off."""
    return _Options(config, config.option).get("arch", _arch, None)


def _is_dry_run(config: pytest.Config, flags: Any) -> bool:
    if flags.no_compile_timing_dry_run:
        return False
    try:
        return bool(flags.compile_timing_dry_run or config.getini("compile_timing_dry_run"))
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise UserError(f"compile_timing_dry_run: {error}; write true or false") from None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UserError(f"{what}: expected a name or a path, found {value!r}")
    return value.strip()


def _wraps(value: Any, what: str) -> "list[Wrap]":
    from pytest_compiletime.compilers.wrapped import Wrap  # most runs wrap nothing, and need not pay for this import

    return [Wrap.parse(each, what) for each in _as_list(value)]


def _cache(value: Any, what: str) -> str:
    if value not in ("cold", "keep"):
        raise UserError(f"{what}: cannot read {value!r}; write cold or keep")
    return str(value)


def _arch(value: Any, what: str) -> str:
    from pytest_compiletime.model import arch  # most runs name none, and need not pay for this import

    return arch.read_arch(_text(value, what), what)
