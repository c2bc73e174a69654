// The speech that was made last: its player, and its text with the word being spoken.

import { setText, show } from "./dom.js";
import { clock } from "./format.js";
import { Player } from "./player.js";
import { Waveform } from "./waveform.js";
import { TimedWords } from "./words.js";

const panel = document.querySelector("#speak .result");
const toggle = panel.querySelector(".toggle");
const slider = panel.querySelector("[type=range]");
const box = panel.querySelector(".spoken");
const words = new TimedWords(box, (seconds) => speech.playFrom(seconds));

export let speech = null;

export class Speech {
  player = new Player();
  #waveform;
  #characters; // The server counts offsets in code points.
  #shown = 0;
  #drawn = "";
  #rest = new Text();

  // `fields` would make the same audio again. It takes the earlier speech's place once it has audio.
  constructor(fields) {
    this.fields = fields;
    this.#characters = [...fields.input];
  }

  add(samples, spokenWords) {
    if (speech !== this) this.#takeOver();
    this.player.add(samples);
    this.#waveform.add(samples);
    for (const word of spokenWords.filter(({ offset }) => offset >= this.#shown)) {
      const before = this.#characters.slice(this.#shown, word.offset).join("");
      this.#rest.before(before, words.add(word));
      this.#rest.deleteData(0, before.length + word.word.length);
      this.#shown = word.offset + word.length;
    }
  }

  end() {
    if (speech === this) this.player.complete();
    else this.player.close();
  }

  playFrom(seconds) {
    this.player.play();
    this.player.seek(seconds);
  }

  draw() {
    const { position, seconds, isPlaying } = this.player;
    const state = [position, seconds, isPlaying].join();
    if (state === this.#drawn) return;
    this.#drawn = state;
    this.#waveform.draw(position);
    words.highlight(position < seconds ? position : Infinity);
    Object.assign(slider, { max: seconds, value: position, ariaValueText: clock(position) });
    setText(panel.querySelector("time"), `${clock(position)} / ${clock(seconds)}`);
    toggle.ariaLabel = isPlaying ? "Pause" : "Play";
  }

  #takeOver() {
    speech?.player.close();
    speech = this;
    this.#waveform = new Waveform(panel.querySelector(".waveform"));
    this.#rest.data = this.fields.input;
    words.clear();
    box.append(this.#rest);
    show(panel, true);
    this.draw();
  }
}

setInterval(() => speech?.draw(), 40);
toggle.addEventListener("click", () => {
  if (speech.player.isPlaying) speech.player.pause();
  else speech.player.play();
  speech.draw();
});
slider.addEventListener("input", () => speech.player.seek(slider.valueAsNumber));
