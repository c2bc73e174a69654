// Plays pieces of audio as they arrive, with no gap between them. It pauses and seeks at any time.

import { RATE } from "./pcm.js";

const LEAD_SECONDS = 0.08;
// Speech comes faster than it is heard. The rest waits as it came, at half the size.
const MOST_SCHEDULED = 32;

export class Player {
  pieces = [];
  isPlaying = true;
  #context = new AudioContext({ sampleRate: RATE });
  #starts = [0]; // the frame at which each piece starts, and then the end
  #isComplete = false;
  #sources = new Set();
  #next = 0; // the first frame that is not yet scheduled
  #from = 0; // the frame at which playing began
  #endFrame = 0; // of what is scheduled, on the context's clock

  add(samples) {
    if (!samples.length) return;
    this.pieces.push(samples);
    this.#starts.push(this.#starts.at(-1) + samples.length);
    this.#schedule();
  }

  // No more will be added.
  complete() {
    this.#isComplete = true;
    this.#schedule();
  }

  get seconds() {
    return this.#starts.at(-1) / RATE;
  }

  get position() {
    const ahead = Math.max(0, this.#endFrame - this.#context.currentTime * RATE);
    return Math.max(this.#from, this.#next - ahead) / RATE;
  }

  seek(seconds) {
    for (const source of this.#sources) {
      source.onended = null;
      source.stop();
    }
    this.#sources.clear();
    this.#endFrame = 0;
    this.#from = this.#next = Math.min(Math.round(seconds * RATE), this.#starts.at(-1));
    this.#schedule();
  }

  play() {
    if (this.isPlaying) return;
    this.isPlaying = true;
    this.seek(this.#isComplete && this.position >= this.seconds ? 0 : this.position);
  }

  pause() {
    this.isPlaying = false;
    this.seek(this.position);
  }

  close() {
    this.#context.close();
  }

  #schedule() {
    while (this.isPlaying && this.#sources.size < MOST_SCHEDULED && this.#next < this.#starts.at(-1)) {
      const at = this.#starts.findLastIndex((start) => start <= this.#next);
      this.#play(this.pieces[at].subarray(this.#next - this.#starts[at]));
    }
    if (this.#isComplete && !this.#sources.size) this.isPlaying = false;
  }

  #play(samples) {
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.onended = () => {
      this.#sources.delete(source);
      if (!this.#sources.size) this.#endFrame = 0;
      this.#schedule();
    };
    const now = this.#context.currentTime * RATE;
    const start = this.#endFrame > now ? this.#endFrame : Math.ceil(now + LEAD_SECONDS * RATE);
    source.start(start / RATE);
    this.#sources.add(source);
    this.#endFrame = start + samples.length;
    this.#next += samples.length;
  }
}
