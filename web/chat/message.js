// One message of the transcript.

import { button, element, setText } from "../dom.js";
import { counted, formatNumber, joinFacts } from "../format.js";
import { findModel } from "../server.js";
import { copyButton } from "./copy.js";
import { hasBegun } from "./generation.js";
import { prose } from "./prose.js";

/**
 * @import { Message } from "./schema.js"
 *
 * @typedef {object} Turn
 * @property {Message} message
 * @property {boolean} isLast
 * @property {boolean} isBusy Whether the chat's last reply is being written.
 */

const ENDINGS = { complete: "", length: "Cut off at the token limit", stopped: "Stopped", failed: "" };

/** @param {Message} reply */
function describeOutcome({ model, account, ending }) {
  const used = account?.context
    ? `${formatNumber(account.tokens)} of ${counted(account.context, "token")}`
    : account && counted(account.tokens, "token");
  const speed = account?.speed && `${formatNumber(account.speed)} tokens/s`;
  return joinFacts(
    model,
    account?.device,
    speed,
    used && `${used} of context`,
    ending ? ENDINGS[ending] : "Unfinished",
  );
}

/** @param {Message} reply */
function describeProgress(reply) {
  if (hasBegun(reply)) return "Writing";
  return findModel(reply.model ?? "")?.state === "loaded" ? "Reading the chat" : `Loading ${reply.model}`;
}

/**
 * @param {Message} reply
 * @param {() => void} onRegenerate
 * @param {() => void} updateSoon
 */
export function replyRow(reply, onRegenerate, updateSoon) {
  const [thoughts, answer] = [prose(updateSoon), prose(updateSoon)];
  const summary = element("summary");
  const reasoning = element("details", { className: "reasoning" }, summary, thoughts.node);
  const problem = element("p", { className: "problem" });
  const account = element("p", { className: "account" });
  const copy = copyButton("Copy", () => reply.content);
  const regenerate = button("Regenerate", onRegenerate, "quiet small");
  const footer = element("footer", {}, account, element("div", { className: "actions" }, copy, regenerate));
  const node = element("article", { className: "reply", ariaLabel: "Reply" }, reasoning, answer.node, problem, footer);
  const showThoughts = () => reasoning.open && thoughts.show(reply.reasoning ?? "");
  reasoning.ontoggle = showThoughts;

  /** @param {Turn} turn */
  function update({ isLast, isBusy }) {
    const isGrowing = isLast && isBusy;
    reasoning.hidden = !reply.reasoning;
    setText(summary, isGrowing && !reply.content ? "Thinking" : "Reasoning");
    showThoughts();
    answer.show(reply.content);
    node.ariaBusy = String(isGrowing || answer.isBehind());
    setText(problem, reply.error ? `The reply failed: ${reply.error}` : "");
    setText(account, isGrowing ? describeProgress(reply) : describeOutcome(reply));
    copy.hidden = isGrowing || !reply.content;
    regenerate.hidden = isBusy || !isLast;
  }
  return { node, update };
}

/**
 * Enter sends and Shift+Enter breaks the line, except on a touch screen, whose keyboard has no Shift+Enter.
 * @param {KeyboardEvent} event
 */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
}

/**
 * @param {Message} prompt
 * @param {(text: string) => void} onEdit
 */
export function promptRow(prompt, onEdit) {
  const bubble = element("div", { className: "verbatim bubble" }, prompt.content);
  const edit = button("Edit", openEditor, "quiet small");
  const node = element("article", { className: "prompt", ariaLabel: "Your message" }, bubble, edit);

  function closeEditor() {
    node.replaceChildren(bubble, edit);
    edit.focus();
  }

  function openEditor() {
    const field = element("textarea", { value: prompt.content, ariaLabel: "Edited message", onkeydown: submitOnEnter });
    const actions = element(
      "div",
      { className: "actions" },
      element("p", { className: "muted" }, "This replaces the messages after it."),
      button("Cancel", closeEditor),
      element("button", { className: "primary" }, "Send again"),
    );
    const form = element("form", { className: "editor" }, field, actions);
    form.onkeydown = ({ key }) => void (key === "Escape" && closeEditor());
    form.onsubmit = (event) => {
      event.preventDefault();
      if (field.value.trim()) onEdit(field.value);
    };
    node.replaceChildren(form);
    field.focus();
  }

  return { node, update: (/** @type {Turn} */ { isBusy }) => void (edit.disabled = isBusy) };
}
