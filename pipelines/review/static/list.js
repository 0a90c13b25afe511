import { ask, json } from "./requests.js";

const [filters, summary, list, more, unsure, figures] =
  ["filters", "summary", "list", "more", "unsure", "figures"].map((id) => document.getElementById(id));
const buttons = () => [...list.querySelectorAll("[data-key]")];
const drawn = new Map();

let pages = 1;
let latest = 0;
let selected = null;

/** The address holds the view, its filters and the open upload. This is all of it but the upload. */
export function viewQuery() {
  const query = new URLSearchParams(location.search);
  query.delete("upload");
  return query;
}

export const view = () => viewQuery().get("view") ?? "queue";
export const keyAfter = (key) => buttons()[buttons().findIndex((button) => button.dataset.key === key) + 1]?.dataset.key;

/** The address of a view, with the form's filters if it has any. */
export function addressOf(chosen) {
  const isFiltered = chosen === "queue" || chosen === "unsure";
  const given = isFiltered ? [...new FormData(filters)].filter(([name, value]) => value && !(name === "state" && value === "undecided")) : [];
  return `/?${new URLSearchParams([...(chosen === "queue" ? [] : [["view", chosen]]), ...given])}`;
}

/** Makes the page's frame what the address says. */
export function showView() {
  const query = viewQuery();
  pages = 1;
  for (const button of document.querySelectorAll("[data-view]")) button.ariaPressed = button.dataset.view === view();
  filters.hidden = !["queue", "unsure"].includes(view());
  filters.elements.state.parentElement.hidden = view() === "unsure";
  addReasons(Object.fromEntries(query.getAll("reason").map((reason) => [reason, reason])));
  for (const field of filters.hidden ? [] : filters.elements) {
    if (field !== document.activeElement) field.value = query.get(field.name) ?? (field.name === "state" ? "undecided" : "");
  }
  const work = document.getElementById("work");
  work.classList.toggle("sample", view() === "sample");
  work.hidden = summary.hidden = view() === "figures";
  figures.hidden = !work.hidden;
}

/** Gives whether the results are still being read. */
export async function refreshList() {
  const request = ++latest;
  const found = await json(ask(`/items?${viewQuery()}&pages=${pages}`));
  const numbers = figures.hidden ? "" : await (await ask("/figures")).text();
  if (request !== latest) return found.is_reading;
  const hadFocus = list.contains(document.activeElement);
  for (const [place, html] of [[summary, found.summary], [list, found.list], [figures, numbers]]) {
    if (drawn.get(place) !== html) drawn.set(place, (place.innerHTML = html));
  }
  unsure.textContent = found.unsure ? `(${found.unsure})` : "";
  more.hidden = !found.has_more;
  addReasons(found.reasons);
  mark(hadFocus);
  return found.is_reading;
}

export function showMore() {
  pages += 1;
  return refreshList();
}

export function select(key) {
  selected = key;
  const [button, pane] = [mark(list.contains(document.activeElement)), list.parentElement];
  if (button) pane.scrollTop = Math.min(button.offsetTop, Math.max(pane.scrollTop, button.offsetTop + button.offsetHeight - pane.clientHeight));
  if (button && button === buttons().at(-1) && !more.hidden) pages += 1;
}

function mark(focus) {
  const all = buttons();
  const current = all.find((button) => button.dataset.key === selected);
  for (const button of all) {
    button.ariaCurrent = button === current ? "true" : null;
    button.tabIndex = button === (current ?? all[0]) ? 0 : -1;
  }
  if (focus) current?.focus({ preventScroll: true });
  return current;
}

function addReasons(reasons) {
  const choice = filters.elements.reason;
  for (const [reason, words] of Object.entries(reasons)) {
    const option = [...choice.options].find(({ value }) => value === reason) ?? choice.appendChild(new Option(words, reason));
    if (option.text !== words) option.text = words;
  }
}
