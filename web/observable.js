/**
 * A value that several parts of the page follow.
 * @template Value
 */
export class Observable {
  /** @type {((value: Value) => void)[]} */
  #listeners = [];

  /** @param {Value} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {(value: Value) => void} listener */
  subscribe(listener) {
    this.#listeners.push(listener);
  }

  /** @param {Value} value */
  set(value) {
    this.value = value;
    this.notify();
  }

  notify() {
    for (const listener of this.#listeners) listener(this.value);
  }
}
