// The section that stores, lists and deletes voices.

import { Activity } from "./activity.js";
import { post, remove } from "./api.js";
import { catalogue, refresh } from "./catalogue.js";
import { element, ignoreDoubleClicks, keepChildren, show } from "./dom.js";
import { size } from "./format.js";
import { addSnippet } from "./snippet.js";
import { onFile, onRecord, record } from "./sources.js";
import { speakAs } from "./speak.js";

const section = document.querySelector("#voices");
const form = section.querySelector("form");
const { name, consent, transcript } = form.elements;
const activity = new Activity(section);
let sample = null;
let isAdding = false;
const updateSnippet = addSnippet(section, call);

function call() {
  const fields = { name: name.value || name.placeholder, consent: consent.value };
  if (transcript.value) fields.transcript = transcript.value;
  return { path: "audio/voices", fields, extra: ["transcript"], upload: { field: "audio_sample", file: sample }, result: "id" };
}

function take(file) {
  sample = file;
  activity.say(`${file.name}, ${size(file.size)}`);
  updateSnippet();
}

async function add(signal) {
  if (!sample) throw new Error("Record or choose a sample first.");
  activity.say("Storing…");
  const voice = await (await post(call(), signal)).json();
  sample = null;
  activity.atRisk = "";
  form.reset();
  updateSnippet();
  await refresh();
  activity.say(`Added ${voice.name}.`);
}

async function recordSample(signal) {
  take(await record(section, activity, signal));
  activity.atRisk = "Your recording has not been added as a voice. Discard it?";
}

// It is no task of the section's, since it must not stop a recording.
async function discard(voice) {
  if (!confirm(`Delete the voice “${voice.name}” and its sample?`)) return;
  try {
    // One that was deleted elsewhere a moment ago is as good as deleted.
    await remove(`audio/voices/${voice.id}`).catch((error) => error.status === 404 || Promise.reject(error));
    await refresh();
    name.focus();
    activity.say(`Deleted ${voice.name}.`);
  } catch (error) {
    activity.complain(error);
  }
}

function entry(voice) {
  const button = (verb, onclick) =>
    element("button", { className: "quiet", ariaLabel: `${verb} ${voice.name}`, onclick }, verb);
  const said = element("p", { className: "hint", dir: "auto", title: voice.transcript }, voice.transcript);
  return element(
    "li",
    {},
    element("div", {}, element("bdi", {}, voice.name), said),
    button("Use", () => speakAs(catalogue.storedVoices.find(({ id }) => id === voice.id))),
    button("Delete", () => discard(voice)),
  );
}

catalogue.addEventListener("change", () => {
  const voices = catalogue.storedVoices;
  const entries = keepChildren(section.querySelector("ul"), voices, (voice) => voice.id, entry);
  entries.forEach((each, index) => show(each.querySelector("button"), voices[index].models.length));
});
onFile(section, (file) => activity.replace(() => take(file)));
onRecord(section, () => activity.replace(recordSample));
ignoreDoubleClicks(section.querySelector(".primary"));
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (section.querySelector(".recording")) return activity.complain("Finish the recording first.");
  if (isAdding) return;
  isAdding = true;
  await activity.run(add);
  isAdding = false;
});
