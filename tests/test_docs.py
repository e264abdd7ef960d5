import re
import sqlite3
from pathlib import Path

import click
import pytest

from pytest_compiletime import plugin
from pytest_compiletime.commands import main
from pytest_compiletime.store import database

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", [option[0] for option in plugin.OPTIONS])
def test_every_flag_is_documented(name):
    assert f"| `--compile-timing-{name}=" in page("options.md")


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_command_is_documented_with_its_options(name):
    [row] = re.findall(rf"^\| `compiletime {name}[ `].*", page("options.md"), re.MULTILINE)
    options = {
        max(each.opts, key=len) for each in main.get_command(None, name).params if isinstance(each, click.Option)
    }
    assert set(re.findall(r"`(--[\w-]+)", row.split("|")[-2])) == options - {"--db"}


def test_the_views_have_the_documented_columns_and_the_example_runs(tmp_path):
    with database.reading(tmp_path / "absent.db") as db:
        for (view,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall():
            [row] = re.findall(rf"^\| `{view}` .*", page("data.md"), re.MULTILINE)
            columns = [column[0] for column in db.execute(f"SELECT * FROM {view}").description]
            assert re.findall(r"`(\w+)`", row)[1:] == columns
        [query] = re.findall(r"```sql\n(.*?)```", page("data.md"), re.DOTALL)
        assert isinstance(db.execute(query), sqlite3.Cursor)


@pytest.mark.parametrize("path", [*PAGES, CHANGELOG], ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [path.name for path in PAGES[1:] if f"(docs/{path.name})" not in readme] == []


def test_the_files_that_the_architecture_page_names_exist():
    paths = set(re.findall(r"`([\w/]+(?:/|\.py|\.c))`", page("architecture.md")))
    package = ROOT / "pytest_compiletime"
    assert sorted(path for path in paths if not (package / path).exists() and not (ROOT / path).exists()) == []
    folders = {f"{path.parent.name}/" for path in package.glob("*/__init__.py")}
    assert folders - paths == set()
