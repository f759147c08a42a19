// Shows the state of the connection, and asks for the API key when the server wants one.

import { call, connection, useKey } from "./api.js";
import { button, byId, setText } from "./dom.js";
import { messageOf } from "./format.js";
import { clearNotice, showNotice } from "./notices.js";
import { catalog } from "./server.js";

const LABELS = { connecting: "Connecting", connected: "Connected", lost: "Not connected", locked: "Needs a key" };

const indicator = byId("connection");
const dialog = byId("key-dialog", HTMLDialogElement);
const keyInput = byId("key", HTMLInputElement);
const keyProblem = byId("key-problem");

function showIndicator() {
  const state = connection.value;
  indicator.dataset.state = state;
  setText(indicator, (state === "connected" && catalog.value?.device.name) || LABELS[state]);
}

function askForKey() {
  keyInput.value = "";
  setText(keyProblem, "");
  if (!dialog.open) dialog.showModal();
}

/** @param {SubmitEvent} event */
async function tryKey(event) {
  event.preventDefault();
  useKey(keyInput.value.trim());
  try {
    await call("v1/internal/activity");
    dialog.close();
  } catch (error) {
    setText(keyProblem, connection.value === "locked" ? "The server refused that key." : messageOf(error));
    keyInput.select();
  }
}

export function startConnection() {
  byId("key-form").onsubmit = tryKey;
  byId("close-key").onclick = () => dialog.close();
  catalog.subscribe(showIndicator);
  connection.subscribe((state) => {
    showIndicator();
    clearNotice("connection");
    if (state === "lost") {
      showNotice("connection", "The connection to the server is lost. The page keeps trying, and your chats are kept.");
    } else if (state === "locked") {
      showNotice("connection", "The server needs an API key.", { action: button("Enter key", askForKey) });
      askForKey();
    }
  });
}
