"""Fills the templates of the HTML pages."""

from __future__ import annotations

import json
from pathlib import Path

from pytest_compiletime.model.words import duration, plural
from pytest_compiletime.report.formats import require
from pytest_compiletime.report.text import visible


def page(template: str, data: object, **context: object) -> str:
    """Return a filled template. `data` reaches the page's script as the JSON in the element #data."""
    require("jinja2")
    import jinja2
    from markupsafe import Markup

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= {"duration": duration, "plural": plural}
    # With no "<" in it, no name can end the script element or open a comment.
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False).replace("<", "\\u003c")
    return environment.get_template(template).render(data=Markup(text), **context)
