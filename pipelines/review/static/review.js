import { Player } from "./player.js";
import { ask } from "./requests.js";

const POLL_MILLISECONDS = 3000;
const [filters, summary, outage, work, list, more, item, figures, message, undoButton] =
  ["filters", "summary", "outage", "work", "list", "more", "item", "figures", "message", "undo"]
    .map((id) => document.getElementById(id));
const viewButtons = [...document.querySelectorAll("[data-view]")];

let view = "queue";
let pages = 1;
let listing = { html: null, request: 0 };
let selected = null; // the key of the item that is open or on its way
let opened = null; // once it is on the screen: {key, entry, seen, player}
let isStoring = false;
let drawing = Promise.resolve();
const drafts = new Map(); // notes that were typed but not yet stored, by key
const done = []; // what undoes each of this window's decisions

const pathOf = (key) => `/items/${encodeURIComponent(key)}`;
const listedKeys = () => [...list.querySelectorAll("[data-key]")].map((button) => button.dataset.key);
const say = (text, isProblem = false) => Object.assign(message, { textContent: text, className: isProblem ? "name over" : "name" });
const reporting = (action) => (...values) => Promise.resolve(action(...values)).catch((error) => say(error.message, true));

async function refreshList() {
  const request = ++listing.request;
  const query = new URLSearchParams([...new FormData(filters), ["view", view], ["pages", pages]]);
  const found = await (await ask(`/items?${query}`)).json();
  if (request !== listing.request) return found;
  summary.innerHTML = found.summary;
  more.hidden = !found.has_more;
  const reasons = filters.elements.reason;
  for (const reason of found.reasons) {
    if (![...reasons.options].some((option) => option.value === reason)) reasons.add(new Option(reason.replaceAll("_", " "), reason));
  }
  if (found.list !== listing.html) {
    const hadFocus = list.contains(document.activeElement);
    list.innerHTML = listing.html = found.list;
    markSelected(hadFocus);
  }
  return found;
}

/** New rows join the list, but the open item never changes under the moderator's hands. */
async function poll() {
  let isReading = false;
  try {
    isReading = (await refreshList()).is_reading;
    outage.hidden = true;
    if (!selected && !isReading) await open(listedKeys()[0]);
  } catch (error) {
    Object.assign(outage, { hidden: false, textContent: error.message });
  }
  setTimeout(poll, isReading ? POLL_MILLISECONDS / 10 : POLL_MILLISECONDS);
}

function markSelected(focus) {
  const buttons = [...list.querySelectorAll("[data-key]")];
  const current = buttons.find((button) => button.dataset.key === selected);
  for (const button of buttons) {
    button.ariaCurrent = button === current ? "true" : null;
    button.tabIndex = button === (current ?? buttons[0]) ? 0 : -1;
  }
  if (focus) current?.focus({ preventScroll: true });
  return current;
}

async function open(key) {
  opened?.player?.close();
  [selected, opened] = [key ?? null, null];
  const [button, pane] = [markSelected(list.contains(document.activeElement)), list.parentElement];
  if (button) pane.scrollTop = Math.min(button.offsetTop, Math.max(pane.scrollTop, button.offsetTop + button.offsetHeight - pane.clientHeight));
  item.ariaBusy = Boolean(key);
  if (!key) return item.replaceChildren(Object.assign(document.createElement("p"), { textContent: "There is nothing to review here." }));
  const path = pathOf(key);
  const found = await (await ask(path)).json();
  if (selected !== key || opened) return;
  const hadFocus = item.contains(document.activeElement);
  Object.assign(item, { innerHTML: found.html, ariaBusy: false, scrollTop: 0 });
  if (hadFocus) item.focus({ preventScroll: true });
  item.querySelector("#note").value = drafts.get(key) ?? found.entry.note;
  for (const box of item.querySelectorAll("[name=untouched]")) box.checked = found.entry.untouched.includes(box.value);
  const player = item.querySelector("#player");
  opened = { key, entry: found.entry, seen: found.seen, player: player && new Player(player, path) };
  if (player) drawEvidence(item.querySelector("#evidence"), path);
}

/** One at a time, and none for an item that was skimmed past. */
function drawEvidence(place, path) {
  place.ariaBusy = true;
  drawing = drawing.then(reporting(async () => {
    try {
      if (place.isConnected) place.innerHTML = await (await ask(`${path}/evidence`)).text();
    } finally {
      place.ariaBusy = false;
    }
    // The server keeps the next item's pictures. If they fail, that is reported when it is opened.
    const next = listedKeys()[listedKeys().indexOf(selected) + 1];
    if (place.isConnected && next) await ask(`${pathOf(next)}/evidence`, { method: "HEAD" }).catch(() => {});
  }));
}

async function step(by) {
  const keys = listedKeys();
  const next = keys[keys.includes(selected) ? keys.indexOf(selected) + by : 0];
  if (next) await open(next);
  else if (by > 0 && !more.hidden) await showMore().then(() => step(by));
}

function showMore() {
  pages += 1;
  return refreshList();
}

/** Runs `then` with the stored decision's stamp. If another window decided first, that decision is shown instead. */
async function store(key, entry, seen, then) {
  if (isStoring) return;
  isStoring = true;
  try {
    const body = JSON.stringify({ ...entry, seen });
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
    await then((await (await ask(`${pathOf(key)}/decision`, options)).json()).seen);
  } catch (error) {
    if (error.status === 409) await refreshList().then(() => open(key));
    throw error;
  } finally {
    isStoring = false;
    undoButton.disabled = !done.length;
  }
}

function decide(decision) {
  if (!opened) return;
  const { key, entry: before, seen } = opened;
  const [keys, name] = [listedKeys(), item.querySelector("h2 bdi").textContent.split("/").pop()];
  const entry = {
    decision,
    note: item.querySelector("#note").value,
    untouched: [...item.querySelectorAll("[name=untouched]:checked")].map((box) => box.value),
    in_sample: before.in_sample || (view === "sample" && keys.includes(key)),
  };
  return store(key, entry, seen, async (stored) => {
    drafts.delete(key);
    done.push({ key, name, before, note: entry.note, replaced: seen, stored });
    say(decision ? `Marked ${name} as ${decision}.` : `Cleared the decision on ${name}.`);
    await refreshList();
    if (selected !== key) return;
    const left = listedKeys().filter((other) => other !== key);
    const next = keys.slice(keys.indexOf(key) + 1).find((other) => left.includes(other));
    await open(decision ? next ?? listedKeys()[0] : key);
  });
}

async function undo() {
  if (isStoring || !done.length) return;
  const last = done.pop();
  try {
    await store(last.key, last.before, last.stored, async (stored) => {
      // The decision before it is back under a new stamp, and can be undone in its turn.
      for (const earlier of done) if (earlier.key === last.key && earlier.stored === last.replaced) earlier.stored = stored;
      if (!last.before.decision) drafts.set(last.key, last.note);
      say(`Undid the decision on ${last.name}.`);
      await (view === "figures" ? show(view) : refreshList().then(() => open(last.key)));
    });
  } catch (error) {
    if (error.status !== 409 && error.status !== 404) done.push(last); // it can be tried again
    undoButton.disabled = !done.length;
    throw error;
  }
}

async function show(chosen) {
  [view, pages] = [chosen, 1];
  for (const button of viewButtons) button.ariaPressed = button.dataset.view === view;
  filters.hidden = view !== "queue";
  work.hidden = summary.hidden = view === "figures";
  figures.hidden = !work.hidden;
  opened?.player?.close();
  opened = null;
  if (view === "figures") figures.innerHTML = await (await ask("/figures")).text();
  else await refreshList().then(() => open(listedKeys()[0]));
}

const KEYS = {
  f: () => decide("forged"),
  g: () => decide("genuine"),
  u: () => decide("unsure"),
  z: undo,
  j: () => step(1),
  k: () => step(-1),
  w: () => opened?.player?.playWorst(),
  n: () => item.querySelector("#note")?.focus(),
  " ": () => opened?.player?.toggle(),
  "/": () => filters.elements.name.focus(),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "escape") return item.focus({ preventScroll: true });
  const isTyping = event.target.matches("textarea, select, input:is([type=search], [type=date])");
  const isPressing = key === " " && event.target.matches("button:not([data-key]), summary, [type=checkbox]");
  if (isTyping || isPressing || !Object.hasOwn(KEYS, key) || (work.hidden && key !== "z")) return;
  event.preventDefault();
  if (!event.repeat || "jk".includes(key)) return KEYS[key](); // a key that is held must not decide on upload after upload
}

function onClick(event) {
  const { key, decision, view: chosen } = event.target.closest("button")?.dataset ?? {};
  if (key) return open(key);
  if (decision !== undefined && event.detail < 2) return decide(decision || null); // nor must a double click
  if (chosen) return show(chosen).then(() => work.hidden || item.focus({ preventScroll: true }));
}

document.addEventListener("keydown", reporting(onKey));
document.addEventListener("click", reporting(onClick));
filters.addEventListener("input", reporting(() => show(view)));
filters.addEventListener("submit", (event) => event.preventDefault());
item.addEventListener("input", ({ target }) => target.id === "note" && opened && drafts.set(opened.key, target.value));
more.addEventListener("click", reporting(showMore));
undoButton.addEventListener("click", reporting(undo));
poll();
