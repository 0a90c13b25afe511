const [table, search, outcome, branch, shown] =
  ["uploads", "search", "outcome", "branch", "shown"].map((id) => document.getElementById(id));
const rows = [...table.tBodies[0].rows];
const headers = [...table.tHead.rows[0].cells];
const cases = [...document.querySelectorAll(".case")];

function filter() {
  const wanted = search.value.trim().toLowerCase().normalize();
  for (const row of rows) {
    row.hidden = !(
      row.cells[0].textContent.toLowerCase().normalize().includes(wanted) &&
      (!outcome.value || row.dataset.outcome === outcome.value) &&
      row.dataset.flagged.includes(branch.value)
    );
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

function onKey(event) {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
  } else if (step) {
    const next = cases[cases.indexOf(event.target.closest(".case")) + step];
    next?.focus();
    next?.scrollIntoView();
  }
}

for (const control of [search, outcome, branch]) control.addEventListener("input", filter);
for (const header of headers) header.firstElementChild.addEventListener("click", () => sortBy(header));
document.addEventListener("keydown", onKey);
