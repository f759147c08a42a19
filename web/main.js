// Starts the page, and shows the view that the address names: #models, #chat, #chat/ID or #activity.

import { startActivity } from "./activity/view.js";
import { startChat } from "./chat/view.js";
import { startConnection } from "./connection.js";
import { byId } from "./dom.js";
import { startModels } from "./models/view.js";
import { catalog, refreshCatalog, watchServer } from "./server.js";

startConnection();

/** @type {Record<string, (argument?: string) => void>} What to call when each view is opened. */
const views = { models: startModels(), chat: await startChat(), activity: startActivity() };

function route() {
  const [named, argument] = location.hash.slice(1).split("/");
  const home = catalog.value?.default_model ? "chat" : "models";
  const chosen = Object.hasOwn(views, named) ? named : home;
  for (const name of Object.keys(views)) {
    byId(name).hidden = name !== chosen;
    byId(`${name}-link`).ariaCurrent = name === chosen ? "page" : null;
  }
  views[chosen](argument);
}

if (!location.hash) await refreshCatalog();
addEventListener("hashchange", route);
route();
watchServer();
