// Draws /v1/status: each backend, its models, and a track for each weight group.

import { element, keepChildren, setText } from "./dom.js";
import { size } from "./format.js";
import { Residency, WINDOW } from "./residency.js";

const STATES = { leased: "computing", absent: "not loaded" };
const residencies = new WeakMap(); // by a backend's element

const part = (className, ...children) => element("div", { className }, ...children);
const byName = (each) => each.name;

function bar({ state, device, from, to }, now) {
  const node = element("i", { title: state === "absent" ? STATES.absent : `${STATES[state] ?? state} on ${device}` });
  Object.assign(node.dataset, { state, device: device === "cpu" ? "cpu" : "gpu" });
  Object.assign(node.style, { right: `${(100 * (now - to)) / WINDOW}%`, width: `${(100 * (to - from)) / WINDOW}%` });
  return node;
}

function drawGroup(row, group, stretches, now) {
  const [, track, present, note] = row.children;
  const state = STATES[group.state] ?? group.state;
  track.replaceChildren(...stretches.map((stretch) => bar(stretch, now)));
  setText(present, group.state === "absent" ? state : `${state}, ${size(group.resident_bytes)} on ${group.device}`);
  setText(note, group.note);
}

function drawModel(node, model, residency, now) {
  const makeRow = ({ name }) => part("group", part("name", name), part("track"), part("now"), part("hint"));
  keepChildren(node.lastChild, model.groups, byName, makeRow).forEach((row, index) => {
    drawGroup(row, model.groups[index], residency.stretches(model, model.groups[index]), now);
  });
}

function summary({ replica, device, budget_bytes: budget, used_bytes: used, requests, models }) {
  const memory = budget ? `, ${size(used)} of ${size(budget)} used` : "";
  const load = `${requests} ${requests === 1 ? "request" : "requests"}`;
  return `${replica} on ${device}: ${load}${memory}.${models.length ? "" : " No model has been used yet."}`;
}

function drawBackend(node, backend, now) {
  const [about, problem, models] = node.children;
  if (!residencies.has(node)) residencies.set(node, new Residency());
  if (!backend.error) residencies.get(node).see(backend.models, now);
  setText(about, backend.error ? "" : summary(backend));
  setText(problem, backend.error ? `${backend.replica} is not answering.` : "");
  const makeModel = ({ name }) => part("model", element("h3", {}, name), part("groups"));
  keepChildren(models, backend.models, byName, makeModel).forEach((each, index) => {
    drawModel(each, backend.models[index], residencies.get(node), now);
  });
}

export function drawTimeline(backends) {
  const now = performance.now();
  const keyOf = ({ address, replica }) => `${address} ${replica}`;
  const make = () => part("backend", part("hint"), part("problem"), part("models"));
  keepChildren(document.querySelector(".backends"), backends, keyOf, make).forEach((node, index) => {
    drawBackend(node, backends[index], now);
  });
}
