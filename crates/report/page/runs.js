const speedup = (run) => run.serial / run.speculative || 1;

const [FALSE_ACCEPT, DIVERGED] = ["false_accept", "diverged"].map((verdict) => texts.indexOf(verdict));
for (const run of runs) {
  const count = (verdict) => run.decisions.reduce((sum, row) => sum + (row[COLUMNS.verdict] === verdict), 0);
  Object.assign(run, { falseAccepts: count(FALSE_ACCEPT), diverged: count(DIVERGED) });
}

const ORDERS = {
  worst: (a, b) => b.falseAccepts - a.falseAccepts || b.diverged - a.diverged || speedup(a) - speedup(b),
  best: (a, b) => speedup(b) - speedup(a),
  longest: (a, b) => b.serial - a.serial,
  name: (a, b) => a.task.localeCompare(b.task, "en", { numeric: true }),
};

// Names break a tie, so that no order depends on that of the folders.
const sortedRuns = (order) =>
  runs.toSorted((a, b) => ORDERS[order](a, b) || a.id.localeCompare(b.id, "en") || a.replay.localeCompare(b.replay, "en"));

const worstFirst = sortedRuns("worst");

// Without a name in the address, this is the worst run. A name that the page lacks gives none.
const chosenRun = ({ folder, run: id }) => worstFirst.find((run) => (!folder || run.replay === folder) && (!id || run.id === id));

function runsFound({ order, find }) {
  const holdsText = (run) => `${run.task} ${run.id} ${run.replay}`.toLowerCase().includes(find.toLowerCase());
  return (order ? sortedRuns(order) : worstFirst).filter(holdsText);
}

function runRow(run, isChosen) {
  const counted = (count, noun) => (count ? `${count} ${noun}${count > 1 ? "s" : ""}` : "");
  const faults = [counted(run.falseAccepts, "false accept"), counted(run.diverged, "diverged step")].filter(Boolean).join(", ");
  const link = filled(runLink(run, short(run.task, 120) || run.id), isChosen ? { "aria-current": "true" } : {}, []);
  const times = [run.serial, run.speculative].map((seconds) => `${seconds.toFixed(1)} s`);
  return tableRow(faults ? { class: "faulty" } : {}, [link, `${speedup(run).toFixed(2)}×`, faults, ...times, run.replay]);
}
