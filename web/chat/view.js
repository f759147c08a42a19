// The Chat view: the open conversation, its model, and the field to write in.

import { byId, keyedList, optionList } from "../dom.js";
import { canRun, catalog, refreshCatalog } from "../server.js";
import { generate } from "./generation.js";
import { promptRow, replyRow, submitOnEnter } from "./message.js";
import { paced } from "./pacing.js";
import { editSettings } from "./settings.js";
import { showSidebar, startSidebar } from "./sidebar.js";
import { conversations, findConversation, newConversation, openStore, save } from "./store.js";

/**
 * @import { Turn } from "./message.js"
 * @import { Chat, Message } from "./schema.js"
 */

const NEAR_END_PIXELS = 40;

const view = byId("chat");
const scroller = byId("scroller");
const modelChoice = byId("chat-model", HTMLSelectElement);
const draft = byId("draft", HTMLTextAreaElement);
const sendButton = byId("send", HTMLButtonElement);
const showModels = optionList(modelChoice);
const showTurns = keyedList(byId("transcript"), (turn) => turn.message, turnRow);
const showTranscriptSoon = paced(showTranscript);

let current = newConversation({});
let shownAddress = "";

/** @param {Turn} turn */
function turnRow({ message }) {
  const earlier = () => current.chat.messages.slice(0, current.chat.messages.indexOf(message));
  if (message.role === "assistant") return replyRow(message, () => ask(earlier()), showTranscriptSoon);
  return promptRow(message, async (content) => {
    if (!(await ask([...earlier(), { role: "user", content }]))) draft.value ||= content;
  });
}

function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

function showTranscript() {
  const { messages } = current.chat;
  const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PIXELS;
  const isBusy = current.generation !== undefined;
  showTurns(messages.map((message) => ({ message, isBusy, isLast: message === messages.at(-1) })));
  if (follows) scrollToEnd();
}

function showModelChoice() {
  const { chat } = current;
  const runnable = catalog.value?.data.filter(canRun) ?? [];
  const likeliest = runnable.find((model) => model.state === "loaded") ?? runnable[0];
  chat.model ||= catalog.value?.default_model ?? likeliest?.id ?? "";
  showModels([...runnable.map((model) => model.id), chat.model].filter(Boolean));
  modelChoice.value = chat.model;
  modelChoice.hidden = sendButton.disabled = byId("welcome-ready").hidden = !chat.model;
  byId("welcome-no-model").hidden = Boolean(chat.model) || !catalog.value;
}

const isSaved = () => conversations.value.has(current);

/** Only when it changes, or this could undo a click on a link before the router has seen it. */
function showAddress() {
  const address = isSaved() ? `#chat/${current.id}` : "#chat";
  if (address !== shownAddress) history.replaceState(null, "", address);
  shownAddress = address;
}

function show() {
  if (view.hidden) return;
  const wasDeleted = !isSaved() && current.chat.messages.length > 0;
  if (wasDeleted) current = newConversation({ model: current.chat.model });
  showAddress();
  const { messages, system, sampling } = current.chat;
  byId("welcome").hidden = messages.length > 0;
  byId("open-settings").classList.toggle("changed", system !== "" || Object.keys(sampling).length > 0);
  byId("stop").hidden = !current.generation;
  sendButton.hidden = Boolean(current.generation);
  showModelChoice();
  showSidebar(current);
  showTranscript();
}

/** @param {Partial<Chat>} changes */
function change(changes) {
  Object.assign(current.chat, changes);
  if (isSaved()) save([current]);
  else show();
}

/** @param {Message[]} history */
async function ask(history) {
  if (current.generation) return false;
  const outcome = generate(current, history, showTranscriptSoon);
  show();
  scrollToEnd();
  draft.focus();
  return outcome;
}

/** @param {SubmitEvent} event */
function send(event) {
  event.preventDefault();
  if (!draft.value.trim() || !current.chat.model || current.generation) return;
  ask([...current.chat.messages, { role: "user", content: draft.value }]);
  draft.value = "";
}

function stop() {
  current.generation?.abort();
  draft.focus();
}

/** @param {string} model */
export function chatWith(model) {
  current = newConversation({ model });
  location.hash = "#chat";
  show();
  draft.focus();
}

export async function startChat() {
  await openStore();
  startSidebar(() => chatWith(current.chat.model));
  byId("composer").onsubmit = send;
  byId("stop").onclick = stop;
  byId("open-settings").onclick = () => editSettings(current.chat, change);
  modelChoice.onchange = () => change({ model: modelChoice.value });
  draft.onkeydown = (event) => (event.key === "Escape" ? stop() : submitOnEnter(event));
  conversations.subscribe(show);
  catalog.subscribe(show);

  return (/** @type {string | undefined} */ id) => {
    current = findConversation(id) ?? current;
    shownAddress = "";
    refreshCatalog();
    show();
    scrollToEnd();
    draft.focus();
  };
}
