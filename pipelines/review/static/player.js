import { ask } from "./requests.js";

const LARGEST_DRIFT_SECONDS = 0.5;
const FACE_MARGIN_SECONDS = 0.2; // faces are searched for about three times a second

function boxAt(path, seconds) {
  const [from, ...before] = path.findLast(([at]) => at <= seconds) ?? path[0];
  const [to, ...after] = path.find(([at]) => at > seconds) ?? path.at(-1);
  const share = to > from ? (seconds - from) / (to - from) : 0;
  return before.map((value, index) => value + share * (after[index] - value));
}

/** Shows one upload: the original if the browser plays it as it was scanned, or else converted parts of it. */
export class Player {
  #part = null; // which converted part is loaded or on its way
  #offset = 0; // where it starts in the upload
  #wanted = 0; // where to go once it is there
  #isPlaying = false;
  #requests = new AbortController();

  constructor(root, path) {
    this.path = path;
    this.seconds = Number(root.dataset.seconds);
    this.partSeconds = Number(root.dataset.partSeconds);
    this.media = root.querySelector("video, img");
    this.faces = [...root.querySelectorAll(".face")].map((mark) => ({ mark, path: JSON.parse(mark.dataset.path) }));
    this.note = root.querySelector(".note");
    this.clock = root.querySelector(".clock");
    this.controls = Object.fromEntries([...root.querySelectorAll("[name]")].map((control) => [control.name, control]));
    this.controls.marks?.addEventListener("input", () => this.#draw());
    for (const part of [this.media, this.controls.play ?? this.controls.enlarge]) part.addEventListener("click", () => this.toggle());
    if (this.isStill) this.#fetch("still");
    else this.#startVideo();
    this.#draw();
  }

  get isStill() {
    return this.media.tagName === "IMG";
  }

  get position() {
    return this.media.readyState ? this.#offset + this.media.currentTime : this.#wanted;
  }

  /** Plays or pauses, or enlarges a still. */
  toggle() {
    if (this.isStill) {
      this.media.parentElement.style.setProperty("--pixels", `${this.media.naturalWidth}px`);
      this.controls.enlarge.ariaPressed = this.media.closest("article").classList.toggle("enlarged");
      return;
    }
    this.#isPlaying = !this.#isPlaying;
    if (this.#isPlaying && this.media.ended) this.seek(0);
    else this.#resume();
  }

  playWorst() {
    const worst = this.controls.worst?.dataset;
    if (!worst) return;
    this.controls.stream.value = worst.stream;
    this.playFrom(Number(worst.seconds));
  }

  playFrom(seconds) {
    this.#isPlaying = true;
    this.seek(seconds);
  }

  seek(seconds) {
    this.#wanted = Math.max(0, Math.min(seconds, this.seconds - 0.05));
    const isConverted = this.controls.converted.checked;
    const number = isConverted ? Math.floor(this.#wanted / this.partSeconds) : 0;
    const part = isConverted ? `parts/${this.controls.stream.value}/${number}` : "original";
    if (part !== this.#part) {
      this.close();
      [this.#part, this.#offset] = [part, number * this.partSeconds];
      if (isConverted) this.#fetch(part);
      else this.media.src = `${this.path}/original`;
    } else if (this.media.readyState) {
      this.media.currentTime = this.#wanted - this.#offset;
    }
    this.#resume();
  }

  close() {
    this.#requests.abort();
    this.#requests = new AbortController();
    URL.revokeObjectURL(this.media.src);
    this.media.removeAttribute("src");
    this.media.load?.();
    this.note.textContent = "";
  }

  #startVideo() {
    const { media, controls } = this;
    controls.worst?.addEventListener("click", () => this.playWorst());
    controls.position.addEventListener("input", () => this.seek(Number(controls.position.value)));
    for (const choice of [controls.stream, controls.converted]) {
      choice.addEventListener("input", () => this.seek(this.position));
    }
    media.addEventListener("timeupdate", () => this.#draw());
    const follow = () => {
      this.#draw();
      media.requestVideoFrameCallback?.(follow);
    };
    media.requestVideoFrameCallback?.(follow);
    media.addEventListener("playing", () => this.#prepareNextPart());
    media.addEventListener("loadedmetadata", () => {
      const isWhole = media.videoWidth || media.parentElement.hidden;
      const isAsScanned = isWhole && Math.abs(media.duration - this.seconds) <= LARGEST_DRIFT_SECONDS;
      if (this.#part === "original" && !isAsScanned) this.#convert(this.#wanted);
      else this.seek(this.#wanted);
    });
    media.addEventListener("error", () => {
      if (this.#part === "original") this.#convert(this.position);
      else this.note.textContent = `This browser cannot play the converted copy: ${media.error.message}`;
    });
    media.addEventListener("ended", () => {
      if (this.#hasNextPart) return this.seek(this.#offset + this.partSeconds);
      this.#isPlaying = false;
      this.#draw();
    });
    this.seek(0);
  }

  get #hasNextPart() {
    return this.#part !== "original" && this.#offset + this.partSeconds < this.seconds - 0.05;
  }

  #convert(seconds) {
    this.controls.converted.checked = this.controls.converted.disabled = true;
    this.seek(seconds);
  }

  /** The server keeps it, so that it is ready when this one ends. If it fails, it is reported then. */
  #prepareNextPart() {
    const next = `${this.path}/parts/${this.controls.stream.value}/${this.#offset / this.partSeconds + 1}`;
    if (this.#hasNextPart) ask(next, { method: "HEAD" }).catch(() => {});
  }

  async #fetch(name) {
    this.note.textContent = this.isStill ? "" : "Converting…";
    try {
      const response = await ask(`${this.path}/${name}`, { signal: this.#requests.signal });
      this.media.src = URL.createObjectURL(await response.blob());
      this.note.textContent = "";
    } catch (error) {
      if (error.name !== "AbortError") [this.note.textContent, this.#part] = [error.message, null];
    }
  }

  #resume() {
    if (!this.#isPlaying) this.media.pause();
    else if (this.media.readyState) this.media.play().catch(() => {}); // a change of source interrupts it
    this.#draw();
  }

  #draw() {
    const { position, controls } = this;
    for (const { mark, path } of this.faces) {
      const secondsAway = Math.max(mark.dataset.start - position, position - mark.dataset.end);
      const isThere = this.isStill || (controls.stream.value === "0" && secondsAway < FACE_MARGIN_SECONDS);
      mark.hidden = !controls.marks.checked || !isThere;
      if (!mark.hidden) boxAt(path, position).forEach((value, index) => mark.style.setProperty(`--${"xywh"[index]}`, value));
    }
    if (this.isStill) return;
    controls.position.value = position;
    controls.play.textContent = this.#isPlaying ? "Pause" : "Play";
    this.clock.textContent = `${position.toFixed(1)} of ${this.seconds.toFixed(1)} s`;
  }
}
