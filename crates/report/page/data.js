// Names the columns that src/explorer.rs writes. Text reaches the page only as text nodes.
const [texts, runRows] = JSON.parse(document.getElementById("data").textContent);

const runs = runRows.map(([replay, id, task, serial, speculative, decisions, lanes, turns]) => (
  { replay: texts[replay], id, task: texts[task], serial, speculative, decisions, lanes, turns }
));

// Filters and counts read these columns of a decision's row directly, which is quicker than naming each row.
const COLUMNS = { decision: 1, reason: 2, verdict: 3 };
const [CALL, EVIDENCE] = [4, 5];

function decisionOf([at, decision, reason, verdict, call, evidence, step, speculation, forkedOn, readFrom]) {
  return {
    at, step, speculation, forkedOn, readFrom,
    decision: texts[decision], reason: texts[reason], verdict: texts[verdict], call: texts[call], evidence: texts[evidence],
  };
}

function spanOf([activity, start, end, turn, decision, saved, cause], run) {
  return {
    start, end, turn, saved,
    activity: texts[activity], cause: texts[cause], decision: decision === null ? null : decisionOf(run.decisions[decision]),
  };
}

function turnOf([number, decisions, guesses, rank, isUndrafted, diverged, headStart, serial, speculative, causes], run) {
  return {
    number, rank, isUndrafted, diverged, headStart, serial,
    saved: serial - speculative,
    decisions: decisions.map((index) => decisionOf(run.decisions[index])),
    guesses: guesses.map((index) => texts[index]),
    causes: causes.map((index) => texts[index]),
  };
}

// These are the causes for which the engine gives up a lookahead.
const VOID_CAUSES = {
  other_calls: "an earlier turn was guessed wrongly",
  prose: "an earlier turn had prose, which no guess can foresee",
  reasoning: "an earlier turn had reasoning, which no guess can foresee",
  other_result: "an earlier call gave another result than was assumed",
  other_history: "a user spoke, or the history was rewritten",
  preempted: "likelier guesses took its slot",
  macro_step: "a macro took the turn",
  failed: "the request failed",
  run_ended: "the run ended",
};
const describeCause = (cause) => VOID_CAUSES[cause] ?? "the log gives no cause";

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
const tableRow = (attributes, cells) => html("tr", attributes, cells.map((cell) => html("td", {}, cell)));
const short = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);
