// Asks the model for a reply, and saves it as it comes.

import { stream } from "../api.js";
import { messageOf } from "../format.js";
import { clearNotice, showNotice } from "../notices.js";
import { findModel, refreshCatalog } from "../server.js";
import { conversations, save } from "./store.js";

/**
 * @import { Chat, Message } from "./schema.js"
 * @import { Conversation } from "./store.js"
 */

const SAVE_MILLISECONDS = 1000;

/** @param {Message} reply */
export function hasBegun(reply) {
  return Boolean(reply.content || reply.reasoning);
}

/**
 * @param {Chat} chat
 * @param {Message[]} history
 */
function requestFor({ model, system, sampling }, history) {
  const turns = history.map(({ role, content, reasoning }) => ({ role, content, reasoning_content: reasoning }));
  return { ...sampling, model, messages: system ? [{ role: "system", content: system }, ...turns] : turns };
}

/**
 * @param {Message} reply
 * @param {any} chunk
 */
function absorb(reply, { choices: [choice], account }) {
  if (choice.delta.content) reply.content += choice.delta.content;
  if (choice.delta.reasoning_content) reply.reasoning = (reply.reasoning ?? "") + choice.delta.reasoning_content;
  if (choice.finish_reason) reply.ending = choice.finish_reason === "length" ? "length" : "complete";
  if (!account) return;
  const tokens = account.prompt_tokens + account.generated_tokens;
  reply.account = { device: account.device, tokens, speed: account.decode_tok_s ?? undefined };
}

/**
 * Makes the chat `history` and a reply to it. Messages that this would drop come back if no reply begins.
 * @param {Conversation} conversation
 * @param {Message[]} history
 * @param {() => void} onProgress
 * @returns {Promise<boolean>} Whether the chat was changed.
 */
export async function generate(conversation, history, onProgress) {
  const { chat } = conversation;
  const { model, messages: before } = chat;
  const drops = before.some((message, index) => message !== history[index] && hasBegun(message));
  /** @type {Message} */
  const reply = { role: "assistant", content: "", model };
  const isKept = () => !drops || hasBegun(reply);
  const { signal } = (conversation.generation = new AbortController());
  const saveUnlessDeleted = () => conversations.value.has(conversation) && save([conversation]);

  clearNotice("action");
  chat.messages = [...history, reply];
  chat.updated = Date.now();
  if (isKept()) save([conversation]);
  onProgress();
  const saver = setInterval(() => hasBegun(reply) && saveUnlessDeleted(), SAVE_MILLISECONDS);
  try {
    for await (const chunk of stream("v1/chat/completions", requestFor(chat, history), signal)) {
      absorb(reply, chunk);
      onProgress();
    }
    if (findModel(model)?.state !== "loaded") await refreshCatalog();
    if (reply.account) reply.account.context = findModel(model)?.context ?? undefined;
  } catch (error) {
    reply.ending = signal.aborted ? "stopped" : "failed";
    if (!signal.aborted) reply.error = messageOf(error);
  }
  clearInterval(saver);
  if (!isKept()) {
    chat.messages = before;
    if (reply.error) showNotice("action", `No new reply came, so the chat is as it was: ${reply.error}`);
  }
  await saveUnlessDeleted(); // so that a reply that looks finished outlasts a reload
  conversation.generation = undefined;
  conversations.notify();
  return isKept();
}
