// Transcription over /v1/realtime, while the person is still talking.

import { BASE } from "./api.js";
import { key } from "./key.js";
import { RATE, toBase64 } from "./pcm.js";
import { plain } from "./plain.js";

const TRANSCRIPTION = "conversation.item.input_audio_transcription";

export class LiveTranscription {
  #socket;
  #unsent = [];
  #turns = new Map();
  #onText;
  #onFailure;

  // `onText` gets all the text so far. `onFailure` gets a message, once, and then nothing more comes.
  constructor(transcription, onText, onFailure) {
    this.#onText = onText;
    this.#onFailure = onFailure;
    // A browser can put no header on a socket, so the key goes in a subprotocol, which cannot hold `=` or `/`.
    const escaped = encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
    const protocols = key ? ["realtime", `openai-insecure-api-key.${escaped}`] : ["realtime"];
    this.#socket = new WebSocket(`${BASE.replace(/^http/, "ws")}/realtime?intent=transcription`, protocols);
    this.#socket.onopen = () => this.#unsent.splice(0).forEach((event) => this.#send(event));
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = ({ reason }) => this.#fail(reason || "The socket was refused, or it broke.");
    const input = { format: { type: "audio/pcm", rate: RATE }, transcription, turn_detection: { type: "server_vad" } };
    this.#send({ type: "session.update", session: { type: "transcription", audio: { input } } });
  }

  add(samples) {
    this.#send({ type: "input_audio_buffer.append", audio: toBase64(samples) });
  }

  close() {
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
  }

  #send(event) {
    if (this.#socket.readyState === WebSocket.CONNECTING) this.#unsent.push(event);
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(event));
  }

  #receive({ type, item_id: turn, delta, transcript, error }) {
    if (error) return this.#fail(plain(error.message));
    if (type === `${TRANSCRIPTION}.delta`) this.#turns.set(turn, (this.#turns.get(turn) ?? "") + delta);
    else if (type === `${TRANSCRIPTION}.completed`) this.#turns.set(turn, transcript);
    else return;
    this.#onText([...this.#turns.values()].join(" "));
  }

  #fail(message) {
    this.close();
    this.#onFailure(message);
  }
}
