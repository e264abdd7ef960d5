const LEVELS = 5;
const LEVEL_HEIGHT = 34; // pixels, as in report.css
// Directly under the top block, each is wide enough for a finger. Further down, narrower ones are drawn too.
const FINGER = 28;
const THINNEST = 4;
const MARKS = { up: "▲ ", tolerated: "△ ", down: "▼ ", doubt: "? ", new: "+ ", unknown: "", "": "" };
// A phase takes its kernel's colour if it has this share of the kernel's change.
const NOTABLE_SHARE = 0.1;

function adopt(parent, fields) {
  const node = { parent, children: [], own: 0, kind: "", ...fields };
  parent?.children.push(node);
  return node;
}

/** Return a kernel's colour. Only a finding paints it slower or faster. */
function kindOf(kernel) {
  if (!data.compared) return "";
  if (isUnconfirmed(kernel)) return "doubt";
  if (kernel.status === "improved") return "down";
  if (kernel.status === "tolerated") return "tolerated";
  if (kernel.status === "regressed") return "up";
  if (kernel.standing === "new") return "new";
  return kernel.standing === "compared" ? "" : "unknown";
}

function addPhases(node, block, isOnlyBlock) {
  const kernel = block.kernel;
  block.phases.forEach((own, position) => {
    if (!own) return;
    const name = data.phases[position];
    const phase = adopt(node, { label: name + " of " + node.label, short: name, own, row: kernel });
    const added = kernel.addedByPhase ? kernel.addedByPhase[position] : null;
    if (kernel.uncomparedPhases.includes(position)) {
      Object.assign(phase, { kind: "unknown", remark: "work not compared" });
    } else if (node.kind === "new" || node.kind === "unknown") {
      phase.kind = node.kind;
    } else if (added !== null && node.kind !== "doubt") {
      if (isOnlyBlock) phase.remark = "change " + estimate(added);
      if (added / kernel.added > NOTABLE_SHARE) phase.kind = node.kind;
    }
  });
}

/** Return the last two parts of a name. An inner function is told by the one around it, since many are called `impl`. */
function shortName(name) {
  return name.split(".").filter((part) => part !== "<locals>").slice(-2).join(".");
}

function kernelRemark(kernel, isOnlyBlock) {
  const parts = [];
  if (!isOnlyBlock) parts.push(duration(kernel.after) + " in the whole run");
  if (kernel.added !== null && !isUnconfirmed(kernel)) parts.push("change " + estimate(kernel.added));
  if (stateOf(kernel)) parts.push(stateOf(kernel));
  return parts.join(", ");
}

/** Nest the blocks. Each kernel and test gets the `node` that a link to it leads to. */
function buildTree() {
  const root = adopt(null, { label: "All kernels and builds", short: "All tests" });
  if (data.net !== null) root.remark = "change " + estimate(data.net);
  if (data.net !== null && data.without) root.remark += " " + data.without;
  const blocksOfKernel = new Map();
  for (const block of blocks) blocksOfKernel.set(block.kernel, (blocksOfKernel.get(block.kernel) ?? 0) + 1);

  for (const block of blocks) {
    const { kernel, test } = block;
    if (test && !test.node) {
      const short = test.name.split("::").pop().replace(/^test_/, "");
      test.node = adopt(root, { label: test.name, short, row: test, isTest: true });
    }
    const isOnlyBlock = blocksOfKernel.get(kernel) === 1;
    block.node = adopt(blocks[block.parent]?.node ?? test?.node ?? root, {
      label: kernel.name + kernel.signature,
      short: shortName(kernel.name),
      row: kernel,
      kind: kindOf(kernel),
      remark: kernelRemark(kernel, isOnlyBlock),
      alone: isOnlyBlock ? kernel.after : block.phases.reduce((sum, each) => sum + each, 0),
    });
    kernel.node ??= block.node;
    addPhases(block.node, block, isOnlyBlock);
  }
  if (data.omitted.time) {
    const label = data.omitted.kernels.toLocaleString("en") + " smaller kernels, left out";
    adopt(root, { label, short: label, own: data.omitted.time });
  }
  measure(root);
  return root;
}

/** Give a node its time with all that lies inside it. A test takes the colour of a regression inside it. */
function measure(node) {
  node.children.forEach(measure);
  node.children.sort((one, other) => other.time - one.time);
  node.time = node.children.reduce((sum, child) => sum + child.time, node.own);
  node.hasRegression = node.kind === "up" || node.children.some((child) => child.hasRegression);
  if (node.isTest && node.hasRegression) node.kind = "up";
}

function describe(node) {
  let sentence = node.label + ": " + duration(node.alone ?? (node.isTest ? node.row.after : node.time));
  if (node.remark) sentence += ", " + node.remark;
  if (node.children.some((child) => child.alone !== undefined) && node.alone !== undefined) {
    sentence += "; " + duration(node.time) + " with its callees";
  }
  return sentence;
}

/** Return a node's children, with those that are too narrow to tap gathered into bundles. */
function tappableChildren(node, pixels) {
  const isWide = (child) => pixels * child.time / node.time >= FINGER;
  const narrow = node.children.filter((child) => !isWide(child));
  const narrowTime = narrow.reduce((sum, child) => sum + child.time, 0);
  // A few are only widened. Otherwise there are at least two bundles, so that each step inwards gets somewhere.
  const bundles = Math.max(2, Math.floor(pixels * narrowTime / node.time / (2 * FINGER)));
  if (narrow.length <= 2 * bundles) return node.children;

  const found = node.children.filter(isWide);
  const size = Math.ceil(narrow.length / bundles);
  for (let start = 0; start < narrow.length; start += size) {
    const children = narrow.slice(start, start + size);
    const label = children.length.toLocaleString("en") + " more";
    const time = children.reduce((sum, child) => sum + child.time, 0);
    const kind = children.some((child) => child.hasRegression) ? "up" : "";
    found.push(children.length === 1 ? children[0] : { label, short: label, parent: node, children, time, kind });
  }
  return found;
}

/** The flame view. `showInTable` is called with the chosen node, when the user asks for its row. */
class Flame {
  constructor(showInTable) {
    this.section = document.getElementById("tree");
    this.area = this.section.querySelector(".icicle");
    this.detail = this.section.querySelector(".detail");
    this.toTable = this.section.querySelector(".to-table");
    this.toTable.onclick = () => showInTable(this.chosen);
    this.top = this.chosen = buildTree();
    this.draw();
    addEventListener("resize", () => {
      if (this.pixels === this.area.clientWidth) return;
      if (this.area.contains(document.activeElement)) this.choose(this.chosen, this.top);
      else this.draw();
    });
  }

  /** Go to a node from a table. */
  reveal(node) {
    this.section.scrollIntoView();
    this.choose(node);
  }

  /** Describe a node, and look inside it. A phase has no inside, so it is shown under its kernel. */
  choose(node, top = node.children.length ? node : node.parent) {
    this.chosen = node;
    this.top = top ?? node;
    this.draw();
    this.area.querySelector("[tabindex='0']")?.focus({ preventScroll: true });
  }

  draw() {
    this.pixels = this.area.clientWidth;
    this.buttons = new Map();
    this.rows = []; // the buttons of each level, from left to right
    this.outer = new Map(); // for each button, the one above it
    if (this.top.time) this.place(this.top, 0, 1, 0);
    this.area.replaceChildren(...this.buttons.values());
    this.area.style.height = LEVEL_HEIGHT * this.rows.length + "px";
    asOneStop([...this.buttons.values()], (button) => this.neighbours(button), this.buttons.get(this.chosen));
    this.describeChosen();
    this.toTable.hidden = !this.chosen.row;

    const path = [];
    for (let node = this.top.parent; node; node = node.parent) {
      path.unshift(Object.assign(element("button", "‹ " + node.short, "plain"), { onclick: () => this.choose(node) }));
    }
    this.section.querySelector("nav").replaceChildren(...path);
  }

  /** Return the buttons that lie in each direction from one. */
  neighbours(button) {
    const row = this.rows.find((each) => each.includes(button));
    const position = row.indexOf(button);
    return {
      ArrowLeft: row[position - 1], ArrowRight: row[position + 1], Home: row[0], End: row.at(-1),
      ArrowUp: this.outer.get(button),
      ArrowDown: [...this.outer.keys()].find((each) => this.outer.get(each) === button),
    };
  }

  describeChosen() {
    this.detail.textContent = this.top.time ? describe(this.chosen) : "Nothing was compiled or built.";
  }

  /** Make the buttons of a node and of what lies inside it. `left` and `width` are shares of the whole. */
  place(node, left, width, level, outer) {
    const label = width * this.pixels < FINGER ? "" : node.short;
    const button = element("button", MARKS[node.kind] + label, "block " + node.kind);
    Object.assign(button.style, { left: 100 * left + "%", width: 100 * width + "%", top: LEVEL_HEIGHT * level + "px" });
    button.title = describe(node);
    button.setAttribute("aria-label", button.title);
    button.setAttribute("aria-pressed", node === this.chosen);
    button.onclick = () => this.choose(node);
    button.onfocus = () => { this.detail.textContent = button.title; };
    button.onblur = () => this.describeChosen();
    this.buttons.set(node, button);
    this.outer.set(button, outer);
    (this.rows[level] ??= []).push(button);
    if (level + 1 === LEVELS) return;

    const children = level ? node.children : tappableChildren(node, this.pixels);
    const least = level ? 0 : FINGER / this.pixels;
    const shares = children.map((child) => Math.max(least, child.time / node.time));
    const scale = width / Math.max(1, shares.reduce((sum, share) => sum + share, 0));
    children.forEach((child, position) => {
      const childWidth = scale * shares[position];
      if (childWidth * this.pixels >= THINNEST) this.place(child, left, childWidth, level + 1, button);
      left += childWidth;
    });
  }
}
