// The address after the # holds the whole view, so that it can be linked to and Back can restore it.
// Its keys are the names of the controls, `folder` and `run` for the chosen run, and the `section` to scroll to.
const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressWith(changes) {
  return "#" + new URLSearchParams(Object.entries({ ...address(), ...changes }).filter(([, value]) => value));
}

// A run is named by its folder and its id, which stay the same when the folders are given in another order.
const nameOf = (run) => ({ folder: run.replay, run: run.id });

const runLink = (run, text) => html("a", { href: addressWith({ ...nameOf(run), section: "run" }), title: `${run.replay}: ${run.id}` }, text);

// An address without a section, such as one that was typed, opens at the part of the page that it sets.
function showSection(view) {
  const sets = (...names) => names.some((name) => view[name]);
  const implied = sets("scope", "text", ...Object.keys(COLUMNS)) ? "decisions" : sets("run") ? "run" : "";
  const section = byId(`section-${view.section ?? implied}`);
  section?.scrollIntoView();
  // The Tab key goes on from here.
  section?.focus({ preventScroll: true });
}
