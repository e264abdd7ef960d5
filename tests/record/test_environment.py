"""Which packages' versions a run records."""

import sys

import pytest

from pytest_compiletime.record import environment


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes a package's metadata into one of two folders, which are all that the path has."""
    monkeypatch.setattr(sys, "path", [str(tmp_path / "first"), str(tmp_path / "second")])

    def write(file, name, version):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        header = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        (tmp_path / file).write_text(f"{header}\nVersion: this line is in the README\n")

    environment.installed.cache_clear()
    yield write
    environment.installed.cache_clear()


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("My.Lang", ["my-lang"]),
        ("my_lang-*", ["my-lang-cu12"]),
        ("my-lang*", ["my-lang", "my-lang-cu12"]),
        ("*-cu1[23]", ["my-lang-cu12"]),
        ("my", []),
    ],
)
def test_a_pattern_finds_packages_in_any_spelling(install, pattern, names):
    install("first/My_Lang-1.0.dist-info/METADATA", "My.Lang", "1.0")
    install("first/my_lang_cu12-1.0.dist-info/METADATA", "my-lang-cu12", "1.0")
    assert environment.describe([pattern]).versions == dict.fromkeys(names, "1.0")


@pytest.mark.parametrize(
    "file",
    ["mylang-2.0.dist-info/METADATA", "mylang.dist-info/METADATA", "mylang.egg-info/PKG-INFO", "mylang.egg-info"],
)
def test_each_layout_of_metadata_is_read_and_the_first_on_the_path_counts(install, file):
    install(f"first/{file}", "mylang", "2.0")
    install("second/mylang-1.0.dist-info/METADATA", "mylang", "1.0")
    assert environment.describe(["mylang"]).versions == {"mylang": "2.0"}


def test_a_folder_that_an_uninstall_has_left_behind_is_passed_over(install, tmp_path):
    (tmp_path / "first/mylang-2.0.dist-info").mkdir(parents=True)
    install("second/mylang-1.0.dist-info/METADATA", "mylang", "1.0")
    assert environment.describe(["mylang"]).versions == {"mylang": "1.0"}
