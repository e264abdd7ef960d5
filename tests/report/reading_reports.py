"""Reads the figures back out of a report, as a person would."""

import json
import re
from html.parser import HTMLParser

TIME = r"[+-]?[\d.]+ m?s"


def seconds(text):
    """Return the seconds that a text such as `≈ +4.2 ms` spells, and how far rounding may have moved them."""
    if text.strip("*") == "≈ 0":
        return 0.0, 0.0005
    number, decimals, unit = re.search(r"([+-]?\d+(?:\.(\d+))?) (m?s)", text).groups()
    scale = 0.001 if unit == "ms" else 1.0
    return float(number) * scale, 0.5 * scale * 10 ** -len(decimals or "")


def spells(text, expected):
    """Say whether a text is these seconds, rounded. None is spelt as a dash, or as `not compared`."""
    if expected is None:
        return text.strip("*") in ("-", "not compared")
    value, slack = seconds(text)
    return abs(value - expected) <= slack + 1e-5


def markdown_table(text, first_heading):
    """Return the cells of the Markdown table that starts with this heading, by their row's label."""
    lines = text[text.index(f"| {first_heading} |") :].split("\n\n")[0].splitlines()[2:]
    rows = [[cell.strip(" `*") for cell in line.strip("|").split("|")] for line in lines]
    return {label: cells for label, *cells in rows}


def terminal_table(lines, last_heading):
    """Return the cells of the terminal's table that ends with this heading, by their row's name."""
    texts = [line.text for line in lines]
    start = next(number for number, text in enumerate(texts) if text.endswith(f"  {last_heading}"))
    rows = {}
    for text in texts[start + 1 :]:
        *cells, name = re.split(r"\s{2,}", text.strip())
        if not cells:
            break
        rows[name] = cells
    return rows


class _Rows(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.rows, self.in_cell = [], False
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        if tag == "tr":
            self.rows.append([])
        if tag == "td" and dict(attrs).get("class") != "bars":
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell = self.in_cell and tag != "td"

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1][-1] += data


def html_table(page, section):
    """Return the cells of a section's table, by their row's label."""
    start = page.index(f'<section id="{section}"')
    rows = _Rows(page[start : page.index("</section>", start)]).rows
    return {row[0]: row[1:] for row in rows if row}


def html_data(page):
    """Return what a page's scripts draw from."""
    return json.loads(re.search(r'<script type="application/json" id="data">(.*?)</script>', page, re.DOTALL)[1])
