// Words in running text that light up as they are heard, and play from their time when pressed.

import { element } from "./dom.js";
import { clock } from "./format.js";

// The light stays on a word through a short pause, or it would flicker.
const LINGER_SECONDS = 0.5;

export class TimedWords {
  #box;
  #playFrom;
  #words = []; // of {start, end, node}
  #heard;
  #tabStop;

  constructor(box, playFrom) {
    this.#box = box;
    this.#playFrom = playFrom;
    box.addEventListener("keydown", (event) => this.#onKey(event));
  }

  clear() {
    this.#words = [];
    this.#box.replaceChildren();
  }

  // Returns the word's node. It is no real button, since a selection cannot start in one.
  add({ word, start, end }) {
    const title = `${clock(start, 2)} to ${clock(end, 2)}`;
    const node = element("span", { className: "word", role: "button", tabIndex: -1, title }, word);
    node.dataset.start = start.toFixed(2);
    node.onfocus = () => this.#makeTabStop(node);
    node.onclick = () => getSelection().isCollapsed && this.#playFrom(start);
    if (!this.#words.length) this.#makeTabStop(node);
    this.#words.push({ start, end, node });
    return node;
  }

  highlight(seconds) {
    const now = seconds + 0.001; // A seek may land just short.
    const last = this.#words.findLast(({ start }) => start <= now);
    const node = last && now < last.end + LINGER_SECONDS ? last.node : undefined;
    if (node === this.#heard) return;
    this.#heard?.removeAttribute("aria-current");
    node?.setAttribute("aria-current", "true");
    this.#heard = node;
    if (node) this.#keepInView(node);
  }

  // Scrolls the box alone, and not while the reader's pointer is in it.
  #keepInView(node) {
    const [word, box] = [node, this.#box].map((each) => each.getBoundingClientRect());
    if (this.#box.matches(":hover") || (word.top >= box.top && word.bottom <= box.bottom)) return;
    this.#box.scrollTop += word.top - box.top - box.height / 4;
  }

  // The words share one stop of the Tab key, and the arrows move among them.
  #makeTabStop(node) {
    if (this.#tabStop) this.#tabStop.tabIndex = -1;
    this.#tabStop = node;
    node.tabIndex = 0;
  }

  #onKey(event) {
    const at = this.#words.findIndex(({ node }) => node === event.target);
    if (at < 0 || event.altKey) return;
    const forward = event.target.matches(":dir(rtl)") ? -1 : 1;
    const to = { ArrowLeft: at - forward, ArrowRight: at + forward, Home: 0, End: this.#words.length - 1 }[event.key];
    if (["Enter", " "].includes(event.key)) this.#playFrom(this.#words[at].start);
    else if (this.#words[to]) this.#words[to].node.focus();
    else return;
    event.preventDefault();
  }
}
