// The section that speaks a text.

import { Activity } from "./activity.js";
import { get, post } from "./api.js";
import { modelNamed, refresh } from "./catalogue.js";
import { saveAs, setText } from "./dom.js";
import { events } from "./events.js";
import { clock } from "./format.js";
import { offerModels, offerVoices } from "./menus.js";
import { fromBase64, wav } from "./pcm.js";
import { plain } from "./plain.js";
import { showReading } from "./reading.js";
import { addSnippet } from "./snippet.js";
import { Speech, speech } from "./speech.js";

const section = document.querySelector("#speak");
const form = section.querySelector("form");
const { input, model, voice, speed, instructions, language, format } = form.elements;
const activity = new Activity(section);
const updateSnippet = addSnippet(section, call);
let voices = [];
let making = Promise.resolve(); // settles when the speech that is being made has ended

function fields() {
  const given = { model: model.value, voice: voice.value || "alloy", input: input.value.toWellFormed() };
  if (speed.value && speed.valueAsNumber !== 1) given.speed = speed.valueAsNumber;
  if (instructions.value) given.instructions = instructions.value;
  if (language.value.trim()) given.language = language.value.trim();
  return given;
}

function call() {
  const chosen = format.value === "mp3" ? {} : { response_format: format.value };
  const output = `speech.${format.value}`;
  return { path: "audio/speech", fields: { ...fields(), ...chosen }, extra: ["language"], output };
}

async function ask(path, given, signal) {
  if (!modelNamed(given.model)?.downloaded) activity.say("Downloading the model…");
  else if (voices.find(({ id }) => id === given.voice)?.downloaded === false) activity.say("Downloading the voice…");
  else activity.say("Starting…");
  return post({ path, fields: given }, signal);
}

function noteFallback(reply) {
  const note = reply.headers.get("x-voice-fallback");
  setText(section.querySelector(".notice"), note ? plain(note) : "");
}

async function speak(signal) {
  speech?.player.pause();
  // With a seed, saving in another format gives the very audio that was heard.
  const made = new Speech({ ...fields(), seed: Math.floor(Math.random() * 2 ** 32) });
  const began = performance.now();
  let wait;
  try {
    const streamed = { ...made.fields, response_format: "pcm", stream_format: "sse", word_times: true };
    const reply = await ask("audio/speech", streamed, signal);
    noteFallback(reply);
    for await (const event of events(reply)) {
      if (event.type !== "speech.audio.delta") continue;
      wait ??= Math.round(performance.now() - began);
      made.add(fromBase64(event.audio), event.words ?? []);
      activity.say(`${Math.round(event.progress * 100)}% made`);
    }
  } catch (error) {
    if (signal.aborted) made.player.pause();
    throw error;
  } finally {
    made.end();
  }
  activity.say(`${clock(made.player.seconds, 1)}, first audio in ${wait} ms`);
  await refresh(); // A voice may have been downloaded.
}

async function read(signal) {
  const reply = await ask("audio/reading", fields(), signal);
  const { sentences } = await reply.json();
  noteFallback(reply);
  showReading(sentences);
  activity.say(sentences.length ? "" : "Nothing in it would be spoken.");
}

async function save(signal) {
  const kind = format.value;
  if (kind === "wav") return saveAs(wav(speech.player.pieces, "speech.wav"), "speech.wav");
  activity.say("Making the file…");
  const reply = await post({ path: "audio/speech", fields: { ...speech.fields, response_format: kind } }, signal);
  const file = await reply.blob().catch(() => Promise.reject(new Error("The connection broke, so nothing was saved.")));
  saveAs(file, `speech.${kind}`);
  activity.say(`Saved speech.${kind}.`);
}

// Neither of these may stop a speech that is still being made.
const afterSpeech = (task) => () => making.then(() => activity.run(task));

async function listVoices(preferred) {
  const asked = model.value;
  try {
    const found = asked ? (await get(`audio/voices?model=${encodeURIComponent(asked)}`)).voices : [];
    if (asked !== model.value) return;
    voices = found;
    offerVoices(voice, voices, preferred);
    updateSnippet();
  } catch (error) {
    activity.complain(error);
  }
}

// Chooses a stored voice, and a model that can speak in it.
export async function speakAs(stored) {
  if (!stored.models.includes(modelNamed(model.value)?.alias_of ?? model.value)) {
    model.value = stored.models.find((name) => modelNamed(name)?.downloaded) ?? stored.models[0];
    model.dispatchEvent(new Event("change"));
  }
  await listVoices(stored.id);
  input.focus();
}

offerModels(form, "synthesis", "tts-1");
model.addEventListener("change", () => listVoices());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  making = activity.run(speak);
});
form.addEventListener("input", () => showReading([]));
section.querySelector(".read").addEventListener("click", afterSpeech(read));
section.querySelector(".save").addEventListener("click", afterSpeech(save));
section.addEventListener("keydown", (event) => event.key === "Escape" && speech?.player.pause());
input.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
