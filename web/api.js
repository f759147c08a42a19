// Calls the server. Paths are relative, so the page also works below a prefix of a reverse proxy.

import { Observable } from "./observable.js";

/** @typedef {"connecting" | "connected" | "lost" | "locked"} Connection */

const KEY_ITEM = "lanefold-api-key";
const LOST = "the connection to the server was lost";

export const connection = new Observable(/** @type {Connection} */ ("connecting"));

let key = "";
try {
  key = sessionStorage.getItem(KEY_ITEM) ?? "";
} catch {
  // A browser that blocks storage asks for the key again.
}

/** @param {string} newKey */
export function useKey(newKey) {
  key = newKey;
  try {
    sessionStorage.setItem(KEY_ITEM, key);
  } catch {
    // The key still serves until a reload.
  }
}

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {Connection} state */
function noteConnection(state) {
  if (connection.value !== state) connection.set(state);
}

/**
 * Browsers report any failure of the network as a TypeError, with a message that says nothing.
 * @param {unknown} error
 * @returns {never}
 */
function explainFailure(error) {
  if (!(error instanceof TypeError)) throw error;
  noteConnection("lost");
  throw new Error(LOST);
}

/**
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
async function request(path, body, signal) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { ...(body && { "Content-Type": "application/json" }), ...(key && { Authorization: `Bearer ${key}` }) },
    body: JSON.stringify(body),
    signal,
  }).catch(explainFailure);
  noteConnection(response.status === 401 ? "locked" : "connected");
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new Refusal(refusal?.error?.message ?? `the server answered with status ${response.status}`, response.status);
}

/**
 * A GET, or with a body a POST.
 * @param {string} path
 * @param {object} [body]
 */
export async function call(path, body) {
  return (await request(path, body)).json().catch(explainFailure);
}

/**
 * @param {string} path
 * @param {string} model
 */
export function askAbout(path, model) {
  return call(`${path}?model=${encodeURIComponent(model)}`);
}

/**
 * The server-sent events of a POST, which EventSource cannot make.
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} signal
 */
export async function* stream(path, body, signal) {
  const response = await request(path, { ...body, stream: true }, signal);
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  while (true) {
    const { done, value } = await reader.read().catch(explainFailure);
    if (done) throw new Error(LOST);
    const lines = (partialLine + value).split("\n");
    partialLine = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}
