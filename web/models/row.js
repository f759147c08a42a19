// One model of the catalog, with what can be done to it.

import { call } from "../api.js";
import { chatWith } from "../chat/view.js";
import { button, listRow, setBadge, setText } from "../dom.js";
import { counted, formatBytes, joinFacts } from "../format.js";
import { attempt } from "../notices.js";
import { canRun, refreshCatalog } from "../server.js";
import { MemoryPanel } from "./memory.js";

/** @import { Model } from "../server.js" */

const SOURCES = { hub: "hub cache", folder: "models folder", lmstudio: "LM Studio", given: "command line" };
const UNDER_WAY = { load: "Loading", unload: "Unloading", remove: "Removing" };

/**
 * @param {Model} model
 * @returns {[string, "good" | "bad" | "plain"]}
 */
function standingOf(model) {
  if (model.state === "loaded") return ["Loaded", "good"];
  if (model.state === "loading") return ["Loading", "plain"];
  if (!model.complete) return ["Incomplete", "bad"];
  if (!model.runnable_on_backend) return ["Cannot run here", "bad"];
  return model.fits === false ? ["Too large", "bad"] : ["Ready", "plain"];
}

/** @param {Model} model */
function factsOf(model) {
  const context = model.context && `context of ${counted(model.context, "token")}`;
  return joinFacts(model.family, model.format, formatBytes(model.size_bytes), SOURCES[model.source], context);
}

/**
 * @param {Model} model
 * @param {boolean} unfolded
 */
export function modelRow(model, unfolded) {
  /** @type {keyof UNDER_WAY | null} */
  let pending = null;
  const memory = new MemoryPanel(model, () => update(model));
  const unfold = button("Memory", () => setUnfolded(memory.node.hidden), "quiet disclosure");
  const remove = button("Remove", confirmRemoval, "quiet");
  const reload = button("Reload", () => perform("load"));
  const load = button("Load", () => perform(model.state === "loaded" ? "unload" : "load"));
  const chat = button("Chat", openChat, "primary");
  const row = listRow(model.id, unfold, remove, reload, load, chat);
  row.node.append(memory.node);

  const canPlan = () => model.complete && model.runnable_on_backend;
  const wantsAnotherContext = () => memory.chosenContext !== undefined && memory.chosenContext !== model.context;

  /** @param {boolean} open */
  function setUnfolded(open) {
    memory.node.hidden = !open;
    unfold.ariaExpanded = String(open);
    if (open) memory.plan(model.context);
  }

  /** @param {keyof UNDER_WAY} action */
  async function perform(action) {
    if (pending) return;
    pending = action;
    update(model);
    const body = { model: model.id, context: action === "load" ? memory.chosenContext : undefined };
    await attempt(`Could not ${action} ${model.id}`, () => call(`v1/catalog/${action}`, body));
    await refreshCatalog();
    pending = null;
    update(model);
  }

  function confirmRemoval() {
    if (confirm(`Delete ${model.id} from the disk? That frees ${formatBytes(model.size_bytes)}.`)) perform("remove");
  }

  async function openChat() {
    if (wantsAnotherContext()) await perform("load");
    if (!wantsAnotherContext()) chatWith(model.id);
  }

  /** @param {Model} latest */
  function update(latest) {
    model = latest;
    const loaded = model.state === "loaded";
    if (pending) setBadge(row.badge, UNDER_WAY[pending], "plain");
    else setBadge(row.badge, ...standingOf(model));
    setText(row.facts, factsOf(model));
    setText(row.problem, model.reason ?? "");
    setText(load, loaded ? "Unload" : "Load");
    unfold.hidden = !canPlan();
    remove.hidden = !model.removable;
    reload.hidden = !loaded || !wantsAnotherContext();
    load.hidden = !loaded && !canPlan();
    chat.hidden = !canRun(model);
    // Unlike `disabled`, this lets a button keep the focus.
    for (const control of [remove, reload, load]) control.ariaDisabled = String(pending !== null);
  }

  setUnfolded(unfolded && canPlan());
  return { node: row.node, update };
}
