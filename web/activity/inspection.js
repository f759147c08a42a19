// How one loaded model runs: its verdict on speculation, and its kernels.

import { Refusal, askAbout } from "../api.js";
import { byId, element, setText } from "../dom.js";
import { formatNumber, joinFacts, messageOf } from "../format.js";

/**
 * @typedef {object} Policy
 * @property {"profiling" | "settled" | "forced" | "unavailable"} state
 * @property {string | null} reason
 * @property {"enable" | "decline" | null} verdict
 * @property {string | null} drafter
 * @property {number | null} acceptance_rate
 * @property {number | null} speedup
 * @property {number | null} samples
 * @property {number | null} samples_required
 *
 * @typedef {{op: string, port: string, rows: string}} Kernel
 */

/** @param {Policy} policy */
function verdictOf({ state, verdict, samples, samples_required }) {
  if (state === "unavailable") return "Not available";
  if (state === "profiling") return `Being measured (${samples ?? 0} of ${samples_required} samples)`;
  const cause = state === "forced" ? "by a setting" : "as measured";
  return `${verdict === "decline" ? "Off" : "On"}, ${cause}`;
}

/** @param {Policy} policy */
function describePolicy(policy) {
  const { drafter, acceptance_rate, speedup, reason } = policy;
  return joinFacts(
    verdictOf(policy),
    drafter && `drafts by ${drafter}`,
    acceptance_rate !== null && `${formatNumber(100 * acceptance_rate)}% accepted`,
    speedup !== null && `${speedup.toFixed(2)}× the plain speed`,
    reason,
  );
}

/** @param {unknown} error */
function describeFailure(error) {
  return error instanceof Refusal && error.status === 404 ? "Not known" : `Not known: ${messageOf(error)}`;
}

/**
 * @param {string} model
 * @param {() => boolean} isStillWanted
 */
export async function showSpeculation(model, isStillWanted) {
  const text = await askAbout("v1/internal/mtp-policy", model).then(describePolicy, describeFailure);
  if (isStillWanted()) setText(byId("speculation"), text);
}

/** @param {Kernel} kernel */
function kernelRow({ op, port, rows }) {
  return element("tr", {}, ...[op, port, rows].map((text) => element("td", {}, text)));
}

/**
 * @param {string} model
 * @param {() => boolean} isStillWanted
 */
export async function showKernels(model, isStillWanted) {
  const rows = await askAbout("v1/internal/kernels", model).then(
    ({ data }) => data.map(kernelRow),
    (error) => [element("tr", {}, element("td", { colSpan: 3 }, describeFailure(error)))],
  );
  if (isStillWanted()) byId("kernels").replaceChildren(...rows);
}
