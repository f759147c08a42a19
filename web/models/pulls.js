// Downloads. They run in the server, so they outlast the page.

import { call } from "../api.js";
import { button, byId, element, keyedList, listRow, setBadge, setText } from "../dom.js";
import { formatBytes, joinFacts } from "../format.js";
import { attempt } from "../notices.js";
import { Observable } from "../observable.js";
import { activity, catalog, refreshCatalog, refresher } from "../server.js";

/**
 * @import { Suggestion } from "../server.js"
 *
 * @typedef {object} Pull
 * @property {string} id
 * @property {"running" | "done" | "failed" | "cancelled"} state
 * @property {string | null} file
 * @property {number} done_bytes
 * @property {number | null} total_bytes
 * @property {string | null} error
 */

const LABELS = { running: "Downloading", done: "Downloaded", failed: "Failed", cancelled: "Cancelled" };

const pulls = new Observable({ data: /** @type {Pull[]} */ ([]) });
export const refreshPulls = refresher("v1/catalog/pulls", pulls);

/** @type {Set<string>} */
let running = new Set();

/** @param {string} model */
function pull(model) {
  return attempt(`Could not download ${model}`, async () => {
    await call("v1/catalog/pull", { model });
    running.add(model);
    await refreshPulls();
  });
}

/** @param {string} model */
function cancel(model) {
  return attempt(`Could not cancel ${model}`, () => call("v1/catalog/pulls/cancel", { model }).then(refreshPulls));
}

/** @param {Pull} first */
function pullRow({ id }) {
  const control = button("", () => (running.has(id) ? cancel(id) : pull(id)));
  const row = listRow(id, control);
  const progress = row.summary.appendChild(element("progress", { ariaLabel: `Download of ${id}` }));

  /** @param {Pull} latest */
  function update({ state, file, done_bytes, total_bytes, error }) {
    const amount = total_bytes && `${formatBytes(done_bytes)} of ${formatBytes(total_bytes)}`;
    setBadge(row.badge, LABELS[state], state === "failed" ? "bad" : "plain");
    setText(row.facts, state === "running" ? joinFacts(file, amount) : "");
    setText(row.problem, state === "failed" ? (error ?? "") : "");
    setText(control, state === "running" ? "Cancel" : "Try again");
    progress.hidden = state !== "running";
    if (total_bytes) progress.value = done_bytes / total_bytes;
    else progress.removeAttribute("value");
  }
  return { node: row.node, update };
}

/** @param {Suggestion} first */
function suggestionRow({ id }) {
  const download = button("Download", () => pull(id));
  const row = listRow(id, download);

  /** @param {Suggestion} latest */
  function update({ description, size_bytes, fits }) {
    setBadge(row.badge, fits ? "Would fit" : "Too large", fits ? "good" : "bad");
    setText(row.facts, joinFacts(description, formatBytes(size_bytes)));
  }
  return { node: row.node, update };
}

export function startPulls() {
  const name = byId("pull-name", HTMLInputElement);
  const showPulls = keyedList(byId("pull-list"), (item) => item.id, pullRow);
  const showSuggestions = keyedList(byId("suggestion-list"), (item) => item.id, suggestionRow);
  const suggest = () => showSuggestions(catalog.value?.suggested.filter(({ id }) => !running.has(id)) ?? []);

  byId("pull-form").onsubmit = (event) => {
    event.preventDefault();
    pull(name.value.trim());
  };
  pulls.subscribe(({ data }) => {
    const before = running;
    running = new Set(data.filter(({ state }) => state === "running").map(({ id }) => id));
    if ([...before].some((id) => !running.has(id))) refreshCatalog();
    showPulls(data.filter(({ state }) => state !== "done"));
    suggest();
  });
  catalog.subscribe(suggest);
  activity.subscribe(() => (running.size > 0 || !byId("models").hidden) && refreshPulls());
}
