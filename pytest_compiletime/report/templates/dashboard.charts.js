// Draws the two charts with Plotly, and the small ones in the lists by hand.

const MOST_DOTS = 100; // with more commits than this, a line has no dot for each
const MOST_RULES = 50; // Plotly is slow to draw more vertical lines
const PIXELS_PER_TICK = 110;
const PIXELS_PER_MARK_LABEL = 150;
const MOST_SPARK_POINTS = 150;

/** Return the value of one of the colours in base.css. */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Return a text that fits a label and that Plotly, which reads some HTML, shows as it is. */
function escaped(text) {
  const most = innerWidth < 600 ? 36 : 70;
  return clipped(text, most).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Return the label for a commit, with these further lines. */
function labelAt(position, lines) {
  const { label, date, subject } = points[position];
  const rest = [subject, ...lines].filter(Boolean).map(escaped);
  return [`<b>${escaped(label)}</b> ${escaped(date)}`, ...rest].join("<br>");
}

/** Return the axis of commits, with as many of those in the range named as there is room for. */
function commitAxis(id, range) {
  const [from, to] = range ?? [0, last];
  const within = positions.slice(from, to + 1);
  const room = Math.max(2, Math.floor(byId(id).clientWidth / PIXELS_PER_TICK));
  const every = Math.ceil(within.length / room);
  const tickvals = within.filter((_, index) => index % every === 0);
  const ticktext = tickvals.map((position) => `${escaped(points[position].label)}<br>${escaped(points[position].date)}`);
  const axis = { tickvals, ticktext, tickangle: 0, showgrid: false, autorange: !range };
  if (range) axis.range = [from - 0.5, to + 0.5];
  return axis;
}

/** Draw a chart into the element with this id. */
function drawChart(id, traces, { range, yaxis, shapes = [] }) {
  const axis = { gridcolor: colour("line"), linecolor: colour("line"), zeroline: false, automargin: true };
  const layout = {
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    margin: { l: 8, r: 24, t: 8, b: 8 },
    font: { family: "system-ui, sans-serif", color: colour("muted") },
    hovermode: "closest",
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("neutral"),
      font: { color: colour("text") },
      align: "left",
    },
    showlegend: traces.length > 1,
    // A click on the legend would hide a line, and the address would not know.
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    xaxis: { ...axis, ...commitAxis(id, range) },
    yaxis: { ...axis, rangemode: "tozero", fixedrange: true, ...yaxis },
    shapes,
  };
  // Dragging on a touch screen must scroll the page.
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
  Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true, showTips: false, doubleClick: "autosize" });
}

/** Return the label of a view's figures at one commit. */
function figuresLabel(view, position) {
  const { time, work } = view.trend;
  let figures = `time ${duration(time[position])}`;
  if (work[position] !== null) figures += `, work ≈ ${duration(work[position])}`;
  const lines = [figures];
  if (points[position].warm) lines.push("disk caches were kept");
  // A step's mark lies on the line of work, and Plotly may give either's label.
  const event = events.find((each) => each.at === position);
  const step = event && stepIn(view, event);
  if (step) lines.push(...step.lines);
  return labelAt(position, lines);
}

function timeTrace(view) {
  const { trend } = view;
  const dense = points.length > MOST_DOTS;
  return {
    name: trend.scope === "incidental" ? "Wall time" : "Time",
    x: positions,
    y: trend.time,
    hovertext: positions.map((position) => figuresLabel(view, position)),
    hoverinfo: "text",
    mode: dense ? "lines" : "lines+markers",
    opacity: dense ? 0.6 : 1,
    line: { color: colour("neutral"), width: 1 },
    marker: { size: 5 },
  };
}

/** Return the line of work, which has a gap at each change of setup. */
function workTrace(view) {
  const { trend } = view;
  const x = [];
  for (const stretch of stretchesOf(positions)) {
    if (x.length) x.push(null);
    x.push(...stretch);
  }
  const y = x.map((position) => trend.work[position] ?? null);
  // A figure with no neighbour makes no line, so it gets a dot.
  const isAlone = (index) => (y[index - 1] ?? null) === null && (y[index + 1] ?? null) === null;
  return {
    name: "<i>≈ Work, estimated</i>",
    x,
    y,
    hovertext: x.map((position) => (position === null ? "" : figuresLabel(view, position))),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color: colour("better"), width: 2.5, dash: "6px,3px" },
    marker: { size: y.map((_, index) => (isAlone(index) ? 7 : 0)), opacity: 1, line: { width: 0 } },
  };
}

/** Return the marks of one kind for a view, or null if it has none. */
function markTrace(mark, view, top) {
  const [from, to] = view.range ?? [0, last];
  const marked = events.filter((event) => from <= event.at && event.at <= to && mark.lines(view, event).length);
  if (!marked.length) return null;
  const hasRoomForLabels = marked.length <= byId("trend").clientWidth / PIXELS_PER_MARK_LABEL;
  return {
    name: mark.name,
    x: marked.map((event) => event.at),
    y: marked.map((event) => (mark.height ? mark.height * top : (view.trend.work[event.at] ?? 0))),
    hovertext: marked.map((event) => labelAt(event.at, mark.lines(view, event))),
    hoverinfo: "text",
    mode: !mark.height && hasRoomForLabels ? "markers+text" : "markers",
    text: marked.map((event) => escaped(points[event.at].label)),
    textfont: { color: colour("text") },
    textposition: mark.symbol === "triangle-up" ? "top left" : "bottom left",
    marker: { symbol: mark.symbol, size: 12, color: colour(mark.tone), line: { color: colour("card"), width: 1 } },
    cliponaxis: false,
  };
}

/** Return a dotted vertical line for each upgrade and each change of setup. */
function rules() {
  const line = { color: colour("neutral"), width: 1, dash: "dot" };
  const ruled = events.filter((event) => event.upgrades.length || event.changes.length).slice(-MOST_RULES);
  return ruled.map(({ at }) => ({ type: "line", layer: "below", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line }));
}

function drawTrend(view) {
  const traces = [timeTrace(view)];
  if (view.trend.work.some((value) => value !== null)) traces.push(workTrace(view));
  const top = highest(view.trend);
  traces.push(...MARKS.map((mark) => markTrace(mark, view, top)).filter(Boolean));
  drawChart("trend", traces, { range: view.range, yaxis: { ticksuffix: " s", exponentformat: "none" }, shapes: rules() });
}

function drawHits(view) {
  const trace = {
    x: positions,
    y: hits,
    hovertext: positions.map((position) => labelAt(position, [`${hits[position]}% hits`])),
    hoverinfo: "text",
    mode: points.length > MOST_DOTS ? "lines" : "lines+markers",
    line: { color: colour("neutral") },
    cliponaxis: false,
  };
  drawChart("hits", [trace], { range: view.range, yaxis: { ticksuffix: "%", range: [0, 100], dtick: 50 } });
}

/** Return a new SVG element. */
function svgElement(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Return a small chart of a trend's time and work, without axes. */
function spark(trend) {
  const top = highest(trend);
  const every = Math.ceil(points.length / MOST_SPARK_POINTS);
  const kept = positions.filter((position) => position % every === 0 || position === last);

  function line(values, commits) {
    const known = commits.filter((position) => values[position] !== null);
    const corners = known.map((position) => `${(100 * position) / (last || 1)} ${30 - (28 * values[position]) / top}`);
    // The ending "h0" makes a dot of a line that has only one corner.
    return corners.length ? `M${corners.join("L")}h0` : "";
  }

  const work = stretchesOf(kept).map((stretch) => line(trend.work, stretch));
  const svg = svgElement("svg", { class: "spark", viewBox: "0 0 100 32", preserveAspectRatio: "none" });
  svg.ariaHidden = "true";
  svg.append(svgElement("path", { class: "time", d: line(trend.time, kept) }));
  svg.append(svgElement("path", { class: "work", d: work.join("") }));
  return svg;
}
