// Builds and updates elements. Strings always become text nodes, so nothing here can turn them into markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, properties);
  node.append(...children);
  return node;
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function button(label, onclick, className = "") {
  return element("button", { type: "button", className, onclick }, label);
}

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 * @param {new () => Kind} [kind]
 */
export function byId(id, kind) {
  const node = document.getElementById(id);
  if (!(node instanceof (kind ?? HTMLElement))) throw new Error(`index.html lacks the element '${id}'`);
  return /** @type {Kind} */ (node);
}

/**
 * Leaves equal text alone, since replacing it would end a selection and make a screen reader repeat it.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * @template Item
 * @typedef {{node: HTMLElement, update: (item: Item) => void}} Row
 */

/**
 * Gives a function that shows items in `parent`. Each key keeps its row, and with it the focus and what is unfolded.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => unknown} keyOf
 * @param {(item: Item) => Row<Item>} createRow
 * @returns {(items: Item[]) => void}
 */
export function keyedList(parent, keyOf, createRow) {
  /** @type {Map<unknown, Row<Item>>} */
  const rows = new Map();
  return (items) => {
    const wanted = new Map(items.map((item) => [keyOf(item), item]));
    for (const [key, row] of rows) {
      if (wanted.has(key)) continue;
      row.node.remove();
      rows.delete(key);
    }
    let next = parent.firstElementChild;
    for (const [key, item] of wanted) {
      const row = rows.get(key) ?? createRow(item);
      rows.set(key, row);
      row.update(item);
      if (row.node === next) next = next.nextElementSibling;
      else parent.insertBefore(row.node, next);
    }
  };
}

/**
 * Gives a function that makes names the options of `select`.
 * @param {HTMLSelectElement} select
 */
export function optionList(select) {
  return keyedList(select, String, (/** @type {string} */ name) => ({ node: new Option(name, name), update() {} }));
}

/**
 * @param {HTMLElement} node
 * @param {string} label
 * @param {"good" | "bad" | "plain"} tone
 */
export function setBadge(node, label, tone) {
  node.className = `badge ${tone}`;
  setText(node, label);
}

/**
 * The usual row of a list: a name with a badge, lines below it, and buttons at the side.
 * @param {string} name
 * @param {HTMLElement[]} buttons
 */
export function listRow(name, ...buttons) {
  const badge = element("span");
  const facts = element("p", { className: "muted" });
  const problem = element("p", { className: "problem" });
  const title = element("div", { className: "title" }, element("h3", {}, name), badge);
  const summary = element("div", { className: "summary" }, title, facts, problem);
  const node = element("li", { className: "row" }, summary, element("div", { className: "actions" }, ...buttons));
  return { node, summary, badge, facts, problem };
}
