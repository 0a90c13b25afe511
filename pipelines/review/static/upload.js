import { Player } from "./player.js";
import { ask, json, pathOf, post } from "./requests.js";

const RENEWAL_MILLISECONDS = 30_000;
const SCAN_POLL_MILLISECONDS = 1000;

/** The upload that is on the screen: its player, what was said of it, and what this moderator has yet to store. */
export class Upload {
  #root;
  #history;
  #sending = 0; // rises as a request that stores begins and ends, so that a state that was read meanwhile is dropped
  #claimedAt = Date.now();

  constructor(root, key, found, isSample) {
    Object.assign(this, { key, isSample, path: pathOf(key) });
    this.#root = Object.assign(root, { innerHTML: found.html, scrollTop: 0, className: "panel" });
    this.name = root.querySelector("h2 bdi").textContent.split("/").pop();
    this.note = root.querySelector("#note");
    this.boxes = [...root.querySelectorAll("[name=untouched]")];
    const places = ["#player", "#other"].map((id) => root.querySelector(id));
    [this.player, this.otherPlayer] = places.map((place) => place && new Player(place, pathOf(place.dataset.item)));
    const both = root.querySelector("#both");
    both?.addEventListener("click", () => {
      const [start, otherStart] = JSON.parse(both.dataset.starts);
      this.player.playFrom(start);
      this.otherPlayer.playFrom(otherStart);
    });
    this.#show(found);
    const draft = JSON.parse(sessionStorage.getItem(this.path)) ?? { note: "" };
    this.note.value = found.notes.includes(draft.note) ? "" : draft.note;
    if (draft.ticked && draft.seen === this.seen) this.ticked = draft.ticked;
    this.keepDraft();
  }

  get ticked() {
    return this.boxes.filter((box) => box.checked).map((box) => box.value);
  }

  set ticked(names) {
    for (const box of this.boxes) box.checked = names.includes(box.value);
  }

  get isBeingWrittenOn() {
    return document.activeElement === this.note || Boolean(this.note.value.trim());
  }

  /** The draft outlives a reload, but not the window. */
  keepDraft() {
    const draft = { note: this.note.value, ticked: this.ticked, seen: this.seen };
    if (draft.note || draft.ticked.join() !== this.entry.untouched.toSorted().join()) sessionStorage.setItem(this.path, JSON.stringify(draft));
    else sessionStorage.removeItem(this.path);
    this.#root.querySelector("#unsent").hidden = !draft.note.trim();
  }

  close() {
    for (const player of [this.player, this.otherPlayer]) player?.close();
  }

  /** Gives the key of the item with the new row, or nothing if the moderator has moved on. The scan goes on then. */
  async scanThoroughly(button) {
    const status = button.nextElementSibling;
    [button.disabled, status.textContent] = [true, "Scanning every second. You may move on meanwhile."];
    try {
      let { key } = await json(post(`${this.path}/thorough`));
      while (!key && button.isConnected) {
        await new Promise((resolve) => setTimeout(resolve, SCAN_POLL_MILLISECONDS));
        ({ key } = await json(ask(`${this.path}/thorough`)));
      }
      return key;
    } catch (error) {
      [button.disabled, status.textContent] = [false, error.message];
    }
  }

  async refresh() {
    const sending = this.#sending;
    const state = await json(ask(`${this.path}/state`));
    if (sending === this.#sending && sending % 2 === 0 && this.note.isConnected) this.#show(state);
  }

  async claim({ atOnce = false } = {}) {
    if (!atOnce && Date.now() - this.#claimedAt < RENEWAL_MILLISECONDS) return;
    this.#claimedAt = Date.now();
    await post(`${this.path}/claim`);
  }

  decide(decision) {
    const in_sample = Boolean(decision) && (this.entry.in_sample || this.isSample);
    return this.#send("decision", { decision, untouched: this.ticked, in_sample, seen: this.seen });
  }

  async addNote() {
    if (this.note.value.trim()) await this.#send("note", {});
  }

  /** The note leaves its field at once, so that what is typed meanwhile is a new one. */
  async #send(kind, entry) {
    const note = this.note.value;
    this.note.value = "";
    this.#sending += 1;
    try {
      const state = await json(post(`${this.path}/${kind}`, { ...entry, note: note.trim() && note }));
      this.#show(state);
      return state;
    } catch (error) {
      this.note.value = note + this.note.value;
      throw error;
    } finally {
      this.#sending += 1;
      this.keepDraft();
    }
  }

  #show({ entry, seen, history }) {
    const isEdited = this.entry && this.ticked.join() !== this.entry.untouched.toSorted().join();
    if (!isEdited) this.ticked = entry.untouched;
    Object.assign(this, { entry, seen });
    for (const button of this.#root.querySelectorAll("[data-decision]")) {
      if (button.dataset.decision) button.ariaPressed = button.dataset.decision === entry.decision;
      else button.hidden = !entry.decision;
    }
    if (history !== this.#history) this.#root.querySelector("#history").innerHTML = this.#history = history;
  }
}
