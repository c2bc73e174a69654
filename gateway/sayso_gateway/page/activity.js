// What one section is doing: one task at a time, with its progress, its failure and a button to stop it.

import { setText, show } from "./dom.js";

const all = [];

// A complaint that the server was away would outlive its cause.
export function serverIsBack() {
  for (const activity of all) activity.forgetPassingFault();
}

addEventListener("beforeunload", (event) => all.some((activity) => activity.atRisk) && event.preventDefault());

export class Activity {
  // While another task would lose something that was said: the question to ask first.
  atRisk = "";
  #section;
  #stop;
  #running = null;
  #isFaultPassing = false;

  constructor(section) {
    this.#section = section;
    this.#stop = section.querySelector(".stop");
    this.#stop.addEventListener("click", () => this.#running?.controller.abort());
    section.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#running?.controller.abort();
    });
    all.push(this);
  }

  say(text) {
    setText(this.#section.querySelector(".progress"), text);
  }

  // Takes a sentence or an Error.
  complain(fault) {
    this.#isFaultPassing = Boolean(fault.passing);
    setText(this.#section.querySelector(".problem"), fault.message ?? fault);
  }

  forgetPassingFault() {
    if (this.#isFaultPassing) this.complain("");
  }

  // Runs `task(signal)`, once the task before it has been stopped and has cleaned up.
  run(task) {
    const before = this.#running;
    const controller = new AbortController();
    before?.controller.abort();
    // The last abort frees whatever a failed task left open.
    const ended = this.#attempt(task, controller.signal, before?.ended).then(() => controller.abort());
    this.#running = { controller, ended };
    return ended;
  }

  // As `run`, for a task that takes the place of the section's recording.
  replace(task) {
    if (this.atRisk && !confirm(this.atRisk)) return;
    this.run((signal) => {
      this.atRisk = "";
      return task(signal);
    });
  }

  async #attempt(task, signal, turn) {
    await turn;
    this.complain("");
    show(this.#stop, true);
    try {
      signal.throwIfAborted();
      await task(signal);
    } catch (error) {
      this.say(signal.aborted ? "Stopped." : "");
      if (!signal.aborted) this.complain(error);
    }
    if (document.activeElement === this.#stop) this.#stop.parentElement.firstElementChild.focus();
    show(this.#stop, false);
  }
}

// Waits for a promise, or throws as soon as the signal aborts.
export function unlessStopped(promise, signal) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    promise.then(resolve, reject);
  });
}
