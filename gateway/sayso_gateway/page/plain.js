// The server's errors, which are written for programmers, in the words of the page.

const FIELDS = {
  input: "the text",
  instructions: "the style",
  file: "the file",
  audio_sample: "the sample",
  transcript: "what is said",
  speakers: "the number of speakers",
  name: "the name",
  consent: "the consent",
  language: "the language",
  speed: "the speed",
  voice: "the voice",
  model: "the model",
};
export const NO_ENGINE = "The server is up, but its speech engine is not answering.";
const BY_STATUS = { 429: "The server is busy. Try again in a moment.", 502: NO_ENGINE, 503: NO_ENGINE, 504: NO_ENGINE };

export function plain(message) {
  const text = message
    .replace(/ \(--[\w-]+\)/g, "")
    .replace(/`([^`]*)`/g, (_, name) => (Object.hasOwn(FIELDS, name) ? FIELDS[name] : `“${name}”`))
    .replace(/: (String|Input) should/, " should");
  // A name such as whisper-tiny keeps its case.
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/(?<![.?!])$/, ".");
}

// `passing` marks a fault that is over once the server answers again.
export function failure(status, error) {
  const message = BY_STATUS[status] ?? (error ? plain(error.message) : `The server answered with status ${status}.`);
  return Object.assign(new Error(message), { status, passing: status in BY_STATUS && status !== 429 });
}
