const COLUMNS = { decision: 1, reason: 2, verdict: 3 };
const [CALL, EVIDENCE] = [4, 5];

// Every value that a column takes, with its count.
function choices(column) {
  const counts = new Map();
  for (const run of runs) for (const row of run.decisions) counts.set(row[column], (counts.get(row[column]) ?? 0) + 1);
  return [...counts].map(([index, count]) => [texts[index], count]).filter(([text]) => text).sort((a, b) => b[1] - a[1]);
}

// The first `limit` decisions that pass the filters, and the number of all that do.
function matching(within, state, limit) {
  const wanted = Object.entries(COLUMNS).filter(([name]) => state[name]).map(([name, column]) => [column, texts.indexOf(state[name])]);
  const needle = state.text.toLowerCase();
  const holds = needle ? texts.map((text) => text.toLowerCase().includes(needle)) : null;
  const found = [];
  let count = 0;
  for (const run of within) {
    const isNamed = !needle || `${run.id} ${run.task}`.toLowerCase().includes(needle);
    for (const row of run.decisions) {
      if (!wanted.every(([column, index]) => row[column] === index)) continue;
      if (!isNamed && !holds[row[CALL]] && !holds[row[EVIDENCE]]) continue;
      if (count++ < limit) found.push([run, decisionOf(row)]);
    }
  }
  return [found, count];
}

function decisionRow([run, it]) {
  const link = html("a", { href: `#run=${run.index}`, title: `${run.replay}: ${run.task}` }, run.id);
  const cells = [link, `${it.at.toFixed(3)} s`, it.step ?? "", it.speculation ?? "", it.decision, it.reason, it.verdict];
  return html("tr", { class: it.verdict }, [...cells, html("pre", {}, it.call), it.evidence].map((cell) => html("td", {}, cell)));
}
