"""Another interpreter can be the base only if it holds the same version."""

import sys

import pytest

from pytest_compiletime import __version__
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.runner import sides


@pytest.mark.parametrize(
    ("package", "words"),
    [
        ("__version__ = '0.1.0'", f"has pytest-compiletime 0.1.0, and this is {__version__}; .* install {__version__}"),
        ("raise ImportError", f"cannot import pytest-compiletime; install version {__version__}"),
    ],
    ids=["another version", "none"],
)
def test_an_interpreter_without_this_version_is_refused(tmp_path, monkeypatch, package, words):
    (tmp_path / "pytest_compiletime.py").write_text(package)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(UserError, match=words), sides.base(sys.executable, sides.head([])):
        pass


def test_what_an_interpreter_prints_besides_is_not_taken_for_its_version(tmp_path, monkeypatch):
    (tmp_path / "pytest_compiletime.py").write_text(f"print('welcome', end=''); __version__ = '{__version__}'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with sides.base(sys.executable, sides.head([])) as side:
        assert side.command.python == sys.executable
