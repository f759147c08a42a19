// The Activity view: the load, the devices, and how a loaded model runs.

import { byId, keyedList, listRow, optionList, setBadge, setText } from "../dom.js";
import { formatBytes, joinFacts } from "../format.js";
import { activity } from "../server.js";
import { showKernels, showSpeculation } from "./inspection.js";
import { startPlots } from "./load.js";

/** @import { Device } from "../server.js" */

const modelChoice = byId("inspected-model", HTMLSelectElement);
const showModels = optionList(modelChoice);
const showDevices = keyedList(byId("device-list"), (device) => `${device.id} ${device.name}`, deviceRow);

/** The model and context whose kernels are shown. They change only with a load. */
let inspected = "";

/** @param {Device} first */
function deviceRow({ name }) {
  const row = listRow(name);

  /** @param {Device} device */
  function update({ id, backend, architecture, memory_bytes, usable, reason, note }) {
    const chosen = activity.value?.device.id;
    const passedOver = usable && id !== chosen && `the server runs on ${chosen}; --device ${id} chooses this one`;
    if (id === chosen) setBadge(row.badge, "In use", "good");
    else setBadge(row.badge, usable ? "Not in use" : "Unusable", usable ? "plain" : "bad");
    const memory = memory_bytes && formatBytes(memory_bytes);
    setText(row.facts, joinFacts(id ?? backend, architecture, memory, note, passedOver));
    setText(row.problem, reason ?? "");
  }
  return { node: row.node, update };
}

function show() {
  if (!activity.value || byId("activity").hidden) return;
  const { devices, models } = activity.value;
  showDevices(devices);
  showModels(models.map(({ id }) => id));
  const model = models.find(({ id }) => id === modelChoice.value);
  modelChoice.hidden = byId("inspection").hidden = !model;
  byId("nothing-loaded").hidden = Boolean(model);
  if (!model) return;

  const wanted = `${model.id} ${model.context}`;
  const isStillWanted = () => inspected === wanted;
  if (!isStillWanted()) showKernels(model.id, isStillWanted);
  inspected = wanted;
  showSpeculation(model.id, isStillWanted);
}

export function startActivity() {
  startPlots();
  modelChoice.onchange = show;
  activity.subscribe(show);
  return () => {
    inspected = "";
    show();
  };
}
