// Draws the figures at the top of the page, and the lists and the table under the chart.

// How many items a list shows at first. "Show more" adds five times as many.
const FIRST_EVENTS = 8;
const FIRST_CREEPING = 6;
const FIRST_KERNELS = 15;

const paragraph = (...children) => element("p", "", ...children);

/** Return a link to a trend. dashboard.js handles a click on it. */
function linkTo(trend, className, ...children) {
  const link = element("a", className, ...children);
  link.dataset.series = trend.index;
  link.href = addressWith(parametersFor(trend));
  return link;
}

/** Fill a list with the first of its items, and let a button add more. `afterwards` is given the items that show. */
function drawPaged({ list, button, items, drawItem, first, ifEmpty, afterwards }) {
  let shown = 0;
  function show(count) {
    list.append(...items.slice(shown, shown + count).map(drawItem));
    shown += count;
    button.hidden = shown >= items.length;
    button.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    afterwards?.(items.slice(0, shown));
  }
  list.replaceChildren();
  if (!items.length) list.append(ifEmpty);
  button.onclick = () => {
    const firstNew = shown;
    show(5 * first);
    // The button has moved far down or is gone, so the keyboard goes on from the first new item.
    Object.assign(list.children[firstNew], { tabIndex: -1 }).focus();
  };
  show(first);
}

function drawHeadline() {
  const since = points[firstComparable(suite) ?? last].label;
  const figures = [
    ["Time of the last run", duration(suite.time[last])],
    ["Work, estimated", estimate(suite.work[last])],
    [`Work since ${since}`, change(overallChange(suite), true)],
    ["Cache hit rate", hits[last] === null ? NO_FIGURE : `${hits[last].toFixed(0)}%`],
  ];
  for (const [name, value] of figures) {
    byId("figures").append(element("div", "", element("dt", "", name), element("dd", "", value)));
  }
  byId("other-setups").hidden = positions.every((position) => comparable(position, last));
}

const WHAT_HAPPENED = {
  "new kernel": " is a new function",
  "dropped kernel": " is no longer compiled",
  "new signature": " is a new signature",
  "dropped signature": " is a signature that is no longer compiled",
};

function drawStep(move) {
  const trend = series[move.series];
  let name = element("span", "name", move.name + move.signature);
  if (trend) name = linkTo(trend, "link name", trend.scope === "phase" ? titleOf(trend) : move.name + move.signature);
  let what = WHAT_HAPPENED[move.kind] ?? "";
  if (!what && move.phase && move.phase !== move.name) what = `, most in ${move.phase}`;
  return paragraph(change(move), " ", name, what);
}

function drawEvent(event) {
  const { label, date, subject } = points[event.at];
  const lines = [];
  if (subject) lines.push(paragraph(element("strong", "", subject)));
  lines.push(...event.moves.map(drawStep));
  if (event.more) lines.push(element("p", "muted", `and ${event.more} more`));
  if (event.appeared) lines.push(element("p", "muted", `Compiled only for new tests: ${event.appeared}`));
  if (event.unreached) lines.push(element("p", "muted", `No longer compiled: ${event.unreached}`));
  if (event.slower.length) {
    const names = event.slower.map((each) => each.name).join(", ");
    lines.push(paragraph(`✕ Slower for the same work, as the gate confirmed: ${names}`));
  }
  if (event.upgrades.length) lines.push(paragraph(`◆ ${event.upgrades.join(", ")}`));
  if (event.changes.length) lines.push(paragraph(`■ ${event.changes.join(", ")}: work is not compared across this change`));
  for (const { reason, names } of event.accepted) {
    lines.push(element("p", "reason", `★ Accepted: ${reason} `, element("span", "name muted", names.join(", "))));
  }
  const when = element("div", "", element("code", "", label), element("span", "muted small", date));
  return element("li", "", when, element("div", "", ...lines));
}

function drawEvents() {
  drawPaged({
    list: byId("events"),
    button: byId("more-events"),
    items: [...events].reverse(),
    drawItem: drawEvent,
    first: FIRST_EVENTS,
    ifEmpty: element("li", "muted", "No change so far."),
  });
}

function drawCreep() {
  function drawItem(trend) {
    const crept = change({ added: trend.creep, base: overallChange(trend).base });
    return element("li", "", crept, " ", linkTo(trend, "link name", titleOf(trend)));
  }
  const creeping = series.filter((trend) => trend.creep);
  drawPaged({
    list: byId("creep"),
    button: byId("more-creep"),
    items: creeping.sort((one, other) => other.creep - one.creep),
    drawItem,
    first: FIRST_CREEPING,
    ifEmpty: element("li", "muted", "Nothing has crept."),
  });
}

function drawPhase(phase) {
  const card = linkTo(phase, "card", element("strong", "", phase.name));
  card.append(element("span", "time", duration(phase.time[last])), spark(phase));
  if (phase.work[last] !== null) {
    card.append(element("span", "small", estimate(phase.work[last])));
    card.append(element("span", "small", change(overallChange(phase), true)));
  }
  return card;
}

function drawPhases() {
  byId("phases").append(...phases.map(drawPhase));
  byId("incidental").append(...incidentalPhases.map(drawPhase));
  byId("about-incidental").hidden = !incidentalPhases.length;
}

/** Return what the table says of a kernel's change. */
function changeOfKernel(kernel) {
  if (kernel.time[last] === null) return "gone";
  const isNew = last > 0 && kernel.time.findIndex((value) => value !== null) === last;
  if (!isNew) return change(overallChange(kernel));
  const isOlderSignature = (other) => other.name === kernel.name && other.time[last - 1] !== null;
  return kernels.some(isOlderSignature) ? "new signature" : "new";
}

function drawKernel(kernel) {
  const about = element("span", "muted small", `${clipped(kernel.signature, 60)} ${kernel.about}`);
  return element(
    "tr",
    "",
    element("td", "", linkTo(kernel, "link name", kernel.name), about),
    element("td", "wide", spark(kernel)),
    element("td", "number", duration(kernel.time[last])),
    element("td", "number", estimate(kernel.work[last])),
    element("td", "number", changeOfKernel(kernel)),
  );
}

/** Write the rows under the table, with which its rows add up to the suite. */
function drawKernelTotals(listed) {
  function row(name, time, work, changed) {
    const figures = [duration(time), estimate(work), changed].map((figure) => element("td", "number", figure));
    return element("tr", "", element("td", "", name), element("td", "wide"), ...figures);
  }
  function notListed(measure) {
    if (suite[measure][last] === null) return null;
    const inRows = listed.reduce((sum, kernel) => sum + kernel[measure][last], 0);
    return Math.max(0, suite[measure][last] - inRows);
  }
  const rows = [row(suite.name, suite.time[last], suite.work[last], change(overallChange(suite)))];
  if (listed.length < data.kernelCount) {
    rows.unshift(row("Not listed", notListed("time"), notListed("work"), ""));
  }
  byId("kernels").tFoot.replaceChildren(...rows);
}

/** Return the kernels that pass a view's filter, in its order. */
function kernelsIn(view) {
  function matches(kernel) {
    const names = [kernel, ...kernel.formerly].map((each) => each.name + each.signature);
    return [...names, kernel.about].join(" ").toLowerCase().includes(view.filter.toLowerCase());
  }
  function figure(kernel) {
    if (view.sortKey === "change") return overallChange(kernel).added ?? 0;
    return kernel[view.sortKey][last] ?? -1;
  }
  function ascending(one, other) {
    if (view.sortKey === "name") return titleOf(one).localeCompare(titleOf(other));
    return figure(one) - figure(other);
  }
  const direction = view.descending ? -1 : 1;
  return kernels.filter(matches).sort((one, other) => direction * ascending(one, other));
}

function drawKernels(view) {
  for (const button of document.querySelectorAll("[data-sort]")) {
    const order = view.descending ? "descending" : "ascending";
    button.parentNode.ariaSort = button.dataset.sort === view.sortKey ? order : null;
  }
  const nothing = element("td", "muted", "No function matches.");
  nothing.colSpan = 5;
  drawPaged({
    list: byId("kernels").tBodies[0],
    button: byId("more-kernels"),
    items: kernelsIn(view),
    drawItem: drawKernel,
    first: FIRST_KERNELS,
    ifEmpty: element("tr", "", nothing),
    afterwards: drawKernelTotals,
  });
}
