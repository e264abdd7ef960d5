"""Checks the manual against the code, and runs its examples. docs/reference/architecture.md says how to write one."""

import re
import runpy
import shlex
import shutil
import sqlite3
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_compiletime.model.verdicts import Cause, FailOn
from pytest_compiletime.store import database

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
TASKS = sorted(DOCS.glob("*.md"))
REFERENCE = sorted(DOCS.glob("reference/*.md"))
MOST_WORDS = 18_000


def read(path):
    return path.read_text(encoding="utf-8")


def prose(path):
    return re.sub(r"```.*?```", "", read(path), flags=re.DOTALL)


def anchors(path):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_pages_outside_the_reference_are_short():
    pages = set(DOCS.rglob("*.md")) - set(REFERENCE)
    assert sum(len(read(path).split()) for path in pages) <= MOST_WORDS


def test_the_reference_of_flags_and_commands_is_up_to_date():
    for path, text in runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["pages"]().items():
        assert read(path) == text, "run python scripts/write_reference.py"


def test_the_manual_says_what_to_do_for_every_cause_of_a_regression():
    causes = " ".join(re.findall(r"^\*Causes?: (.*?)\*", read(DOCS / "failures.md"), re.MULTILINE))
    assert set(re.findall(r"`([\w-]+)`", causes)) == set(Cause) - {Cause.DROPPED}


def test_the_manual_explains_every_value_of_fail_on():
    assert [value for value in FailOn if f"`{value}`" not in read(DOCS / "options.md")] == []


def test_the_views_have_the_documented_columns_and_the_example_runs(tmp_path):
    page = read(DOCS / "reference" / "data.md")
    with database.reading(tmp_path / "absent.db") as db:
        for (view,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall():
            [row] = re.findall(rf"^\| `{view}` .*", page, re.MULTILINE)
            columns = [column[0] for column in db.execute(f"SELECT * FROM {view}").description]
            assert re.findall(r"`(\w+)`", row)[1:] == columns
        [query] = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
        assert isinstance(db.execute(query), sqlite3.Cursor)


@pytest.mark.parametrize(
    "path",
    [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "sample_project" / "README.md", *TASKS, *REFERENCE],
    ids=lambda path: path.relative_to(ROOT).as_posix(),
)
def test_links_lead_somewhere(path):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
        linked = path.parent / name if name else path
        if not linked.exists() or (anchor and anchor not in anchors(linked)):
            broken.append((name, anchor))
    assert broken == []


@pytest.mark.parametrize(
    ("listing", "pages"),
    [(ROOT / "README.md", TASKS), (DOCS / "index.md", TASKS), (DOCS / "reference" / "index.md", REFERENCE)],
    ids=["readme", "manual", "reference"],
)
def test_a_table_of_contents_lists_every_page(listing, pages):
    names = [path.relative_to(listing.parent).as_posix() for path in pages if path.name != "index.md"]
    assert [name for name in names if f"({name})" not in read(listing)] == []


def test_the_sites_navigation_lists_every_page():
    navigation = str(tomllib.loads(read(ROOT / "zensical.toml"))["project"]["nav"])
    names = [path.relative_to(DOCS).as_posix() for path in (*TASKS, *REFERENCE)]
    assert [name for name in names if f"'{name}'" not in navigation] == []


def test_the_files_that_the_architecture_page_names_exist():
    paths = set(re.findall(r"`([\w/]+(?:/|\.py|\.c))`", read(DOCS / "reference" / "architecture.md")))
    package = ROOT / "pytest_compiletime"
    assert sorted(path for path in paths if not (package / path).exists() and not (ROOT / path).exists()) == []
    folders = {f"{path.parent.name}/" for path in package.glob("*/__init__.py")}
    assert folders - paths == set()


# The examples

# How many blocks of each page are marked as unable to run.
NOT_RUN = {"baselines.md": 2, "ci.md": 1, "getting-started.md": 1}
SETTINGS = '[tool.pytest.ini_options]\ncompile_timing_baseline = "compiletime.json"\n'
# Well over the minimum on any machine, but far cheaper than the slice assignment of "Getting started".
EDGE_ROWS = """\
    for j in range(m):
        out[0, j] = (a[0, j] + a[1, j]) / 2
    for j in range(m):
        out[n - 1, j] = (a[n - 2, j] + a[n - 1, j]) / 2
    for i in (0, n - 1):
        for j in range(1, m - 1):
            out[i, j] = (out[i, j - 1] + out[i, j] + out[i, j + 1]) / 3
    for i in (0, n - 1):
        for j in range(m):
            if out[i, j] < 0 or out[i, j] != out[i, j]:
                out[i, j] = a[i, j]
"""


class Block(NamedTuple):
    language: str
    text: str
    why_not_run: str


def examples(path):
    """Return a page's blocks, without those that only show output."""
    found = re.findall(r"^(?:<!-- not run: ([^\n]+) -->\n)? *```(\w*)\n(.*?)```", read(path), re.DOTALL | re.MULTILINE)
    return [Block(language, text, why) for why, language, text in found if language != "text"]


def write_file(project, block):
    assert block.language in ("python", "toml"), f"mark this block as not run, or as text:\n{block.text}"
    name = re.match(r"# (\S+\.(?:py|toml))\n", block.text)
    assert name, f"begin this block with its file's name:\n{block.text}"
    (project.path / name[1]).write_text(block.text, encoding="utf-8")


def run_line(project, line):
    """Run one line of a shell block, and check its exit status."""
    words = shlex.split(line, comments=True)
    if words[0] == "git":
        project.git(*words[1:])
        return
    expected = re.search(r"# exits (\d+)$", line)
    result = project.command(words)
    assert result.ret == (int(expected[1]) if expected else 0), line
    # A failing test or a crash exits with 1 too.
    assert ("FAILED compile time" in result.stdout) == bool(expected) or words[1] == "show", line
    assert "cannot judge" not in result.stdout, line


def empty(project):
    (project.path / "tox.ini").unlink()
    project.git("init", "-qb", "main")


def with_code(project):
    """The two files of "Getting started"."""
    empty(project)
    for block in [block for block in examples(DOCS / "getting-started.md") if block.language == "python"][:2]:
        write_file(project, block)


def with_baseline(project):
    """Those files, with settings and a baseline, committed to `main` as `v1.0`."""
    with_code(project)
    (project.path / "pyproject.toml").write_text(SETTINGS, encoding="utf-8")
    project.git("add", ".")
    project.git("commit", "-qm", "Add smooth")
    run_line(project, "pytest --compile-timing-save=compiletime.json")
    project.git("add", ".")
    project.git("commit", "-qm", "Add a baseline")
    project.git("tag", "v1.0")


def with_dry_baseline(project):
    """Those files, with the baseline of a dry run."""
    with_code(project)
    run_line(project, "pytest --compile-timing-dry-run --compile-timing-save=compiletime.json")


def with_regression(project):
    """A branch of that project with a regression, whose failed run is stored, and copied as CI's artifact."""
    with_baseline(project)
    project.git("checkout", "-qb", "edges")
    project.write(lib=read(project.path / "lib.py") + EDGE_ROWS)
    project.git("commit", "-qam", "Fill the first and last rows")
    run_line(project, "pytest --compile-timing --compile-timing-explain=0  # exits 1")
    shutil.copytree(project.path / ".compiletime", project.path / "artifacts" / "compile-time")


# The project that each page's examples begin in.
STARTS = {
    "getting-started.md": empty,
    "gate.md": with_baseline,
    "failures.md": with_regression,
    "baselines.md": with_regression,
    "ci.md": with_regression,
    "gpu.md": empty,
    "precompiling.md": with_dry_baseline,
    "scripts.md": with_baseline,
    "why.md": with_regression,
    "reports.md": with_regression,
    "options.md": with_baseline,
}


def test_every_example_is_run_or_counted():
    not_run = {path.name: sum(bool(block.why_not_run) for block in examples(path)) for path in TASKS}
    assert {name: count for name, count in not_run.items() if count} == NOT_RUN
    assert {path.name for path in TASKS if len(examples(path)) > not_run[path.name]} == set(STARTS)


@pytest.mark.parametrize("name", STARTS)
def test_the_examples_run(project, name):
    STARTS[name](project)
    blocks = [block for block in examples(DOCS / name) if not block.why_not_run]
    assert blocks[-1].language == "sh", "no command uses the last file"
    for block in blocks:
        if block.language == "sh":
            for line in block.text.splitlines():
                run_line(project, line)
        else:
            write_file(project, block)
