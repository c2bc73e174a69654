// Starts the sections, and keeps looking at the server for as long as the page is in view.

import "./speak.js";
import "./transcribe.js";
import "./voices.js";
import { serverIsBack } from "./activity.js";
import { get } from "./api.js";
import { refresh } from "./catalogue.js";
import { setText } from "./dom.js";
import { askForKey, keyAccepted } from "./key.js";
import { NO_ENGINE } from "./plain.js";
import { drawTimeline } from "./timeline.js";

const LOOK_MS = 400;
const RETRY_MS = 2000;
const LIST_MS = 3000;
const connection = document.querySelector("#connection");
let isReady = false;

function report(state, outage = "") {
  isReady = state === "Ready";
  connection.classList.toggle("ready", isReady);
  setText(connection, state);
  setText(document.querySelector("#outage"), outage);
}

async function look() {
  const { backends } = await get("status");
  keyAccepted();
  drawTimeline(backends);
  if (backends.every((backend) => backend.error)) return report("No backend", `${NO_ENGINE} Trying again…`);
  if (isReady) return;
  await refresh(); // A server that has come back may have other models.
  serverIsBack();
  report("Ready");
}

// Models and voices come and go by other hands too. A failure here is left for the next look to report.
async function followLists() {
  if (isReady && !document.hidden) await refresh().catch(() => {});
  setTimeout(followLists, LIST_MS);
}

followLists();

for (;;) {
  try {
    if (!document.hidden) await look();
  } catch (error) {
    drawTimeline([]);
    if (error.status === 401) {
      report("Needs a key");
      await askForKey(error);
      continue;
    }
    report("Not connected", `${error.message} Trying again…`);
  }
  await new Promise((resolve) => setTimeout(resolve, isReady ? LOOK_MS : RETRY_MS));
}
