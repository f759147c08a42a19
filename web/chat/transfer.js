// Export to a file, and import from one.

import { element } from "../dom.js";
import { counted, formatBytes, messageOf } from "../format.js";
import { attempt, showNotice } from "../notices.js";
import { VERSION, checkChats } from "./schema.js";
import { conversations, newConversation, save } from "./store.js";

/** @import { Chat } from "./schema.js" */

const FORMAT = "lanefold-chats";
const MOST_BYTES = 256 * 1024 ** 2; // well below the longest string that a browser can hold
const DOWNLOAD_MILLISECONDS = 60_000;

const allChats = () => [...conversations.value].map(({ chat }) => chat);

export function exportChats() {
  const text = JSON.stringify({ format: FORMAT, version: VERSION, chats: allChats() }, null, 2);
  const href = URL.createObjectURL(new Blob([text, "\n"], { type: "application/json" }));
  element("a", { href, download: `${FORMAT}-${new Date().toISOString().slice(0, 10)}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MILLISECONDS);
}

/** @param {ArrayBuffer} bytes TextDecoder drops a byte-order mark. */
function parseJson(bytes) {
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    throw new Error(`it is not JSON in UTF-8 (${messageOf(error)})`);
  }
}

/**
 * @param {File} file
 * @returns {Promise<Chat[]>}
 */
async function chatsIn(file) {
  if (file.size > MOST_BYTES) throw new Error(`it is larger than the limit of ${formatBytes(MOST_BYTES)}`);
  const contents = parseJson(await file.arrayBuffer());
  if (contents?.format !== FORMAT) throw new Error("it is not an export of lanefold's chats");
  if (contents.version > VERSION) {
    throw new Error(`a newer lanefold wrote it, in version ${contents.version}; this one reads version ${VERSION}`);
  }
  if (contents.version !== VERSION) throw new Error("its version is missing or not valid");
  checkChats(contents.chats, "chats");
  return contents.chats;
}

/**
 * Adds all of the file or none of it, and never replaces a chat.
 * @param {File} file
 */
export function importChats(file) {
  return attempt(`Nothing was imported from ${file.name}`, async () => {
    const chats = await chatsIn(file);
    const known = new Set(allChats().map((chat) => JSON.stringify(chat)));
    const fresh = chats.filter((chat) => !known.has(JSON.stringify(chat)));
    await save(fresh.map(newConversation));
    const skipped = fresh.length < chats.length ? `, and skipped ${chats.length - fresh.length} already here` : "";
    showNotice("action", `Imported ${counted(fresh.length, "chat")}${skipped}.`, { tone: "good" });
  });
}
