// A call, written for curl and for OpenAI's SDKs. None holds the key: each reads it from the environment.
// Beside what api.js sends, a call names the `output` file for its audio, or the field that is its `result`,
// and the `extra` fields for which the Python SDK has no argument.

import { BASE, formParts } from "./api.js";

const KEY_VARIABLE = "SAYSO_API_KEY";
// What a terminal may act on or an editor hide, and JSON leaves as it is.
const UNSEEN = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

// JSON, which for strings, numbers and lists is Python and JavaScript too.
function literal(value, indent) {
  const whole = (_, each) => (typeof each === "string" ? each.toWellFormed() : each);
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, whole, indent).replace(UNSEEN, escaped);
}

const shellWord = (text) => (/^[\w./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
const fileName = (upload) => upload.file?.name ?? "recording.wav";
const printed = (result) => (result ? `reply.${result}` : "reply");
const method = (path) => `client.${path.replaceAll("/", ".")}.create`;

// Unquoted, curl takes `;` and `,` for its own, and `-` for standard input.
function curlFile(name) {
  return /^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`;
}

export function curl({ path, fields, upload, output }, needsKey) {
  const lines = [`curl --fail-with-body ${shellWord(`${BASE}/${path}`)}`];
  if (needsKey) lines.push(`-H "Authorization: Bearer $${KEY_VARIABLE}"`);
  if (upload) {
    // -F would read a file for a value that starts with @ or <.
    lines.push(...formParts(fields).map(([name, value]) => `--form-string ${shellWord(`${name}=${value}`)}`));
    lines.push(`-F ${shellWord(`${upload.field}=@${curlFile(fileName(upload))}`)}`);
  } else {
    // A long text would not fit in an argument.
    lines.push("-H 'Content-Type: application/json'", `-o ${output} -d @- <<'JSON'\n${literal(fields, 2)}\nJSON`);
  }
  return `${lines.join(" \\\n  ")}\n`;
}

export function python({ path, fields, extra, upload, output, result }, needsKey) {
  const { own = [], other } = Object.groupBy(Object.entries(fields), ([name]) => (extra.includes(name) ? "other" : "own"));
  const given = own.map(([name, value]) => `${name}=${literal(value)}`);
  if (other) given.push(`extra_body=${literal(Object.fromEntries(other))}`);
  if (upload) given.push(`${upload.field}=open(${literal(fileName(upload))}, "rb")`);
  return `${needsKey ? "import os\n" : ""}from openai import OpenAI

client = OpenAI(base_url=${literal(BASE)}, api_key=${needsKey ? `os.environ["${KEY_VARIABLE}"]` : '"unused"'})
reply = ${method(path)}(
${given.map((line) => `    ${line},\n`).join("")})
${output ? `reply.write_to_file("${output}")` : `print(${printed(result)})`}
`;
}

export function node({ path, fields, upload, output, result }, needsKey) {
  const given = Object.entries(fields).map(([name, value]) => `${name}: ${literal(value)}`);
  if (upload) given.push(`${upload.field}: fs.createReadStream(${literal(fileName(upload))})`);
  return `import fs from "node:fs";
import OpenAI from "openai";

const client = new OpenAI({ baseURL: ${literal(BASE)}, apiKey: ${needsKey ? `process.env.${KEY_VARIABLE}` : '"unused"'} });
const reply = await ${method(path)}({
${given.map((line) => `  ${line},\n`).join("")}});
${output ? `fs.writeFileSync("${output}", Buffer.from(await reply.arrayBuffer()));` : `console.log(${printed(result)});`}
`;
}
