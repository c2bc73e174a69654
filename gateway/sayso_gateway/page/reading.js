// Shows how a text will be read, sentence by sentence.

import { element, show } from "./dom.js";
import { languageName } from "./format.js";

const list = document.querySelector("#speak .reading");

function entry({ text, phonemes, language, voice }) {
  return element(
    "li",
    {},
    element("p", { dir: "auto", lang: language }, text),
    element("p", { className: "phonemes" }, phonemes),
    element("p", { className: "hint" }, [languageName(language), voice].filter(Boolean).join(" · ")),
  );
}

export function showReading(sentences) {
  list.replaceChildren(...sentences.map(entry));
  show(list, sentences.length);
}
