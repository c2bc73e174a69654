// Plays the recording that was transcribed, or says why it cannot: the server reads more formats than a browser.

import { load, setText, show } from "./dom.js";

function hasSound(audio) {
  if ("mozHasAudio" in audio || !audio.captureStream) return audio.mozHasAudio ?? true;
  const tracks = audio.captureStream().getTracks();
  tracks.forEach((track) => track.stop());
  return tracks.some((track) => track.kind === "audio");
}

export class Playback {
  #audio;
  #note;
  #name = "";

  // `onTime` gets the seconds played, as they change.
  constructor(audio, note, onTime) {
    this.#audio = audio;
    this.#note = note;
    const follow = () => {
      onTime(audio.currentTime);
      if (!audio.paused) requestAnimationFrame(follow);
    };
    audio.addEventListener("play", follow);
    audio.addEventListener("seeked", () => onTime(audio.currentTime));
    audio.addEventListener("error", () => this.#explain());
    // A video whose sound has a codec that the browser lacks opens without an error, and is silent.
    audio.addEventListener("loadeddata", () => {
      if (!hasSound(audio)) this.#explain();
    });
  }

  load(file) {
    this.#name = file.name;
    load(this.#audio, file);
    setText(this.#note, "");
    show(this.#audio, true);
  }

  hide() {
    this.#audio.pause();
    setText(this.#note, "");
    show(this.#audio, false);
  }

  playFrom(seconds) {
    if (this.#audio.hidden) return this.#note.animate({ opacity: [0.2, 1] }, 500);
    this.#audio.currentTime = seconds;
    this.#audio.play().catch(() => {}); // A pause interrupted it, or the `error` event says why.
  }

  #explain() {
    this.hide();
    setText(this.#note, `This browser cannot play the sound of ${this.#name}, so pressing a word plays nothing.`);
  }
}
