const ACTIVITIES = {
  model: "model",
  lookahead: "lookahead that was used",
  wasted: "request that was not",
  tool: "tool, run when asked",
  commit: "wait for a speculation",
  accepted: "accepted speculation",
  rejected: "rejected speculation",
  user: "user",
};

// Both arms on one axis, serial above speculative.
function timeline(run, width) {
  const [left, row] = [96, 16];
  const total = Math.max(run.serial, run.speculative, 0.001);
  const x = (seconds) => left + (seconds / total) * (width - left - 24);
  const parts = [];
  let [y, above] = [0, null];
  for (const [nameIndex, spans] of run.lanes) {
    const name = texts[nameIndex];
    if (name !== above) {
      if (above === "serial") {
        y += 30;
        parts.push(svg("text", { x: 0, y: y - 2, "font-weight": "bold" }, "speculative"));
      }
      y += above === null ? 24 : 6;
      parts.push(svg("text", { x: 0, y: y + 11, "font-weight": name === "serial" ? "bold" : "normal" }, name));
    }
    for (const span of spans.map((it) => spanOf(it, run))) {
      const what = `${ACTIVITIES[span.activity]}${span.turn === null ? "" : `, turn ${span.turn}`}`;
      const when = `${span.start.toFixed(3)} s to ${span.end.toFixed(3)} s`;
      const label = `${what}, ${when}${span.decision ? "\n" + describe(span.decision) : ""}`;
      const box = { x: x(span.start), y, width: Math.max(x(span.end) - x(span.start) - 1, 2), height: row - 2 };
      parts.push(svg("rect", { ...box, class: span.activity, "aria-label": label }));
    }
    [y, above] = [y + row, name];
  }
  const rough = (total / width) * 110;
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  const axis = [];
  for (let tick = 0; tick * step <= total; tick++) {
    const at = x(tick * step);
    axis.push(svg("line", { x1: at, x2: at, y1: 16, y2: y }));
    axis.push(svg("text", { x: at, y: 12, "text-anchor": "middle" }, `${+(tick * step).toPrecision(6)} s`));
  }
  const end = svg("line", { x1: x(run.speculative), x2: x(run.speculative), y1: 16, y2: y, class: "end" });
  return svg("svg", { width, height: y + 4, role: "img", "aria-label": "timeline" }, axis, parts, end);
}
