"""Replacing a function, now or when its module is imported."""

import re
import sys
import types
from pathlib import Path

from pytest_compiletime.record.patching import imports, targets


def test_a_module_is_hooked_when_it_is_imported_and_shows_no_trace(tmp_path, monkeypatch):
    (tmp_path / "late_compiler.py").write_text("ready = True")
    monkeypatch.syspath_prepend(tmp_path)
    seen = []
    imports.when_imported("late_compiler", lambda: seen.append(sys.modules["late_compiler"].ready))
    assert "late_compiler" not in sys.modules
    module = __import__("late_compiler")
    del sys.modules["late_compiler"]
    assert seen == [True]
    assert type(module.__loader__).__name__ == type(module.__spec__.loader).__name__ == "SourceFileLoader"


def test_only_the_patching_package_replaces_attributes_by_name():
    package = Path(targets.__file__).parents[2]
    setters = [path for path in package.rglob("*.py") if re.search(r"(?<![\w.])setattr\(", path.read_text("utf-8"))]
    sets_xla_options = package / "compilers" / "jax" / "cache.py"
    assert set(setters) == {Path(targets.__file__), sets_xla_options}


def test_a_wrapper_keeps_the_kind_of_method_that_it_replaces(monkeypatch):
    module = types.ModuleType("toy")
    exec("class Pass:\n plain = lambda self: self\n of_class = classmethod(lambda cls: cls)\n size = len", vars(module))
    monkeypatch.setitem(sys.modules, "toy", module)
    for name in ("plain", "of_class", "size"):
        targets.wrap_function(f"toy:Pass.{name}", lambda original: lambda *args: ("wrapped", original(*args)))
    instance = module.Pass()
    assert instance.plain() == ("wrapped", instance)
    assert instance.of_class() == ("wrapped", module.Pass)
    assert instance.size("ab") == ("wrapped", 2)
