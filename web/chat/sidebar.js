// The list of saved chats. On a narrow screen it takes the place of the conversation.

import { button, byId, element, keyedList, setText } from "../dom.js";
import { attempt, clearNotice, showNotice } from "../notices.js";
import { conversations, discard, saveProblem } from "./store.js";
import { exportChats, importChats } from "./transfer.js";

/** @import { Conversation } from "./store.js" */

const TITLE_LENGTH = 80;

/** @param {Conversation} conversation */
function titleOf({ chat }) {
  return chat.messages[0]?.content.trim().slice(0, TITLE_LENGTH) || "Empty chat";
}

/** @param {boolean} open */
function setListOpen(open) {
  byId("chat").classList.toggle("list-open", open);
}

/** @param {Conversation} conversation */
function confirmDeletion(conversation) {
  if (!confirm(`Delete the chat "${titleOf(conversation)}"?`)) return;
  attempt("Could not delete the chat", () => discard(conversation));
  byId("new-chat").focus();
}

/** @param {{conversation: Conversation, isCurrent: boolean}} first */
function chatRow({ conversation }) {
  const link = element("a", { onclick: () => setListOpen(false) });
  const remove = button("×", () => confirmDeletion(conversation), "quiet");

  /** @param {{isCurrent: boolean}} latest */
  function update({ isCurrent }) {
    setText(link, titleOf(conversation));
    link.href = `#chat/${conversation.id}`;
    link.ariaCurrent = String(isCurrent);
    remove.ariaLabel = `Delete ${titleOf(conversation)}`;
  }
  return { node: element("li", {}, link, remove), update };
}

const showRows = keyedList(byId("chat-list"), (item) => item.conversation, chatRow);

/** @param {Conversation} current */
export function showSidebar(current) {
  const newestFirst = [...conversations.value].sort((left, right) => right.chat.updated - left.chat.updated);
  showRows(newestFirst.map((conversation) => ({ conversation, isCurrent: conversation === current })));
}

/** @param {string} problem */
function showSaveProblem(problem) {
  if (!problem) return clearNotice("saving");
  const text = `Changes are not being saved: ${problem}. Export your chats before you close this tab.`;
  showNotice("saving", text, { action: button("Export chats", exportChats) });
}

/** @param {() => void} onNewChat */
export function startSidebar(onNewChat) {
  const picker = byId("import-file", HTMLInputElement);
  picker.onchange = () => {
    for (const file of picker.files ?? []) importChats(file);
    picker.value = "";
  };
  byId("import").onclick = () => picker.click();
  byId("export").onclick = exportChats;
  byId("new-chat").onclick = () => {
    setListOpen(false);
    onNewChat();
  };
  byId("show-chats").onclick = () => {
    setListOpen(true);
    byId("new-chat").focus();
  };
  byId("hide-chats").onclick = () => {
    setListOpen(false);
    byId("show-chats").focus();
  };
  saveProblem.subscribe(showSaveProblem);
}
