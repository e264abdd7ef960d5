// Keeps the view in the address, after the "#". The page is drawn from the address alone, so that a link, a reload and
// Back all show the same. docs/reference/dashboard.md lists the parameters.

const SORT_KEYS = ["name", "time", "work", "change"];
const DEFAULT_SORT = "-time";

/** Return the parameters in the address. */
function parameters() {
  return new URLSearchParams(location.hash.slice(1));
}

/** Return the address with these parameters changed. An empty value removes one. */
function addressWith(changes) {
  const changed = parameters();
  for (const [name, value] of Object.entries(changes)) {
    if (value) changed.set(name, value);
    else changed.delete(name);
  }
  return `#${changed}`;
}

/** Return the parameters that pick a trend. */
function parametersFor(trend) {
  if (trend.scope === "kernel") return { kernel: trend.name, id: trend.id, phase: "" };
  return { kernel: "", id: "", phase: trend === suite ? "" : trend.name };
}

/** Return the kernel with this id, or else the first with this name. A link from before a rename still finds it. */
function findKernel(id, name) {
  const tests = [
    (kernel) => kernel.id === id,
    (kernel) => kernel.formerly.some((former) => former.id === id),
    (kernel) => kernel.name === name,
    (kernel) => kernel.formerly.some((former) => former.name === name),
  ];
  for (const test of tests) {
    const found = kernels.find(test);
    if (found) return found;
  }
  return undefined;
}

/** Return the first and the last commit to show, or null for all. One that the page lacks stands for that end. */
function findRange(fromLabel, toLabel) {
  const from = Math.max(0, points.findIndex((point) => point.label === fromLabel));
  let to = points.findIndex((point) => point.label === toLabel);
  if (to < from) to = last;
  if (from === 0 && to === last) return null;
  return [from, to];
}

/**
 * Return the view that the address asks for.
 *
 * `subject` is the suite or a kernel, and `phase` is the name of one of its phases, or empty. `trend` has the figures of
 * that choice. `missing` names what the address asks for and the page lacks, if anything.
 */
function currentView() {
  const given = parameters();
  const view = { subject: suite, phase: "", missing: "" };

  if (given.has("kernel") || given.has("id")) {
    const kernel = findKernel(given.get("id"), given.get("kernel"));
    if (kernel) view.subject = kernel;
    else view.missing = `the function ${given.get("kernel") ?? given.get("id")}`;
  }
  const phase = given.get("phase");
  if (phase && !view.missing) {
    if (view.subject.phases.has(phase)) view.phase = phase;
    else view.missing = `the phase ${phase}`;
  }
  view.trend = view.subject.phases.get(view.phase) ?? view.subject;

  view.range = findRange(given.get("from"), given.get("to"));
  view.filter = given.get("filter") ?? "";
  let sort = given.get("sort") ?? "";
  if (!SORT_KEYS.includes(sort.replace(/^-/, ""))) sort = DEFAULT_SORT;
  view.descending = sort.startsWith("-");
  view.sortKey = sort.replace(/^-/, "");
  return view;
}
