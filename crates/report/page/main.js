// The controls are mirrored in the address after the #, so that a view can be linked to.
const controls = Object.fromEntries([...document.querySelectorAll("[name]:is(select, input)")].map((it) => [it.name, it]));
const PAGE = 100;
let shown = PAGE;

const state = () => Object.fromEntries(Object.values(controls).map((it) => [it.name, it.value]));
const speedup = (run) => run.serial / run.speculative || 1;

function drawRun() {
  const { run: index, zoom, graph: graphScope } = state();
  const run = runs[index];
  byId("one-run").hidden = !run;
  if (!run) return;
  byId("run-figures").textContent =
    `${short(run.task, 200)}: ${run.serial.toFixed(1)} s serial, ${run.speculative.toFixed(1)} s speculative, ${speedup(run).toFixed(3)}×`;
  byId("timeline").replaceChildren(timeline(run, Math.max(byId("timeline").clientWidth, 480) * (zoom || 1)));
  byId("graph").replaceChildren(graph(run, graphScope === "all"));
}

function drawDecisions() {
  const filters = state();
  const [found, count] = matching(filters.scope ? runs : runs.filter((it) => it === runs[filters.run]), filters, shown);
  byId("decisions").tBodies[0].replaceChildren(...found.map(decisionRow));
  byId("matches").textContent = `Showing ${found.length} of ${count} decisions.`;
  byId("more").hidden = found.length === count;
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  for (const [name, control] of Object.entries(controls)) {
    control.value = address.get(name) ?? "";
    if (control.selectedIndex < 0) control.selectedIndex = 0;
  }
  shown = PAGE;
  drawRun();
  drawDecisions();
}

for (const run of runs) {
  controls.run.append(new Option(`${run.replay}: ${run.id}, ${speedup(run).toFixed(2)}×`, run.index));
}
for (const [name, column] of Object.entries(COLUMNS)) {
  controls[name].append(new Option("any", ""), ...choices(column).map(([text, count]) => new Option(`${text} (${count} in all)`, text)));
}
byId("legend").append(...Object.entries(ACTIVITIES).map(([name, label]) => html("span", { class: name }, label)));

addEventListener("input", ({ target }) => {
  history.replaceState(null, "", "#" + new URLSearchParams(Object.entries(state()).filter(([, value]) => value)));
  shown = PAGE;
  if (target.closest("#one-run")) drawRun();
  drawDecisions();
});
addEventListener("submit", (event) => event.preventDefault());
addEventListener("resize", drawRun);
addEventListener("hashchange", () => {
  followAddress();
  byId("one-run").scrollIntoView();
});
byId("more").addEventListener("click", () => {
  shown *= 4;
  drawDecisions();
});
byId("timeline").addEventListener("pointerover", ({ target }) => {
  if (target.matches("rect")) byId("detail").textContent = target.getAttribute("aria-label");
});
followAddress();
