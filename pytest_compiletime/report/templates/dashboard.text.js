// Spells figures, and makes the elements that show them. A name from the data reaches the page only as a text node.

const NO_FIGURE = "–";
// A change in work under half a millisecond, or under half a percent, is within the noise of counting.
const LEVEL_SECONDS = 0.0005;
const LEVEL_SHARE = 0.005;

const byId = (id) => document.getElementById(id);

/** Return a new element. A child that is a string becomes text. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** Return a text, cut to at most this many characters. */
function clipped(text, most) {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/** Spell a time as `duration` in model/words.py does. */
function duration(seconds) {
  if (seconds === null) return NO_FIGURE;
  if (seconds < 0.00995) return `${(seconds * 1000).toFixed(1)}\u00a0ms`;
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(0)}\u00a0ms`;
  if (seconds < 100) return `${seconds.toFixed(2)}\u00a0s`;
  return `${seconds.toFixed(0)}\u00a0s`;
}

/** Return an element that shows work, marked as an estimate. */
function estimate(seconds) {
  if (seconds === null) return element("span", "muted", NO_FIGURE);
  return element("span", "estimate", `≈\u00a0${duration(seconds)}`);
}

/** Return an element that shows a change in work. If it is `brief`, it gives only the percentage where there is one. */
function change({ added, base }, brief = false) {
  if (added === null) return element("span", "muted", NO_FIGURE);
  const size = Math.abs(added);
  if (size < Math.max(LEVEL_SECONDS, LEVEL_SHARE * base)) return element("span", "muted", "no change");

  const [arrow, sign, tone] = added > 0 ? ["▲", "+", "worse"] : ["▼", "−", "better"];
  let text = `${sign}${duration(size)}`;
  if (base) {
    const share = `${sign}${((100 * size) / base).toFixed(0)}%`;
    text = brief ? share : `${text} (${share})`;
  }
  return element("span", `estimate ${tone}`, `${arrow}\u00a0≈\u00a0${text}`);
}

/** Return what a trend is called. */
function titleOf(trend) {
  if (trend.scope === "phase") return `phase ${trend.name}`;
  return trend.name + trend.signature;
}
