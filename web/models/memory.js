// A model's memory plan as a bar, which follows a slider for the context.

import { call } from "../api.js";
import { element, setText } from "../dom.js";
import { counted, formatBytes, messageOf } from "../format.js";

/**
 * @typedef {object} Plan
 * @property {number} context
 * @property {number} weights_bytes
 * @property {number} kv_bytes
 * @property {number} recurrent_bytes
 * @property {number} activations_bytes
 * @property {number} scratch_bytes
 * @property {number} total_bytes
 * @property {number} budget_bytes
 * @property {boolean} fits
 * @property {string | null} advice
 */

const SHORTEST_CONTEXT = 256;

/**
 * @param {{label: string, bytes: number}[]} parts
 * @param {number} budget
 */
export function memoryBar(parts, budget) {
  const total = parts.reduce((sum, part) => sum + part.bytes, 0);
  /** @param {number} bytes */
  const share = (bytes) => `${(100 * bytes) / Math.max(total, budget)}%`;
  const bar = element("div", { className: "memory-bar" });
  const legend = element("p", { className: "legend" });
  for (const [index, { label, bytes }] of parts.entries()) {
    const className = `series-${index % 3}`;
    bar.appendChild(element("span", { className })).style.width = share(bytes);
    legend.append(element("span", { className }, `${label} ${formatBytes(bytes)}`));
  }
  if (total > budget) bar.appendChild(element("span", { className: "excess" })).style.width = share(total - budget);
  return [bar, legend];
}

/** @param {Plan} plan */
function partsOf(plan) {
  return [
    { label: "Weights", bytes: plan.weights_bytes },
    { label: plan.recurrent_bytes ? "KV cache and state" : "KV cache", bytes: plan.kv_bytes + plan.recurrent_bytes },
    { label: "Working memory", bytes: plan.activations_bytes + plan.scratch_bytes },
  ];
}

/**
 * The slider's stops: doublings up to the model's limit, and the context that it starts at.
 * @param {number} first
 * @param {number} longest
 */
function contextsFor(first, longest) {
  const contexts = new Set([first, longest]);
  for (let context = SHORTEST_CONTEXT; context < longest; context *= 2) contexts.add(context);
  return [...contexts].sort((left, right) => left - right);
}

export class MemoryPanel {
  /** @type {number | undefined} Undefined until the slider is moved, which leaves the choice to the server. */
  chosenContext;
  /** @type {number[]} */
  #contexts = [];
  #planning = false;
  #model;
  #slider = element("input", { type: "range", ariaLabel: "Context", disabled: true });
  #reading = element("output");
  #bar = element("div");
  #verdict = element("p", { role: "status" });
  node = element(
    "div",
    { className: "memory" },
    element("label", { className: "context" }, "Context", this.#slider, this.#reading),
    this.#bar,
    this.#verdict,
  );

  /**
   * @param {import("../server.js").Model} model
   * @param {() => void} onChoice
   */
  constructor(model, onChoice) {
    this.#model = model;
    this.#slider.oninput = () => {
      this.chosenContext = this.#contexts[this.#slider.valueAsNumber];
      this.#showContext(this.chosenContext);
      this.plan();
      onChoice();
    };
  }

  /**
   * Keeps one request in flight, however fast the slider moves.
   * @param {number | null} [loadedContext]
   */
  async plan(loadedContext) {
    if (this.#planning) return;
    this.#planning = true;
    const context = this.chosenContext;
    try {
      const body = { model: this.#model.id, context: context ?? loadedContext ?? undefined };
      this.#showPlan(await call("v1/catalog/plan", body));
    } catch (error) {
      this.#verdict.className = "problem";
      setText(this.#verdict, `The memory could not be planned: ${messageOf(error)}`);
    }
    this.#planning = false;
    if (context !== this.chosenContext) this.plan();
  }

  /** @param {number} context */
  #showContext(context) {
    this.#reading.value = this.#slider.ariaValueText = counted(context, "token");
  }

  /** @param {Plan} plan */
  #showPlan(plan) {
    if (this.chosenContext === undefined) {
      this.#contexts = contextsFor(plan.context, this.#model.max_context ?? plan.context);
      this.#slider.max = String(this.#contexts.length - 1);
      this.#slider.valueAsNumber = this.#contexts.indexOf(plan.context);
      this.#slider.disabled = false;
      this.#showContext(plan.context);
    }
    this.#bar.replaceChildren(...memoryBar(partsOf(plan), plan.budget_bytes));
    const need = `Needs ${formatBytes(plan.total_bytes)} of ${formatBytes(plan.budget_bytes)}`;
    this.#verdict.className = plan.fits ? "" : "problem";
    setText(this.#verdict, plan.fits ? `${need}.` : `${need}, so it does not fit: ${plan.advice}.`);
  }
}
