// The server's models and stored voices. `catalogue` fires `change` when they have changed.

import { get } from "./api.js";

export const catalogue = Object.assign(new EventTarget(), { models: [], storedVoices: [] });
let known = "";
let asked = 0;

export const isStored = (voice) => voice.object === "audio.voice";
export const modelNamed = (name) => catalogue.models.find((model) => model.id === name);

export async function refresh() {
  const mine = ++asked;
  const [models, { voices }] = await Promise.all([get("models"), get("audio/voices")]);
  const found = JSON.stringify([models, voices]);
  if (mine !== asked || found === known) return;
  known = found;
  catalogue.models = models.data;
  catalogue.storedVoices = voices.filter(isStored);
  catalogue.dispatchEvent(new Event("change"));
}
