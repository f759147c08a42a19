// The strips below the masthead. A subject has at most one.

import { button, byId, element } from "./dom.js";
import { messageOf } from "./format.js";

/** @type {Map<string, {text: string, node: HTMLElement}>} */
const shown = new Map();

/**
 * @param {string} subject
 * @param {string} text
 * @param {{tone?: "bad" | "good", action?: HTMLElement}} options An action takes the place of "Dismiss".
 */
export function showNotice(subject, text, { tone = "bad", action } = {}) {
  if (shown.get(subject)?.text === text) return;
  clearNotice(subject);
  const node = element(
    "div",
    { className: `notice ${tone}`, role: "alert" },
    element("p", {}, text),
    action ?? button("Dismiss", () => clearNotice(subject)),
  );
  shown.set(subject, { text, node });
  byId("notices").append(node);
}

/** @param {string} subject */
export function clearNotice(subject) {
  shown.get(subject)?.node.remove();
  shown.delete(subject);
}

/**
 * Does something that the user asked for, and says why if it fails.
 * @param {string} failure
 * @param {() => Promise<unknown>} action
 */
export async function attempt(failure, action) {
  clearNotice("action");
  try {
    await action();
  } catch (error) {
    showNotice("action", `${failure}: ${messageOf(error)}`);
  }
}
