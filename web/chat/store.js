// The saved chats. This tab's copy of one stays whole whatever becomes of a write.

import { counted, messageOf } from "../format.js";
import { showNotice } from "../notices.js";
import { Observable } from "../observable.js";
import * as database from "./database.js";
import { checkChat } from "./schema.js";

/**
 * @import { Chat } from "./schema.js"
 *
 * @typedef {object} Conversation A chat, and what only this tab knows of it.
 * @property {string} id
 * @property {Chat} chat
 * @property {string} [stored] What this tab last read or wrote.
 * @property {AbortController} [generation] Present while a reply is being written.
 */

export const conversations = new Observable(/** @type {Set<Conversation>} */ (new Set()));
/** Why some chat could not be saved; empty once all are. */
export const saveProblem = new Observable("");

/** @type {Set<Conversation>} */
const unsaved = new Set();
const otherTabs = new BroadcastChannel("lanefold-chats");
let queue = Promise.resolve();

/** crypto.randomUUID is missing on plain HTTP, which is how a phone reaches the server. */
function newId() {
  return crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
}

/**
 * @param {Partial<Chat>} chat
 * @returns {Conversation}
 */
export function newConversation(chat) {
  return { id: newId(), chat: { updated: Date.now(), model: "", system: "", sampling: {}, messages: [], ...chat } };
}

/** @param {string | undefined} id */
export function findConversation(id) {
  return [...conversations.value].find((conversation) => conversation.id === id);
}

/** @param {unknown} error */
function explain(error) {
  const name = error instanceof DOMException && error.name;
  if (name === "QuotaExceededError") return "the browser's storage is full";
  if (name === "VersionError") return "the browser's storage belongs to a newer lanefold, and was left as it is";
  return messageOf(error);
}

/**
 * One task at a time, so that a write is never mistaken for another tab's.
 * @param {() => Promise<void>} task
 */
function enqueue(task) {
  const done = queue.then(task).finally(() => conversations.notify());
  queue = done.catch(() => {});
  return done;
}

/**
 * @param {string} id
 * @param {string} text
 * @returns {Conversation}
 */
function parse(id, text) {
  const chat = JSON.parse(text);
  checkChat(chat, "chat");
  return { id, chat, stored: text };
}

/** @param {Conversation} conversation */
async function write(conversation) {
  const text = JSON.stringify(conversation.chat);
  while (!(await database.replace(conversation.id, conversation.stored, text))) {
    const contested = conversation.id;
    conversation.id = newId();
    await adopt(contested);
    showNotice("conflict", "Another tab changed this chat too, so both versions are kept.", { tone: "good" });
  }
  conversation.stored = text;
  if (text === JSON.stringify(conversation.chat)) unsaved.delete(conversation);
  otherTabs.postMessage(conversation.id);
}

/** A chat that is too large for the space left does not hold up the others. */
async function writeUnsaved() {
  let problem = "";
  for (const conversation of [...unsaved]) await write(conversation).catch((error) => (problem = explain(error)));
  saveProblem.set(problem);
}

/**
 * Takes over another tab's change, unless this tab has one of its own.
 * @param {string} id
 */
async function adopt(id) {
  const text = await database.read(id);
  const known = findConversation(id);
  if (known && (known.generation || unsaved.has(known))) return;
  if (text !== undefined) conversations.value.add(Object.assign(known ?? {}, parse(id, text)));
  else if (known) conversations.value.delete(known);
}

/** @param {Conversation[]} changed */
export function save(changed) {
  for (const conversation of changed) {
    conversations.value.add(conversation);
    unsaved.add(conversation);
  }
  conversations.notify();
  return enqueue(writeUnsaved);
}

/** @param {Conversation} conversation */
export function discard(conversation) {
  conversations.value.delete(conversation);
  unsaved.delete(conversation);
  conversation.generation?.abort();
  return enqueue(async () => {
    if (conversation.stored !== undefined) await database.erase(conversation.id);
    otherTabs.postMessage(conversation.id);
    await writeUnsaved();
  });
}

async function readSaved() {
  const problems = [];
  for (const [id, text] of await database.readAll()) {
    try {
      conversations.value.add(parse(id, text));
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  if (problems.length === 0) return;
  showNotice("reading", `Left ${counted(problems.length, "broken chat")} in storage, unread: ${problems[0]}`);
}

export function openStore() {
  /** @param {unknown} error */
  const report = (error) => showNotice("reading", `Saved chats could not be read: ${explain(error)}.`);
  otherTabs.onmessage = ({ data: id }) => enqueue(() => adopt(id)).catch(report);
  addEventListener("beforeunload", (event) => unsaved.size > 0 && event.preventDefault());
  return enqueue(readSaved).catch(report);
}
