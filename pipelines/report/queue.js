const [table, search, outcome, detector, shown] =
  ["uploads", "search", "outcome", "detector", "shown"].map((id) => document.getElementById(id));
const rows = [...table.tBodies[0].rows];
const headers = [...table.tHead.rows[0].cells];
const cases = new Map(rows.map((row) => [row, document.getElementById(row.querySelector("a")?.hash.slice(1))]));
const folded = (text) => text.toLowerCase().normalize().replaceAll("_", " ");

function filter() {
  const wanted = folded(search.value).split(/\s+/);
  for (const row of rows) {
    const text = folded(`${row.cells[0].textContent} ${row.dataset.search}`);
    row.hidden = !(
      wanted.every((word) => text.includes(word)) &&
      (!outcome.value || row.dataset.outcome === outcome.value) &&
      row.dataset.flagged.includes(detector.value)
    );
    cases.get(row)?.toggleAttribute("hidden", row.hidden);
  }
  shown.value = rows.filter((row) => !row.hidden).length;
}

function sortBy(header) {
  const isScore = header.classList.contains("n");
  const descending = header.ariaSort ? header.ariaSort === "ascending" : isScore;
  for (const other of headers) other.ariaSort = null;
  header.ariaSort = descending ? "descending" : "ascending";
  const valueOf = (row) => row.cells[header.cellIndex].dataset.value ?? row.cells[header.cellIndex].textContent.trim();
  rows.sort((first, second) => {
    const [a, b] = [valueOf(first), valueOf(second)];
    if (!a || !b) return !a - !b; // what was not judged goes last, either way
    return (isScore ? a - b : a.localeCompare(b)) * (descending ? -1 : 1);
  });
  table.tBodies[0].append(...rows);
}

// Through the rows that are shown, in their order. An upload is opened at its evidence, if the page has that.
function stepFrom(element, step) {
  const found = rows.filter((row) => !row.hidden);
  const row = found[found.findIndex((row) => row.contains(element) || cases.get(row)?.contains(element)) + step];
  const next = cases.get(row) ?? row;
  next?.focus();
  next?.scrollIntoView({ block: next === row ? "center" : "start" });
}

function onKey(event) {
  if (event.target === search && event.key === "Enter") stepFrom(search, 1);
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
  } else if (step) {
    stepFrom(event.target, step);
  }
}

for (const control of [search, outcome, detector]) control.addEventListener("input", filter);
for (const header of headers) header.firstElementChild.addEventListener("click", () => sortBy(header));
document.addEventListener("keydown", onKey);
