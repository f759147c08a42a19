// The stored form of a chat, in the browser and in an export file. docs/page.md describes it.

/**
 * @typedef {object} Account
 * @property {string} device
 * @property {number} tokens The prompt's and the reply's together.
 * @property {number} [context]
 * @property {number} [speed] Tokens a second.
 *
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string} [reasoning]
 * @property {string} [model]
 * @property {"complete" | "length" | "stopped" | "failed"} [ending] A reply has none while it is being written.
 * @property {string} [error]
 * @property {Account} [account]
 *
 * @typedef {object} Chat
 * @property {number} updated Milliseconds since 1970.
 * @property {string} model
 * @property {string} system
 * @property {Record<string, number>} sampling
 * @property {Message[]} messages
 *
 * @typedef {(value: any, path: string) => void} Check Throws an error that names the path.
 */

/** Raise this with any change that an older page would misread, and convert what the older one wrote. */
export const VERSION = 1;

/** By their names in a request. */
export const SAMPLING = {
  temperature: { label: "Temperature", min: "0", max: "1000", step: "any" },
  top_p: { label: "Top-p", min: "0", max: "1", step: "any" },
  top_k: { label: "Top-k", min: "0", step: "1" },
  min_p: { label: "Min-p", min: "0", max: "1", step: "any" },
  repeat_penalty: { label: "Repetition penalty", min: "0.01", max: "100", step: "any" },
  presence_penalty: { label: "Presence penalty", min: "-100", max: "100", step: "any" },
  max_tokens: { label: "Most tokens", min: "1", step: "1" },
  seed: { label: "Seed", min: "0", max: String(Number.MAX_SAFE_INTEGER), step: "1" },
};

/** @type {(description: string, holds: (value: any) => boolean) => Check} */
const mustBe = (description, holds) => (value, path) => {
  if (!holds(value)) throw new Error(`${path} is not ${description}`);
};

const text = mustBe("text", (value) => typeof value === "string");
const number = mustBe("a number", Number.isFinite);

/** @type {(...words: string[]) => Check} */
const oneOf = (...words) => mustBe(`one of ${words.join(", ")}`, (value) => words.includes(value));

/** @type {(check: Check) => Check} */
const optional = (check) => (value, path) => value === undefined || check(value, path);

/** @type {(check: Check) => Check} */
const listOf = (check) => (value, path) => {
  mustBe("a list", Array.isArray)(value, path);
  for (const [index, item] of value.entries()) check(item, `${path}[${index}]`);
};

/** @type {(fields: Record<string, Check>) => Check} */
const objectOf = (fields) => (value, path) => {
  mustBe("an object", () => value instanceof Object && !Array.isArray(value))(value, path);
  const stranger = Object.keys(value).find((name) => !Object.hasOwn(fields, name));
  if (stranger !== undefined) throw new Error(`${path} has the unknown field '${stranger.slice(0, 40)}'`);
  for (const [name, check] of Object.entries(fields)) check(value[name], `${path}.${name}`);
};

const message = objectOf({
  role: oneOf("user", "assistant"),
  content: text,
  reasoning: optional(text),
  model: optional(text),
  ending: optional(oneOf("complete", "length", "stopped", "failed")),
  error: optional(text),
  account: optional(objectOf({ device: text, tokens: number, context: optional(number), speed: optional(number) })),
});

export const checkChat = objectOf({
  updated: number,
  model: text,
  system: text,
  sampling: objectOf(Object.fromEntries(Object.keys(SAMPLING).map((name) => [name, optional(number)]))),
  messages: listOf(message),
});

export const checkChats = listOf(checkChat);
