import { button, element } from "../dom.js";

const CONFIRMATION_MILLISECONDS = 1500;

/** @param {string} text */
async function copy(text) {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  // Plain HTTP from another machine has no clipboard API.
  const holder = document.body.appendChild(element("textarea", { className: "offscreen", value: text }));
  holder.select();
  const copied = document.execCommand("copy");
  holder.remove();
  if (!copied) throw new Error("the browser refused to copy");
}

/**
 * @param {string} label
 * @param {() => string} textOf
 */
export function copyButton(label, textOf) {
  async function onClick() {
    node.textContent = await copy(textOf()).then(
      () => "Copied",
      () => "The browser refused",
    );
    node.focus();
    setTimeout(() => (node.textContent = label), CONFIRMATION_MILLISECONDS);
  }
  const node = button(label, onClick, "quiet small");
  return node;
}
