// The section that writes down a file or the microphone.

import { Activity } from "./activity.js";
import { post } from "./api.js";
import { catalogue, modelNamed, refresh } from "./catalogue.js";
import { copyOnClick } from "./clipboard.js";
import { saveAs, setText, show } from "./dom.js";
import { events } from "./events.js";
import { clock } from "./format.js";
import { offerModels } from "./menus.js";
import { Playback } from "./playback.js";
import { LiveTranscription } from "./realtime.js";
import { addSnippet } from "./snippet.js";
import { onFile, onRecord, record } from "./sources.js";
import { Transcript } from "./transcript.js";

const section = document.querySelector("#transcribe");
const part = (selector) => section.querySelector(selector);
const form = part("form");
const { model, language, format, diarize, speakers } = form.elements;
const activity = new Activity(section);
const transcript = new Transcript(part(".transcript"), part(".speakers"), (seconds) => playback.playFrom(seconds));
const playback = new Playback(part("audio"), part(".unplayable"), (seconds) => transcript.words.highlight(seconds));
let file = null;
let isDictated = false;
const updateSnippet = addSnippet(section, call);

function choice() {
  return { model: model.value, ...(language.value.trim() && { language: language.value.trim() }) };
}

function call() {
  const fields = { ...choice(), response_format: format.value };
  const isJson = format.value === "verbose_json";
  if (isJson && modelNamed(model.value)?.capabilities.includes("word_times")) fields.timestamp_granularities = ["word"];
  if (diarize.checked) Object.assign(fields, { diarize: "true" }, speakers.value && { speakers: speakers.valueAsNumber });
  const upload = { field: "file", file };
  return { path: "audio/transcriptions", fields, extra: ["diarize", "speakers"], upload, result: isJson && "text" };
}

// Offers only what there is something to do with.
function updateButtons() {
  show(part(".again"), file);
  show(part(".save-recording"), file && isDictated);
  show(part(".copy-text"), transcript.text);
  show(part(".save"), transcript.segments.length);
  updateSnippet();
}

function use(recording, { dictated = false } = {}) {
  [file, isDictated] = [recording, dictated];
  setText(part(".notice"), "");
  if (file) playback.load(file);
  else playback.hide();
  updateButtons();
}

function finish({ text, duration, languages, untranscribed = [] }) {
  if (!text) transcript.showNote("No speech was found in this recording.");
  const missed = untranscribed.map(({ start, end }) => `${clock(start)} to ${clock(end)}`).join(", ");
  setText(part(".notice"), missed && `Speech was heard, but the model gave no words, from ${missed}.`);
  activity.say([file.name, clock(duration, 1), ...(text ? languages.map(({ code }) => code) : [])].join(", "));
}

async function transcribe(signal) {
  const asked = call();
  const detail = { response_format: "verbose_json", timestamp_granularities: ["finest"], stream: true };
  activity.say((modelNamed(model.value)?.downloaded ?? true) ? `Sending ${file.name}…` : "Downloading the model…");
  const reply = await post({ ...asked, fields: { ...asked.fields, ...detail } }, signal);
  if (transcript.segments.length) transcript.clear(); // Live text stays until there is better.
  try {
    for await (const event of events(reply)) {
      if (event.type === "progress") {
        activity.say(`Heard ${clock(event.seconds)}${event.duration ? ` of ${clock(event.duration)}` : ""}…`);
      } else if (event.type === "transcript.text.delta") transcript.addSegment(event);
      else if (event.type === "transcript.text.done") finish(event);
    }
  } finally {
    updateButtons();
  }
  activity.atRisk = "";
  await refresh(); // A model may have been downloaded.
}

async function dictate(signal) {
  let live;
  const begin = () => {
    transcript.clear();
    use(null);
    const onText = (text) => {
      transcript.showLive(text);
      updateButtons();
    };
    const onFailure = (reason) => activity.complain(`Live text has stopped, but the recording goes on. ${reason}`);
    return new LiveTranscription(choice(), onText, onFailure);
  };
  try {
    use(await record(section, activity, signal, (samples) => (live ??= begin()).add(samples)), { dictated: true });
  } finally {
    live?.close();
  }
  activity.complain("");
  signal.throwIfAborted();
  activity.atRisk = "Your recording has not been transcribed. Discard it?";
  await transcribe(signal); // The socket gives no word times.
}

function take(recording) {
  activity.replace((signal) => {
    transcript.clear();
    use(recording);
    return transcribe(signal);
  });
}

async function save() {
  const { segments, text } = transcript;
  const suffix = { text: "txt", verbose_json: "json" }[format.value] ?? format.value;
  const name = `${file.name.replace(/\.[^.]*$/, "")}.${suffix}`;
  if (suffix === "json") return saveAs(new Blob([JSON.stringify({ text, segments }, null, 2)]), name);
  const reply = await post({ path: "audio/subtitles", fields: { segments, response_format: format.value } });
  // With no type of its own, the file keeps the name that it is given.
  saveAs(new Blob([await reply.blob()]), name);
}

offerModels(form, "transcription", "whisper-1");
onFile(section, take, { takesStrays: true });
onRecord(section, () => activity.replace(dictate));
copyOnClick(part(".copy-text"), () => transcript.text);
part(".save").addEventListener("click", () => save().catch((error) => activity.complain(error)));
part(".save-recording").addEventListener("click", () => {
  saveAs(file, file.name);
  activity.atRisk = "";
});
diarize.addEventListener("change", () => show(speakers.parentElement, diarize.checked));
catalogue.addEventListener("change", () => {
  show(part(".diarization"), catalogue.models.some(({ capabilities }) => capabilities.includes("diarization")));
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (file && !part(".recording")) activity.run(transcribe);
});
