// Reading a reply of server-sent events.

import { plain } from "./plain.js";

function parse(line) {
  if (line.startsWith("data: ")) return JSON.parse(line.slice("data: ".length));
  if (line.startsWith(": progress ")) return { type: "progress", ...JSON.parse(line.slice(": progress ".length)) };
  return null;
}

const cause = ({ code, message }) => (code === "unavailable" ? "The speech engine went away." : plain(message));

// Yields events up to the one whose type ends in `.done`. A reply that stops sooner throws.
export async function* events(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let complete = false;
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) break;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const event of lines.map(parse).filter(Boolean)) {
      if (event.error) throw new Error(`Stopped midway: ${cause(event.error)}`);
      complete ||= event.type.endsWith(".done");
      yield event;
    }
  }
  if (!complete) throw new Error("The connection broke before the end, so this is incomplete.");
}
