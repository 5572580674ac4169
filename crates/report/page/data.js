// Names the columns that src/explorer.rs writes. Text reaches the page only as text nodes.
const [texts, runRows] = JSON.parse(document.getElementById("data").textContent);

const runs = runRows.map(([replay, id, task, serial, speculative, decisions, lanes], index) => (
  { index, replay: texts[replay], id, task: texts[task], serial, speculative, decisions, lanes }
));

function decisionOf([at, decision, reason, verdict, call, evidence, step, speculation, forkedOn, readFrom]) {
  return {
    at, step, speculation, forkedOn, readFrom,
    decision: texts[decision], reason: texts[reason], verdict: texts[verdict], call: texts[call], evidence: texts[evidence],
  };
}

function spanOf([activity, start, end, turn, decision], run) {
  return { activity: texts[activity], start, end, turn, decision: decision === null ? null : decisionOf(run.decisions[decision]) };
}

function describe({ decision, reason, verdict, call, evidence }) {
  return `${call}\n${[decision, reason, verdict].filter(Boolean).join(", ")}: ${evidence}`;
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}

const html = (name, attributes, ...children) => filled(document.createElement(name), attributes, children);
const svg = (name, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
const byId = (id) => document.getElementById(id);
const short = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);
