// Plots the load of all loaded models together. It records in every view, so that a chat's load can be seen after it.

import { byId } from "../dom.js";
import { counted, formatNumber } from "../format.js";
import { activity } from "../server.js";
import { Plot } from "./plot.js";

/** @import { ModelActivity } from "../server.js" */

const generation = new Plot("Generation", "Tokens a second");
const prompts = new Plot("Prompt reading", "Tokens a second");
const queue = new Plot("Queue", "Running", "Waiting");
const cache = new Plot("KV cache", "Tokens in use");

let previous = { seconds: 0, models: /** @type {ModelActivity[] | null} */ (null) };

/** @param {ModelActivity[]} models */
function record(models) {
  const now = performance.now() / 1000;
  /** @param {(model: ModelActivity) => number} valueOf */
  const sum = (valueOf) => models.reduce((total, model) => total + valueOf(model), 0);
  /** @param {"prompt_tokens_total" | "generated_tokens_total"} counter It starts at zero with each load. */
  const rateOf = (counter) =>
    sum((model) => {
      if (!previous.models) return 0;
      const before = previous.models.find(({ id }) => id === model.id)?.[counter] ?? 0;
      return Math.max(0, model[counter] - before) / (now - previous.seconds);
    });

  const [generated, read] = [rateOf("generated_tokens_total"), rateOf("prompt_tokens_total")];
  const [running, waiting] = [sum((model) => model.running), sum((model) => model.queued)];
  const [used, capacity] = [sum((model) => model.kv_tokens_used), sum((model) => model.kv_tokens)];
  generation.add(now, [generated], `${formatNumber(generated)} tokens/s`);
  prompts.add(now, [read], `${formatNumber(read)} tokens/s`);
  queue.add(now, [running, waiting], `${running} running, ${waiting} waiting`);
  cache.add(now, [used], `${formatNumber(used)} of ${counted(capacity, "token")}`, capacity || 1);
  previous = { seconds: now, models };
}

export function startPlots() {
  byId("plots").append(generation.node, prompts.node, queue.node, cache.node);
  activity.subscribe((latest) => record(latest?.models ?? []));
}
