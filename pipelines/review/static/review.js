import { addressOf, keyAfter, refreshList, select, showMore, showView, view, viewQuery } from "./list.js";
import { ask, json, pathOf, post } from "./requests.js";
import { Upload } from "./upload.js";

const POLL_MILLISECONDS = 3000;
const GLANCE_MILLISECONDS = 250; // a key that comes sooner after an upload appears was not meant for it
const TYPING_MILLISECONDS = 1000;
const AWAY_MILLISECONDS = 180_000; // then this window's claim is left to lapse
const [filters, outage, problem, item, message, undoButton] =
  ["filters", "outage", "problem", "item", "message", "undo"].map((id) => document.getElementById(id));

let opened = null;
let steps = Promise.resolve();
let waiting = 0; // steps that are under way or due
let shownAt = 0;
let strayKeyAt = 0;
let activeAt = Date.now();
let offered = null; // the change to another's decision that a second press confirms
let drawing = Promise.resolve();
let typing;
const done = []; // what undoes each of this window's decisions
const own = new Set(); // their stamps

const say = (text) => (message.textContent = text);
const warn = (text) => (problem.textContent = text);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const focusItem = () => item.focus({ preventScroll: true });

/** An error with no status is an outage, which the next poll that is answered takes down. */
function report(error) {
  (error.status && error.status < 500 ? problem : outage).textContent = error.message;
}

/** Whatever stores something or changes the open upload takes its turn here. */
function inTurn(step, { isAsked = true } = {}) {
  if (!waiting++ && isAsked) warn("");
  item.ariaBusy = true;
  steps = steps.then(step).catch(report).then(async () => {
    if (waiting === 1) await pause(shownAt + GLANCE_MILLISECONDS - Date.now());
    item.ariaBusy = --waiting > 0;
    undoButton.disabled = !done.length;
  });
}

/** New rows join the list and others' decisions appear, but no other upload comes under the moderator's hands. */
async function poll() {
  if (document.hidden) return document.addEventListener("visibilitychange", poll, { once: true });
  let isReading = false;
  try {
    isReading = await refreshList();
    const isThere = Date.now() - activeAt < AWAY_MILLISECONDS || opened?.player?.media.paused === false;
    if (opened && !waiting) await Promise.all([opened.refresh(), isThere && opened.claim()]);
    if (!opened && !waiting && !isReading && isThere && view() !== "figures") inTurn(openAddress, { isAsked: false });
    outage.textContent = "";
  } catch (error) {
    outage.textContent = error.message;
  }
  setTimeout(poll, isReading ? POLL_MILLISECONDS / 10 : POLL_MILLISECONDS);
}

function close(text = "") {
  opened?.close();
  opened = null;
  select(null);
  item.replaceChildren(Object.assign(document.createElement("p"), { textContent: text }));
}

async function addNote() {
  const name = opened?.name;
  await opened?.addNote().catch((error) => {
    warn(`Your note on ${name} was not stored.`);
    if (error.status !== 404) throw error;
    opened.note.value = ""; // an upload that is gone must not keep the moderator from leaving
    opened.keepDraft();
  });
}

/** Puts an upload on the screen, unless the moderator has begun a note on the one that is there. */
async function show(key) {
  const found = key && (await json(ask(`${pathOf(key)}?${viewQuery()}`)));
  if (opened?.isBeingWrittenOn && opened.key !== key) {
    say(`${message.textContent} ${opened.name} stays open for your note. Press Esc and J to go on.`);
    return opened.claim({ atOnce: true });
  }
  const [query, isFirst, hadFocus] = [viewQuery(), !opened, item.contains(document.activeElement)];
  if (key) query.set("upload", key);
  if (`?${query}` !== location.search) history[isFirst ? "replaceState" : "pushState"](null, "", `/?${query}`);
  close("There is nothing to review here, or others have the rest open.");
  if (!key) return isFirst || post("/release");
  opened = new Upload(item, key, found, view() === "sample");
  [shownAt, offered] = [Date.now(), null];
  select(key);
  if (hadFocus) focusItem();
  if (!isFirst) item.scrollIntoView({ block: "start" }); // on a phone, the page is longer than the screen
  if (opened.player && item.querySelector("#evidence")) drawEvidence(item.querySelector("#evidence"), key);
}

async function open(key) {
  await addNote();
  await post(`${pathOf(key)}/claim`);
  await show(key);
}

async function claimNext(way) {
  return (await json(post(`/next?${viewQuery()}&${new URLSearchParams({ after: opened?.key ?? "", way })}`))).key;
}

async function step(way) {
  await addNote();
  if (view() === "sample" && opened && !opened.entry.in_sample) return warn("Decide on this one first, or the sample is not fair. Unsure is a decision too.");
  const key = await claimNext(way);
  say(key ? "" : `No other upload is free ${way === "back" ? "before" : "after"} this one.`);
  if (key) await show(key);
}

async function openAddress() {
  const key = new URLSearchParams(location.search).get("upload");
  if (!key) return show(await claimNext("on"));
  await open(key).catch(async (error) => {
    if (error.status !== 404) throw error;
    if (await refreshList()) return; // its row may not be read yet, and the next poll tries again
    warn("The upload at this address is no longer in the results.");
    await show(await claimNext("on"));
  });
}

/** Shows what the address says, after going to another if one is given. */
async function go(address) {
  await addNote();
  if (address) history.pushState(null, "", address);
  close();
  showView();
  if (!(await refreshList()) && view() !== "figures") await openAddress();
  else await post("/release");
}

/** One at a time, and none for an upload that was skimmed past. */
function drawEvidence(place, key) {
  place.ariaBusy = true;
  drawing = drawing.then(async () => {
    try {
      if (place.isConnected) place.innerHTML = await (await ask(`${pathOf(key)}/evidence?${viewQuery()}`)).text();
    } catch (error) {
      place.prepend(Object.assign(document.createElement("p"), { className: "note", textContent: `There are no pictures. ${error.message}` }));
    }
    place.ariaBusy = false;
    // The server keeps the next upload's pictures. If they fail, that is reported when it is opened.
    if (place.isConnected && keyAfter(key)) await ask(`${pathOf(keyAfter(key))}/evidence?${viewQuery()}`, { method: "HEAD" }).catch(() => {});
  });
}

/** A decision never waits for its turn, since another upload may be on the screen by then. */
function requestDecision(decision) {
  if (waiting || !opened) return warn(`“${decision ?? "Clear"}” was not stored, because ${waiting ? "the page was still busy" : "no upload is open"}.`);
  inTurn(() => decide(decision, { movesOn: Boolean(decision) }));
}

async function decide(decision, { movesOn }) {
  const upload = opened;
  const { key, name, entry: before, seen } = upload;
  const offer = () => {
    offered = `${upload.seen} ${decision}`;
    const { reviewer, decision: theirs } = upload.entry;
    const again = decision ? `${decision[0].toUpperCase()}${movesOn ? " again" : ""}` : "Clear again";
    warn(`${theirs ? `${reviewer || "Someone"} has marked ${name} as ${theirs}` : `The decision on ${name} was withdrawn`}. Yours is not stored yet: press ${again} to confirm it.`);
  };
  const isChange = decision !== before.decision || upload.ticked.join() !== before.untouched.toSorted().join();
  const isAnothers = before.decision && before.decision !== "unsure" && !own.has(seen);
  if (isChange && isAnothers && offered !== `${seen} ${decision}`) return offer();
  let stored;
  try {
    stored = await upload.decide(decision);
  } catch (error) {
    if (error.status === 409) return upload.refresh().then(offer);
    return warn(`Your decision on ${name} ${error.status ? `was not stored. ${error.message}` : "got no answer. If it does not appear under the note, make it again."}`);
  }
  own.add(stored.seen);
  done.push({ key, name, view: view(), before, replaced: seen, stored: stored.seen });
  const found = upload.isSample ? ` The scan said: ${stored.outcome.replaceAll("_", " ")}.` : "";
  say(decision ? `Marked ${name} as ${decision}.${found}` : `Cleared the decision on ${name}.`);
  refreshList().catch(report);
  if (movesOn) await show(await claimNext("around"));
}

async function undo() {
  const last = done.at(-1);
  if (!last) return warn("There is nothing to undo.");
  let stored;
  try {
    stored = await json(post(`${pathOf(last.key)}/decision`, { ...last.before, note: "", seen: last.stored }));
  } catch (error) {
    if (error.status === 409 || error.status === 404) done.pop(); // any other can be tried again
    return warn(`The decision on ${last.name} was not undone. ${error.message}`);
  }
  done.pop();
  if (own.has(last.replaced)) own.add(stored.seen);
  // The decision before it is back under a new stamp, and can be undone in its turn.
  for (const earlier of done) if (earlier.key === last.key && earlier.stored === last.replaced) earlier.stored = stored.seen;
  say(`Undid the decision on ${last.name}.`);
  refreshList().catch(report);
  if (view() === last.view) await open(last.key);
}

async function scanThoroughly(button) {
  const upload = opened;
  const key = await upload.scanThoroughly(button);
  if (key) inTurn(() => opened === upload && show(key).then(() => say(`Scanned ${upload.name} thoroughly.`)), { isAsked: false });
}

const DECISIONS = { f: "forged", g: "genuine", u: "unsure" };
const STEPS = { z: undo, j: () => step("on"), k: () => step("back") };
const KEYS = {
  w: () => opened?.player?.playWorst(),
  n: () => (opened ? opened.note.focus() : (strayKeyAt = Date.now())),
  " ": () => opened?.player?.toggle(),
  "/": () => filters.elements.name.focus(),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  if (key === "enter" && (event.ctrlKey || event.metaKey)) return inTurn(addNote);
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "escape") return focusItem();
  const isTyping = event.target.matches("textarea, select, input:is([type=search], [type=date])");
  const isPressing = key === " " && event.target.matches("button:not([data-key]), summary, [type=checkbox]");
  if (isTyping || isPressing || key.length > 1 || (view() === "figures" && key !== "z")) return;
  if (!(key in DECISIONS || key in STEPS || key in KEYS) || Date.now() - strayKeyAt < TYPING_MILLISECONDS) {
    strayKeyAt = Date.now();
    return warn("That looks like typing, so these keys did nothing. Pause, and press N to write a note.");
  }
  event.preventDefault();
  if (event.repeat && (waiting || !"jk".includes(key))) return; // a key that is held must not decide on upload after upload
  if (key in DECISIONS) requestDecision(DECISIONS[key]);
  else if (key in STEPS) inTurn(STEPS[key]);
  else KEYS[key]();
}

function onClick(event) {
  const control = event.target.closest("button, summary, [type=checkbox]");
  if (!control) return;
  if (event.detail || event.pointerType) focusItem(); // or the next Space would press it again
  const { key, decision, view: chosen } = control.dataset;
  if (key) inTurn(() => open(key));
  else if (chosen) inTurn(() => go(addressOf(chosen)));
  else if (control.id === "add-note") inTurn(addNote);
  else if (control.id === "thorough") scanThoroughly(control);
  else if (control.id === "more") showMore().catch(report);
  else if (event.detail > 1) return; // a double click must not decide or undo twice
  else if (control.id === "undo") inTurn(undo);
  else if (decision !== undefined) requestDecision(decision || null);
}

function onEdit({ target }) {
  const upload = opened;
  upload?.keepDraft();
  if (target.name !== "untouched" || upload.entry.decision !== "forged") return;
  inTurn(() => opened === upload && decide("forged", { movesOn: false }));
}

for (const kind of ["keydown", "pointerdown", "pointermove", "wheel"]) document.addEventListener(kind, () => (activeAt = Date.now()));
document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
item.addEventListener("input", onEdit);
filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => inTurn(() => go(addressOf(view()))), GLANCE_MILLISECONDS);
});
addEventListener("popstate", () => {
  const address = location.href;
  focusItem();
  inTurn(() => {
    history.replaceState(null, "", address); // a step that was under way may have changed it
    return go();
  });
});
addEventListener("pagehide", () => {
  for (const request of [opened?.addNote(), post("/release")]) request?.catch(() => {});
});
inTurn(() => go());
steps.then(poll);
