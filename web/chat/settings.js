// The dialog for a chat's system prompt and sampling.

import { askAbout } from "../api.js";
import { byId, element } from "../dom.js";
import { findModel } from "../server.js";
import { SAMPLING } from "./schema.js";

/** @import { Chat } from "./schema.js" */

const dialog = byId("settings", HTMLDialogElement);
const system = byId("system-prompt", HTMLTextAreaElement);
const inputs = Object.entries(SAMPLING).map(([name, { label, ...range }]) => {
  const input = element("input", { type: "number", name, ...range });
  byId("sampling").append(element("label", {}, label, input));
  return input;
});
byId("close-settings").onclick = () => dialog.close();

/** @param {string} model Its defaults are known only while it is loaded. */
async function showDefaults(model) {
  for (const input of inputs) input.placeholder = "Default";
  if (findModel(model)?.state !== "loaded") return;
  const properties = await askAbout("props", model).catch(() => null);
  for (const input of inputs)
    input.placeholder = properties?.default_generation_settings.params[input.name] ?? "Default";
}

/**
 * @param {Chat} chat
 * @param {(settings: Pick<Chat, "system" | "sampling">) => void} onSave
 */
export function editSettings(chat, onSave) {
  system.value = chat.system;
  for (const input of inputs) input.value = String(chat.sampling[input.name] ?? "");
  byId("settings-form").onsubmit = () => {
    const given = inputs.filter((input) => input.value !== "").map((input) => [input.name, input.valueAsNumber]);
    onSave({ system: system.value, sampling: Object.fromEntries(given) });
  };
  dialog.showModal();
  showDefaults(chat.model);
}
