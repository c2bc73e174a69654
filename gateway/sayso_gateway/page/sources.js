// The ways in which a section gets a recording: its file button, a drop, and its record button.

import { unlessStopped } from "./activity.js";
import { ignoreDoubleClicks } from "./dom.js";
import { clock } from "./format.js";
import { listen } from "./microphone.js";
import { wav } from "./pcm.js";
import { Waveform } from "./waveform.js";

const takers = new Map();

// A file dropped outside these sections goes to the one with `takesStrays`.
export function onFile(section, take, { takesStrays = false } = {}) {
  const input = section.querySelector("input[type=file]");
  section.querySelector(".choose").addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) take(input.files[0]);
    input.value = "";
  });
  takers.set(section, { section, take });
  if (takesStrays) takers.set(null, { section, take });
}

// Calls `start` when the record button is pressed, unless that press ends a recording.
export function onRecord(section, start) {
  const button = section.querySelector(".record");
  ignoreDoubleClicks(button);
  button.addEventListener("click", () => button.classList.contains("recording") || start());
}

// Records until the record button is pressed again, and gives a WAV file. If stopped, it gives what it has.
export async function record(section, activity, signal, onAudio = () => {}) {
  const button = section.querySelector(".record");
  const waveform = new Waveform(section.querySelector(".waveform"));
  const pieces = [];
  const take = (samples) => {
    if (signal.aborted) return;
    activity.atRisk = "You are still recording. Discard the recording?";
    pieces.push(samples);
    waveform.add(samples);
    waveform.draw(waveform.seconds);
    activity.say(`Listening… ${clock(Math.floor(waveform.seconds))}`);
    onAudio(samples);
  };
  const pressed = () => {
    signal.throwIfAborted();
    button.textContent = "Finish";
    button.classList.add("recording");
    return unlessStopped(new Promise((resolve) => button.addEventListener("click", resolve, { once: true })), signal);
  };
  try {
    activity.say("Opening the microphone…");
    await unlessStopped(listen(take, pressed), signal);
  } catch (error) {
    if (!pieces.length) throw error;
  } finally {
    activity.atRisk = "";
    button.textContent = "Record";
    button.classList.remove("recording");
    waveform.close();
  }
  return wav(pieces, "recording.wav");
}

function drag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  const taker = takers.get(event.target.closest("section")) ?? takers.get(null);
  for (const { section } of takers.values()) {
    section.classList.toggle("dropping", event.type === "dragover" && section === taker.section);
  }
  if (event.type !== "drop" || !event.dataTransfer.files.length) return;
  taker.section.scrollIntoView({ block: "nearest" });
  taker.take(event.dataTransfer.files[0]);
}

for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, drag);
