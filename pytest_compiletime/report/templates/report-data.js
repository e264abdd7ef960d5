// Reads the rows of report/html_report.py, and spells their figures as model/words.py does. Times are in microseconds.
const data = JSON.parse(document.getElementById("data").textContent);
const text = (position) => data.texts[position];

const functions = data.functions.map((row) => {
  const [name, compiler, signatures, compilations, before, after, helpers, added, status, advice, standing] = row;
  return {
    name: text(name), compiler: text(compiler), status: text(status), advice: text(advice), standing: text(standing),
    signatures, compilations, before, after, helpers, added,
  };
});

const kernels = data.kernels.map((row) => {
  const [name, signature, compiler, place, owner, compilations, loaded, before, after, added] = row;
  const [standing, status, addedByPhase, uncomparedPhases] = row.slice(10);
  return {
    name: text(name), signature: text(signature), compiler: text(compiler), place: text(place),
    owner: functions[owner], standing: text(standing), status: text(status),
    compilations, loaded, before, after, added, addedByPhase, uncomparedPhases,
  };
});

const tests = data.tests.map(([name, after, wall, compilations, hits, outcome]) => (
  { name, after, wall, compilations, hits, outcome }
));

const blocks = data.blocks.map(([kernel, test, parent, phases]) => (
  { kernel: kernels[kernel], test: tests[test], parent, phases }
));

function rounded(number, digits) {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return number.toLocaleString("en", { ...options, roundingMode: "halfEven", useGrouping: false });
}

function duration(microseconds) {
  if (microseconds === null) return "-";
  const size = Math.abs(microseconds);
  if (size < 9950) return rounded(microseconds / 1e3, 1) + " ms";
  if (size < 999500) return rounded(microseconds / 1e3, 0) + " ms";
  return rounded(microseconds / 1e6, size < 1e8 ? 2 : 0) + " s";
}

function estimate(microseconds) {
  if (microseconds === null) return "-";
  if (Math.abs(microseconds) < 500) return "≈ 0";
  return "≈ " + (microseconds > 0 ? "+" : "") + duration(microseconds);
}

const isUnconfirmed = (row) => row.status === "inconclusive" || row.status === "notice";
const statusOf = (row) => (isUnconfirmed(row) ? "unconfirmed" : row.status);

/** Spell a row's change. A suspect's slowdown is no part of it, so its figure would read as a denial. */
function changeOf(row) {
  if (isUnconfirmed(row)) return "unconfirmed";
  if (row.standing === "ignored") return "ignored";
  // A new or dropped kernel is charged to its caller, or to the first such signature of its function.
  if (row.added === null && (row.standing === "new" || row.standing === "gone")) return "elsewhere";
  return estimate(row.added);
}

/** Say what the gate made of a kernel. Nothing is said of one that was compared and has no finding. */
function stateOf(kernel) {
  const words = [];
  if (kernel.status) words.push(statusOf(kernel));
  if (data.compared && kernel.standing !== "compared") words.push(data.standings[kernel.standing]);
  if (kernel.standing === "compared" && kernel.uncomparedPhases.length) words.push("partly compared");
  if (kernel.loaded) words.push("loaded from a cache");
  return words.join(", ");
}

/** Make an element. Users' text reaches the page only through here, and so stays text. */
function element(tag, content = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: content, className });
}

/**
 * Make some buttons one stop for the Tab key, which is `current` until another gets the focus.
 *
 * `neighbours` is given a button, and returns the buttons that keys lead to from there, by the keys' names.
 */
function asOneStop(buttons, neighbours, current = buttons[0]) {
  for (const button of buttons) {
    button.tabIndex = button === current ? 0 : -1;
    button.addEventListener("focus", () => {
      current.tabIndex = -1;
      current = button;
      current.tabIndex = 0;
    });
    button.onkeydown = (event) => {
      const next = neighbours(button)[event.key];
      if (!next || event.altKey || event.metaKey) return;
      event.preventDefault();
      next.focus();
    };
  }
}
