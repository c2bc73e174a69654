// Shows a transcript as running text, in paragraphs that begin with their time and their speaker.

import { element } from "./dom.js";
import { clock } from "./format.js";
import { Speakers } from "./speakers.js";
import { TimedWords } from "./words.js";

const PARAGRAPH_PAUSE_SECONDS = 2;
const PARAGRAPH_CHARS = 500;

export class Transcript {
  #box;
  #speakers;
  #segments = [];
  #live = "";

  constructor(box, speakersRow, playFrom) {
    this.#box = box;
    this.#speakers = new Speakers(speakersRow);
    this.words = new TimedWords(box, playFrom);
  }

  // With the speakers' names as they now stand.
  get segments() {
    return this.#segments.map((each) => ({ ...each, speaker: each.speaker && this.#speakers.nameOf(each.speaker) }));
  }

  get text() {
    if (!this.#segments.length) return this.#live;
    const label = ({ speaker }, at, all) => (speaker && speaker !== all[at - 1]?.speaker ? `\n${speaker}: ` : "");
    const parts = this.segments.map((each, ...place) => {
      const start = label(each, ...place);
      return start ? start + each.text.trimStart() : each.text;
    });
    return parts.join("").trim();
  }

  clear() {
    this.#segments = [];
    this.#live = "";
    this.#speakers.clear();
    this.words.clear();
  }

  // Text that has no times yet. The first segment takes its place.
  showLive(text) {
    this.#live = text;
    this.#grow(() => this.#box.replaceChildren(element("p", { className: "live", dir: "auto" }, text)));
  }

  showNote(text) {
    this.clear();
    this.#box.append(element("p", { className: "note" }, text));
  }

  addSegment({ delta: text, start, end, words, speaker, language }) {
    if (!text) return;
    if (!this.#segments.length) this.clear();
    const segment = { text, start, end, words, speaker, language };
    this.#grow(() => this.#paragraphFor(segment).append(...this.#nodes(segment)));
    this.#segments.push(segment);
  }

  #paragraphFor({ start, speaker }) {
    const [last, paragraph] = [this.#segments.at(-1), this.#box.lastChild];
    const isFull = last && paragraph.textContent.length > PARAGRAPH_CHARS && /\p{STerm}\W*$/u.test(last.text);
    if (last && last.speaker === speaker && start - last.end < PARAGRAPH_PAUSE_SECONDS && !isFull) return paragraph;
    const fresh = element("p", { dir: "auto" }, ...(speaker ? [this.#speakers.tag(speaker), " "] : []));
    fresh.dataset.time = clock(Math.floor(start));
    return this.#box.appendChild(fresh);
  }

  // The text keeps its own spaces. From a model with no word times, the whole segment stands for one word.
  #nodes({ text, start, end, words }) {
    let rest = text;
    const nodes = (words?.length ? words : [{ word: text.trim(), start, end }]).flatMap((word) => {
      const at = rest.indexOf(word.word);
      if (at < 0) return [];
      const before = rest.slice(0, at);
      rest = rest.slice(at + word.word.length);
      return [before, this.words.add(word)];
    });
    return [...nodes, rest];
  }

  // Keeps the end in view, unless the reader has scrolled away from it.
  #grow(change) {
    const box = this.#box;
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
    change();
    if (atEnd) box.scrollTop = box.scrollHeight;
  }
}
