// Says which of a commit's events belong on the chart of a view. Each function returns the lines of a mark's label.

/** Return a commit's step in the view's trend, as the seconds `added` and the `lines` that describe it, or null. */
function stepIn(view, event) {
  if (view.subject !== suite) return stepOfKernel(view, event);
  if (view.phase) {
    const step = event.phases[view.phase];
    if (!step) return null;
    return { added: step.added, lines: [change({ added: step.added, base: 0 }).textContent, ...step.names] };
  }
  if (!event.moves.length) return null;
  return { added: event.added, lines: event.moves.map((move) => `${change(move).textContent} ${move.name}`) };
}

/** Return a kernel's step. One of its phases shares in the step if that phase itself moved past the threshold. */
function stepOfKernel(view, event) {
  if (!event.series.includes(view.subject.index)) return null;
  const own = event.moves.find((move) => move.series === view.subject.index);
  if (own && !view.phase) return { added: own.added, lines: [`${change(own).textContent} ${own.name}`] };
  const moved = changeAt(view.trend, event.at);
  if (view.phase && Math.abs(moved.added) <= Math.max(LEVEL_SECONDS, data.threshold * moved.base)) return null;
  return { added: moved.added, lines: [`${change(moved).textContent} ${view.subject.name}`] };
}

function stepUpLines(view, event) {
  const step = stepIn(view, event);
  return step && step.added >= 0 ? step.lines : [];
}

function stepDownLines(view, event) {
  const step = stepIn(view, event);
  return step && step.added < 0 ? step.lines : [];
}

/** Return the slowdowns that the gate confirmed in the view's kernel and phase. */
function slowerLines(view, event) {
  let found = event.slower;
  if (view.subject !== suite) {
    const names = [view.subject, ...view.subject.formerly].map((each) => each.name);
    found = found.filter((each) => names.includes(each.name));
  }
  if (view.phase) found = found.filter((each) => each.phase === view.phase);
  return found.map((each) => each.name);
}

/** Return the reasons that were accepted for the view's trend. */
function reasonLines(view, event) {
  let found = event.accepted;
  if (view.subject !== suite) {
    found = found.filter((each) => each.series.includes(view.subject.index));
    const steppedElsewhere = event.series.includes(view.subject.index) && !stepOfKernel(view, event);
    if (steppedElsewhere) return [];
  } else if (view.phase) {
    found = found.filter((each) => each.series.includes(view.trend.index));
  }
  return found.map((each) => each.reason);
}

// A mark with a `height` sits above the lines, at that multiple of the highest figure. The others sit on the work.
const MARKS = [
  { name: "More work", symbol: "triangle-up", tone: "worse", lines: stepUpLines },
  { name: "Less work", symbol: "triangle-down", tone: "better", lines: stepDownLines },
  { name: "Slower", symbol: "x", tone: "worse", lines: slowerLines, height: 1.08 },
  { name: "Accepted", symbol: "star", tone: "text", lines: reasonLines, height: 1.14 },
  { name: "Upgrade", symbol: "diamond", tone: "neutral", lines: (_, event) => event.upgrades, height: 1.2 },
  { name: "Other setup", symbol: "square", tone: "neutral", lines: (_, event) => event.changes, height: 1.26 },
];
