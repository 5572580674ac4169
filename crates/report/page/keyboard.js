// A drawing is one stop for the Tab key, and the arrow keys move between its boxes.
const BOXES = "rect[aria-label]";

const labelled = (box, label) => filled(box, { "aria-label": label, role: "img", tabindex: -1 }, []);

// Puts a drawing in its holder, and clears the detail of the one before it.
function showDrawing(holder, detail, drawing) {
  holder.replaceChildren(drawing);
  const first = holder.querySelector(BOXES);
  first?.setAttribute("tabindex", 0);
  detail.textContent = first ? "Point at a box to see what it is, or reach it with Tab and the arrow keys." : "";
}

function neighbour(boxes, from, key) {
  const [x, y] = ["x", "y"].map((name) => (box) => box[name].baseVal.value);
  const ordered = boxes.toSorted((a, b) => y(a) - y(b) || x(a) - x(b));
  const row = ordered.filter((box) => y(box) === y(from));
  const nearestInRowOf = (other) => {
    const distance = (box) => Math.abs(x(box) - x(from));
    return other && ordered.filter((box) => y(box) === y(other)).reduce((a, b) => (distance(b) < distance(a) ? b : a));
  };
  switch (key) {
    case "ArrowLeft": return ordered[ordered.indexOf(from) - 1] ?? from;
    case "ArrowRight": return ordered[ordered.indexOf(from) + 1] ?? from;
    case "ArrowUp": return nearestInRowOf(ordered.findLast((box) => y(box) < y(from))) ?? from;
    case "ArrowDown": return nearestInRowOf(ordered.find((box) => y(box) > y(from))) ?? from;
    case "Home": return row[0];
    case "End": return row.at(-1);
  }
}

// Shows the label of the box that is pointed at or has the focus.
function explainBoxes(holder, detail) {
  const explain = ({ target }) => {
    if (target.matches(BOXES)) detail.textContent = target.getAttribute("aria-label");
  };
  holder.addEventListener("pointerover", explain);
  holder.addEventListener("focusin", explain);
  holder.addEventListener("focusin", ({ target }) => {
    if (!target.matches(BOXES)) return;
    holder.querySelector("[tabindex='0']").setAttribute("tabindex", -1);
    target.setAttribute("tabindex", 0);
  });
  holder.addEventListener("keydown", (event) => {
    // Alt with an arrow is the browser's Back or Forward.
    if (!event.target.matches(BOXES) || event.altKey || event.metaKey) return;
    const next = neighbour([...holder.querySelectorAll(BOXES)], event.target, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}
