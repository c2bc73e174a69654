// Requests to the gateway. Every failure is an Error whose message can be shown.

import { key } from "./key.js";
import { failure } from "./plain.js";

// Relative to the page, so that a proxy may serve both under a prefix.
export const BASE = new URL("v1", location.origin + location.pathname).href;

function authorization() {
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  return key ? { authorization: `Bearer ${bytes}` } : {};
}

async function send(path, { headers, ...options }) {
  let reply;
  try {
    reply = await fetch(`${BASE}/${path}`, { ...options, headers: { ...headers, ...authorization() } });
  } catch {
    throw Object.assign(new Error("The server cannot be reached, or it closed the connection."), { passing: true });
  }
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => null);
  throw failure(reply.status, body?.error);
}

export async function get(path) {
  return (await send(path, { signal: AbortSignal.timeout(15_000) })).json();
}

export function remove(path) {
  return send(path, { method: "DELETE" });
}

// The parts of a multipart form, as [name, value].
export function formParts(fields) {
  return Object.entries(fields).flatMap(([name, value]) =>
    Array.isArray(value) ? value.map((item) => [`${name}[]`, item]) : [[name, String(value)]],
  );
}

// Sends a call, which is {path, fields} and perhaps {upload: {field, file}}.
export function post({ path, fields, upload }, signal) {
  if (!upload) {
    const headers = { "content-type": "application/json" };
    return send(path, { method: "POST", headers, body: JSON.stringify(fields), signal });
  }
  const body = new FormData();
  for (const [name, value] of formParts(fields)) body.append(name, value);
  body.append(upload.field, upload.file);
  return send(path, { method: "POST", body, signal });
}
