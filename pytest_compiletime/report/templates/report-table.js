const ROWS_AT_FIRST = 15;
const MORE_ROWS = 200;

/**
 * A table that can be sorted and filtered, and that draws only its first rows.
 *
 * A column has a `label` and the `key` of its field. It may have a `cell` that spells a row, a `style`, lines to put
 * `below`, and a `tone`. The first column is a button that calls `choose`, for the rows that `canChoose`.
 */
class Table {
  constructor(id, { rows, columns, sortedBy, searched, choose, canChoose }) {
    Object.assign(this, { rows, columns, choose, canChoose });
    this.section = document.getElementById(id);
    this.input = this.section.querySelector("input");
    this.more = this.section.querySelector(".more");
    this.searchTexts = new Map(rows.map((row) => [row, searched(row).toLowerCase()]));
    this.shown = ROWS_AT_FIRST;
    this.only = null; // which rows a link has asked for, until the filter is edited

    this.input.oninput = () => {
      this.only = null;
      this.shown = ROWS_AT_FIRST;
      this.draw();
    };
    this.more.onclick = () => {
      const firstNew = this.shown;
      this.shown += MORE_ROWS;
      this.draw();
      // The button has moved far down or is gone, so the keyboard goes on from the first new row.
      const row = this.section.querySelector("tbody").rows[firstNew];
      (row.querySelector("button") ?? Object.assign(row, { tabIndex: -1 })).focus();
    };
    this.drawHeading();
    this.sort(columns.find((column) => column.key === sortedBy), true);
  }

  drawHeading() {
    const heading = this.section.querySelector("thead").insertRow();
    for (const column of this.columns) {
      const style = column.style ?? "number";
      column.heading = heading.appendChild(element("th", "", style.replace("name", "")));
      const button = column.heading.appendChild(element("button", column.label));
      button.onclick = () => this.sort(column, column === this.order ? !this.descending : style.includes("number"));
    }
  }

  /** Sort by a column. Rows that have no figure in it come last either way. */
  sort(column, descending) {
    Object.assign(this, { order: column, descending });
    const sign = descending ? -1 : 1;
    this.rows = [...this.rows].sort((one, other) => {
      const a = one[column.key], b = other[column.key];
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * ((a > b) - (a < b));
    });
    for (const each of this.columns) each.heading.removeAttribute("aria-sort");
    column.heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    this.draw();
  }

  /** Show only some rows, and go there. `name` is put into the filter, where clearing it brings the others back. */
  reveal(name, only) {
    this.input.value = name;
    this.only = only;
    this.draw();
    this.section.scrollIntoView();
    (this.section.querySelector("tbody button") ?? this.section).focus();
  }

  draw() {
    const words = this.input.value.toLowerCase().split(/\s+/);
    const matches = (row) => words.every((word) => this.searchTexts.get(row).includes(word));
    const found = this.rows.filter(this.only ?? matches);
    const body = this.section.querySelector("tbody");
    body.replaceChildren();
    for (const row of found.slice(0, this.shown)) {
      body.insertRow().append(...this.columns.map((column) => this.cell(row, column)));
    }
    const buttons = [...body.querySelectorAll("button")];
    asOneStop(buttons, (button) => {
      const position = buttons.indexOf(button);
      return { ArrowUp: buttons[position - 1], ArrowDown: buttons[position + 1], Home: buttons[0], End: buttons.at(-1) };
    });
    this.more.hidden = found.length <= this.shown;
    const count = found.length.toLocaleString("en") + " of " + this.rows.length.toLocaleString("en");
    this.section.querySelector(".count").textContent = count;
  }

  cell(row, column) {
    const content = column.cell ? column.cell(row) : row[column.key];
    const cell = element("td", "", (column.style ?? "number") + " " + (column.tone?.(row) ?? ""));
    if (column === this.columns[0] && this.canChoose(row)) {
      cell.appendChild(element("button", content, "link")).onclick = () => this.choose(row);
    } else {
      cell.textContent = content;
    }
    for (const line of column.below?.(row) ?? []) {
      if (line) cell.append(element("small", line));
    }
    return cell;
  }
}
