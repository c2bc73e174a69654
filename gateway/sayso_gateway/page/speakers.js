// The people of a transcript: a colour for each, and a field in which to give them a name.

import { element, setText } from "./dom.js";

const COLOURS = 6;

export class Speakers {
  #row;
  #people = new Map(); // by the server's label

  constructor(row) {
    this.#row = row;
  }

  clear() {
    this.#people.clear();
    this.#row.replaceChildren();
  }

  nameOf(label) {
    return this.#people.get(label)?.field.value.trim() || label;
  }

  // A node that shows the person's name, and follows it when it changes.
  tag(label) {
    const person = this.#people.get(label) ?? this.#add(label);
    const node = element("bdi", { className: "speaker" }, `${this.nameOf(label)}:`);
    node.dataset.colour = person.colour;
    person.tags.push(node);
    return node;
  }

  #add(label) {
    const field = element("input", { placeholder: label, ariaLabel: `Name of speaker ${label}`, dir: "auto", maxLength: 100 });
    const person = { field, colour: this.#people.size % COLOURS, tags: [] };
    field.dataset.colour = person.colour;
    field.oninput = () => person.tags.forEach((node) => setText(node, `${this.nameOf(label)}:`));
    if (!this.#people.size) this.#row.append(element("span", { className: "hint" }, "Name the speakers"));
    this.#row.append(field);
    this.#people.set(label, person);
    return person;
  }
}
