// The menus of models and voices: what is installed comes first.

import { catalogue, isStored, modelNamed } from "./catalogue.js";
import { element, setText } from "./dom.js";
import { languageName } from "./format.js";

const OPENAI_VOICES = "alloy ash ballad coral echo fable onyx nova sage shimmer verse marin cedar".split(" ");

// Fills a select with {id, label, group, rank} choices, and chooses the first of `preferred` that is there.
function offer(select, choices, preferred) {
  choices.sort((one, other) => one.rank - other.rank || one.group.localeCompare(other.group));
  const groups = [...Map.groupBy(choices, (choice) => choice.group)].map(([label, members]) =>
    element("optgroup", { label }, ...members.map((choice) => new Option(choice.label, choice.id))),
  );
  // Filling it again would close it under the user's hand.
  if (groups.length !== select.children.length || groups.some((group, at) => !group.isEqualNode(select.children[at]))) {
    select.replaceChildren(...groups);
  }
  select.value = preferred.find((id) => choices.some((choice) => choice.id === id)) ?? choices[0]?.id;
}

function modelChoice({ id, alias_of: target, downloaded }) {
  if (target) return { id, label: `${id} → ${target}`, group: "Other names", rank: 1 };
  return { id, label: id, ...(downloaded ? { group: "Installed", rank: 0 } : { group: "To download", rank: 2 }) };
}

function about(model) {
  const level = model.level === "matched" ? "Checked on random weights only." : "";
  const download = model.downloaded ? "" : "Its first use downloads it.";
  return [model.license && `Licence: ${model.license}.`, level, download].filter(Boolean).join(" ");
}

// Keeps a form's `model` to those with a capability, starting at the one behind `alias`.
export function offerModels(form, capability, alias) {
  const select = form.elements.model;
  select.addEventListener("change", () => {
    const model = modelNamed(select.value);
    setText(form.querySelector(".about-model"), model ? about(model) : "");
  });
  catalogue.addEventListener("change", () => {
    // What a model from the settings can do is not known until it has been fetched.
    const able = catalogue.models.filter(
      (model) => model.capabilities.includes(capability) || !(model.capabilities.length || model.downloaded),
    );
    offer(select, able.map(modelChoice), [select.value, modelNamed(alias)?.alias_of]);
    select.dispatchEvent(new Event("change", { bubbles: true }));
  });
}

function voiceChoice(voice) {
  const { id, name: label, language, downloaded } = voice;
  if (isStored(voice)) return { id, label: `${label} (stored)`, group: "Stored", rank: 0 };
  if (OPENAI_VOICES.includes(id)) return { id, label, group: "OpenAI’s names", rank: 2 };
  const group = [downloaded ? "Installed" : "To download", languageName(language)].filter(Boolean).join(": ");
  return { id, label, group, rank: downloaded ? 1 : 3 };
}

export function offerVoices(select, voices, preferred) {
  offer(select, voices.map(voiceChoice), [preferred, select.value, OPENAI_VOICES[0]]);
}
