// Connects the controls to the address, and draws the page whenever the address changes.

let drawnView = null;

/** Change parameters of the address, and draw the result. With `replace`, Back skips the view that was there. */
function go(changes, { replace = false } = {}) {
  const address = addressWith(changes);
  if (address === addressWith({})) return;
  if (replace) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  draw();
}

function fillKernelPicker() {
  const byTitle = [...kernels].sort((one, other) => titleOf(one).localeCompare(titleOf(other)));
  const options = [suite, ...byTitle].map((trend) => new Option(clipped(titleOf(trend), 80), trend.index));
  byId("pick").append(...options);
}

/** Set the two pickers, and say in words what the chart shows. */
function drawChoice(view) {
  const { subject, phase, trend } = view;
  byId("pick").value = subject.index;
  const options = [...subject.phases.keys()].map((name) => new Option(name));
  byId("pick-phase").replaceChildren(new Option("All phases", ""), ...options);
  byId("pick-phase").value = phase;
  byId("pick-phase").disabled = !options.length;

  const parts = [titleOf(subject)];
  if (phase) parts.push(`phase ${phase}`);
  if (trend.scope === "incidental") parts.push("not in the totals");
  if (subject !== suite) {
    parts.push(subject.about);
    parts.push(...subject.formerly.map((former) => `formerly ${former.name}${former.signature}`));
  }
  byId("picked").textContent = parts.join(" · ");
  byId("latest").replaceChildren(`Last run: ${duration(trend.time[last])}`);
  if (trend.work[last] !== null) byId("latest").append(", work ", estimate(trend.work[last]));
  byId("missing").textContent = view.missing && `This page has no trend for ${clipped(view.missing, 200)}.`;
}

/** Draw what the address asks for. A part that is right already is left alone, and so keeps the keyboard's focus. */
function draw() {
  const view = currentView();
  const differs = (...fields) => !drawnView || fields.some((field) => view[field] !== drawnView[field]);
  const otherRange = !drawnView || String(view.range) !== String(drawnView.range);

  if (differs("trend", "missing")) drawChoice(view);
  if (differs("trend") || otherRange) drawTrend(view);
  if (otherRange) drawHits(view);
  byId("all-commits").hidden = !view.range;
  if (differs("filter", "sortKey", "descending")) drawKernels(view);
  if (byId("filter").value !== view.filter) byId("filter").value = view.filter;
  for (const link of document.querySelectorAll("a[data-series]")) {
    link.href = addressWith(parametersFor(series[link.dataset.series]));
  }
  drawnView = view;
}

function drawCharts() {
  drawTrend(drawnView);
  drawHits(drawnView);
}

/** Follow a link to a trend, and bring the chart into view. */
function onClick(event) {
  const link = event.target.closest("a[data-series]");
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || opensElsewhere) return;
  event.preventDefault();
  go(parametersFor(series[link.dataset.series]));
  byId("trend-section").scrollIntoView();
  byId("trend-section").focus({ preventScroll: true });
}

/** Show another kernel, in the same phase if it has that. */
function onPickKernel() {
  const subject = series[byId("pick").value];
  const phase = subject.phases.has(drawnView.phase) ? drawnView.phase : "";
  go({ ...parametersFor(subject), phase });
}

function onPickPhase() {
  go({ ...parametersFor(drawnView.subject), phase: byId("pick-phase").value });
}

/** Sort the table by a column, or reverse its order if it is sorted so already. */
function onSort(key) {
  const descending = key === drawnView.sortKey ? !drawnView.descending : key !== "name";
  go({ sort: descending ? `-${key}` : key });
}

/** Filter the table. Back undoes a whole word, and not each letter. */
function onFilter() {
  const filter = byId("filter").value;
  go({ filter }, { replace: Boolean(filter && drawnView.filter) });
}

/** Put a chart's zoom into the address, widened to whole commits. */
function onZoom(changed) {
  if (changed["xaxis.autorange"]) {
    go({ from: "", to: "" });
  } else if ("xaxis.range[0]" in changed && "xaxis.range[1]" in changed) {
    const labelNear = (x) => points[Math.min(last, Math.max(0, Math.round(x)))].label;
    go({ from: labelNear(changed["xaxis.range[0]"]), to: labelNear(changed["xaxis.range[1]"]) });
    drawCharts(); // the chart has moved even if the address has not
  }
}

drawHeadline();
fillKernelPicker();
drawEvents();
drawCreep();
drawPhases();
draw();

addEventListener("hashchange", draw);
addEventListener("popstate", draw);
document.addEventListener("click", onClick);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
byId("pick").addEventListener("change", onPickKernel);
byId("pick-phase").addEventListener("change", onPickPhase);
byId("filter").addEventListener("input", onFilter);
byId("all-commits").addEventListener("click", () => {
  go({ from: "", to: "" });
  byId("trend-section").focus({ preventScroll: true }); // the button is hidden now, and would drop the focus
});
for (const button of document.querySelectorAll("[data-sort]")) {
  button.addEventListener("click", () => onSort(button.dataset.sort));
}
byId("trend").on("plotly_relayout", onZoom);
byId("hits").on("plotly_relayout", onZoom);
