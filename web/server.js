// What the server last said of itself.

import { call, connection } from "./api.js";
import { messageOf } from "./format.js";
import { clearNotice, showNotice } from "./notices.js";
import { Observable } from "./observable.js";

/**
 * @typedef {object} Device
 * @property {string | null} id
 * @property {string} backend
 * @property {string} name
 * @property {string | null} architecture
 * @property {number | null} memory_bytes
 * @property {boolean} usable
 * @property {string | null} reason
 * @property {string | null} note
 *
 * @typedef {object} Model
 * @property {string} id
 * @property {"hub" | "folder" | "lmstudio" | "given"} source
 * @property {string | null} family
 * @property {string | null} format
 * @property {number} size_bytes
 * @property {boolean} complete
 * @property {boolean} runnable_on_backend
 * @property {boolean | null} fits
 * @property {string | null} reason
 * @property {boolean} removable
 * @property {"unloaded" | "loading" | "loaded"} state
 * @property {number | null} context
 * @property {number | null} memory_bytes
 * @property {number | null} max_context
 *
 * @typedef {{id: string, description: string, size_bytes: number, fits: boolean}} Suggestion
 *
 * @typedef {object} Catalog
 * @property {Model[]} data
 * @property {Suggestion[]} suggested
 * @property {string[]} notes What could not be listed, and why.
 * @property {Device} device
 * @property {number} budget_bytes
 * @property {number} used_bytes
 * @property {string | null} default_model
 *
 * @typedef {object} ModelActivity
 * @property {string} id
 * @property {number} context
 * @property {number} running
 * @property {number} queued
 * @property {number} kv_tokens
 * @property {number} kv_tokens_used
 * @property {number} prompt_tokens_total
 * @property {number} generated_tokens_total
 *
 * @typedef {{devices: Device[], device: Device, models: ModelActivity[]}} Activity
 */

const POLL_MILLISECONDS = 1000;

export const catalog = new Observable(/** @type {Catalog | null} */ (null));
export const activity = new Observable(/** @type {Activity | null} */ (null));

/** @param {Model} model */
export function canRun(model) {
  return model.state === "loaded" || (model.complete && model.runnable_on_backend && model.fits !== false);
}

/** @param {string} id */
export function findModel(id) {
  return catalog.value?.data.find((model) => model.id === id);
}

/**
 * Gives a function that fetches `path` into `target`. An answer that a later one overtook is dropped.
 * @template Value
 * @param {string} path
 * @param {Observable<Value>} target
 */
export function refresher(path, target) {
  let asked = 0;
  let answered = 0;
  return async () => {
    const turn = ++asked;
    try {
      const value = await call(path);
      if (turn < answered) return;
      answered = turn;
      clearNotice(path);
      target.set(value);
    } catch (error) {
      // The other states have notices of their own.
      if (connection.value === "connected") showNotice(path, `/${path} could not be read: ${messageOf(error)}`);
    }
  };
}

export const refreshCatalog = refresher("v1/catalog", catalog);
const refreshActivity = refresher("v1/internal/activity", activity);

/** @param {{id: string, context: number | null}[]} models */
function signatureOf(models = []) {
  return String(models.map(({ id, context }) => `${id} ${context}`).sort());
}

/** Listing the catalog reads the disk, so that is repeated only when the cheap route shows a change. */
export async function watchServer() {
  let loaded = signatureOf(catalog.value?.data.filter((model) => model.state === "loaded"));
  activity.subscribe((now) => {
    const before = loaded;
    loaded = signatureOf(now?.models);
    if (loaded !== before) refreshCatalog();
  });
  connection.subscribe((state) => state === "connected" && refreshCatalog());
  while (true) {
    if (!document.hidden && connection.value !== "locked") await refreshActivity();
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
}
