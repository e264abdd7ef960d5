"""Builds the manual as a site in build/docs/site, and fails on a broken link or anchor. `make docs` runs it.

The pages link to files outside docs/, such as the CI recipes. That works on GitHub, but a site holds only its own
pages. So the site is built from a copy of docs/, in which each of those files has become a page.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
BUILD = ROOT / "build" / "docs"
PAGES = BUILD / "pages"
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")


def place_of(source):
    """Return where a file of the repository goes among the site's pages."""
    if source.is_relative_to(DOCS):
        return PAGES / source.relative_to(DOCS)
    place = PAGES / "files" / source.relative_to(ROOT)
    return place if source.suffix == ".md" else place.with_name(f"{place.name}.md")


def copy(source):
    """Copy a file to the site's pages, and then all that it links to."""
    place = place_of(source)
    if place.exists() or not source.is_file():  # Zensical reports a link to a missing file
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix == ".md":
        copy_page(source, place)
    elif source.is_relative_to(DOCS):
        shutil.copyfile(source, place)
    else:
        listing = f"````{source.suffix[1:]}\n{source.read_text(encoding='utf-8')}````\n"
        title = f"# `{source.relative_to(ROOT).as_posix()}`"
        place.write_text(f"---\nsearch:\n  exclude: true\n---\n\n{title}\n\n{listing}", encoding="utf-8")


def copy_page(source, place):
    linked = []

    def redirect(link):
        linked.append((source.parent / link[1]).resolve())
        return "](" + Path(os.path.relpath(place_of(linked[-1]), place.parent)).as_posix()

    place.write_text(LINK.sub(redirect, source.read_text(encoding="utf-8")), encoding="utf-8")
    for each in linked:
        copy(each)


def main():
    shutil.rmtree(BUILD, ignore_errors=True)
    for page in sorted(DOCS.rglob("*.md")):
        copy(page)
    shutil.copy(ROOT / "zensical.toml", BUILD)
    return subprocess.call([sys.executable, "-m", "zensical", "build", "--strict"], cwd=BUILD)


if __name__ == "__main__":
    sys.exit(main())
