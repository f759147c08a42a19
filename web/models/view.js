// The Models view: the machine's memory, its catalog, and downloads.

import { byId, element, keyedList, setText } from "../dom.js";
import { formatBytes, joinFacts } from "../format.js";
import { canRun, catalog, refreshCatalog } from "../server.js";
import { memoryBar } from "./memory.js";
import { refreshPulls, startPulls } from "./pulls.js";
import { modelRow } from "./row.js";

/** @import { Catalog, Model } from "../server.js" */

const filter = byId("model-filter", HTMLInputElement);
const emptyNote = byId("no-models");

/** @type {Model[]} */
let listed = [];
const showRows = keyedList(
  byId("model-list"),
  (model) => model.id,
  (/** @type {Model} */ model) => modelRow(model, model === listed[0]),
);

/** @param {Catalog} catalog */
function showMachine({ data, device, used_bytes, budget_bytes }) {
  const parts = data.flatMap(({ id, memory_bytes }) => (memory_bytes ? [{ label: id, bytes: memory_bytes }] : []));
  const use = `${formatBytes(budget_bytes - used_bytes)} of ${formatBytes(budget_bytes)} free for models`;
  byId("machine").replaceChildren(
    element("h2", {}, device.name),
    element("p", { className: "muted" }, joinFacts(device.id, device.architecture, use)),
    ...memoryBar(parts, budget_bytes),
  );
}

function show() {
  if (!catalog.value) return;
  const models = catalog.value.data;
  const wanted = filter.value.trim().toLowerCase();
  listed = models.filter((model) => model.id.toLowerCase().includes(wanted));
  listed.sort((left, right) => Number(canRun(right)) - Number(canRun(left)));
  showMachine(catalog.value);
  showRows(listed);
  setText(byId("catalog-notes"), catalog.value.notes.join("\n"));
  filter.hidden = models.length === 0;
  emptyNote.hidden = listed.length > 0;
  setText(emptyNote, models.length > 0 ? "No model has such a name." : "There are none yet. Download one below.");
}

export function startModels() {
  filter.oninput = show;
  catalog.subscribe(show);
  startPulls();
  return () => {
    refreshCatalog();
    refreshPulls();
  };
}
