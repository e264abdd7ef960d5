// Reads the data that commands/dashboard/page.py has put into the page, and answers questions about its trends.
// A trend has `time` and `work`, each with a figure in seconds for every commit, or null where it has none.

const data = JSON.parse(document.getElementById("data").textContent);
const { points, series, events, hits } = data;
const last = points.length - 1;
const positions = points.map((_, position) => position);

/** Turn a trend's whole numbers into seconds. */
function convertToSeconds(trend) {
  const inSeconds = (value) => (value === null ? null : value / data.unitsPerSecond);
  trend.time = trend.time.map(inSeconds);
  trend.work = trend.work.map(inSeconds);
}

for (const [index, trend] of series.entries()) {
  trend.index = index;
  convertToSeconds(trend);
  // A Map, since the address can name any phase, and a plain object would answer to "constructor".
  trend.phases = new Map(Object.entries(trend.phases ?? {}));
  trend.phases.forEach(convertToSeconds);
}

const suite = series[0];
const kernels = series.filter((trend) => trend.scope === "kernel");
const phases = series.filter((trend) => trend.scope === "phase");
const incidentalPhases = series.filter((trend) => trend.scope === "incidental");
for (const phase of [...phases, ...incidentalPhases]) suite.phases.set(phase.name, phase);

/** Say whether the work at two commits was counted in the same setup, and so can be compared. */
function comparable(one, other) {
  return points[one].setup === points[other].setup;
}

/** Return the first commit at which a trend has work that can be compared with the last commit's, or undefined. */
function firstComparable(trend) {
  return positions.find((position) => comparable(position, last) && trend.work[position] !== null);
}

/** Return a trend's first comparable work as `base`, and the seconds `added` since. Either may be null. */
function overallChange(trend) {
  const first = firstComparable(trend);
  if (first === undefined) return { base: null, added: null };
  const base = trend.work[first];
  if (first === last || trend.work[last] === null) return { base, added: null };
  return { base, added: trend.work[last] - base };
}

/** Return a trend's work before a commit as `base`, and the seconds that the commit `added`. */
function changeAt(trend, position) {
  const previous = positions.findLast((other) => other < position && comparable(other, position));
  const base = trend.work[previous] ?? 0;
  return { base, added: (trend.work[position] ?? 0) - base };
}

/** Return the commits in stretches of one setup each. A line of work is never drawn from one to the next. */
function stretchesOf(commits) {
  const stretches = [];
  for (const position of commits) {
    const current = stretches.at(-1);
    if (current && comparable(current[0], position)) current.push(position);
    else stretches.push([position]);
  }
  return stretches;
}

/** Return the largest figure of a trend, or 1 if it has none. */
function highest(trend) {
  return [...trend.time, ...trend.work].reduce((most, value) => Math.max(most, value), 0) || 1;
}
