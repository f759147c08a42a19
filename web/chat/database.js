// The browser's storage: IndexedDB, with the JSON text of one chat under each id.

import { VERSION } from "./schema.js";

const STORE = "chats";

/**
 * @template Result
 * @param {IDBRequest<Result>} request
 * @returns {Promise<Result>}
 */
function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function open() {
  const request = indexedDB.open("lanefold", VERSION);
  request.onupgradeneeded = () => request.result.createObjectStore(STORE);
  const database = await resultOf(request);
  database.onversionchange = () => database.close();
  return database;
}

/**
 * Opens the database each time, so that it notices a newer page's upgrade and survives the user clearing it.
 * @template Result
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => Promise<Result>} work
 */
async function transact(mode, work) {
  const database = await open();
  const transaction = database.transaction(STORE, mode);
  const committed = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  const [result] = await Promise.all([work(transaction.objectStore(STORE)), committed]).finally(() => database.close());
  return result;
}

/** @returns {Promise<[string, string][]>} */
export function readAll() {
  return transact("readonly", async (store) => {
    const [ids, texts] = await Promise.all([resultOf(store.getAllKeys()), resultOf(store.getAll())]);
    return ids.map((id, index) => [String(id), texts[index]]);
  });
}

/**
 * @param {string} id
 * @returns {Promise<string | undefined>}
 */
export function read(id) {
  return transact("readonly", (store) => resultOf(store.get(id)));
}

/**
 * Gives false, and writes nothing, if another tab has stored something other than `expected`.
 * @param {string} id
 * @param {string | undefined} expected
 * @param {string} text
 */
export function replace(id, expected, text) {
  return transact("readwrite", async (store) => {
    const found = await resultOf(store.get(id));
    if (found !== undefined && found !== expected) return false;
    store.put(text, id);
    return true;
  });
}

/** @param {string} id */
export function erase(id) {
  return transact("readwrite", (store) => resultOf(store.delete(id)));
}
