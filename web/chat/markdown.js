// Renders a model's Markdown. This is the only place where text becomes markup.

import { element } from "../dom.js";
import { marked } from "../vendor/marked.js";
import purify from "../vendor/purify.js";
import { copyButton } from "./copy.js";

const SANITISING = {
  ALLOWED_TAGS:
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr img input li ol p pre strong table tbody td th thead tr ul".split(
      " ",
    ),
  ALLOWED_ATTR: "align alt checked class disabled href src start title type".split(" "),
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};
const SLICE_MILLISECONDS = 30;
const OPENABLE = /^(https?|mailto):/i;

// With no rule for HTML, a model's tags are shown as it wrote them.
marked.use({ breaks: true, tokenizer: { html: () => undefined, tag: () => undefined } });

/** @param {HTMLPreElement} block */
function frameCode(block) {
  const language = block.firstElementChild?.className.replace("language-", "") ?? "";
  const copy = copyButton("Copy code", () => block.textContent.replace(/\n$/, ""));
  const frame = element(
    "figure",
    { className: "code" },
    element("figcaption", {}, element("span", {}, language), copy),
  );
  block.replaceWith(frame);
  frame.append(block);
}

/** @param {string} html */
function toNodes(html) {
  const fragment = purify.sanitize(html, SANITISING);
  // Fetching an image would tell its host about the chat. The fragment is still inert here.
  for (const image of fragment.querySelectorAll("img")) {
    image.replaceWith(element("a", { href: image.getAttribute("src") ?? "" }, image.alt || "image"));
  }
  for (const link of fragment.querySelectorAll("a")) {
    if (!OPENABLE.test(link.getAttribute("href") ?? "")) link.replaceWith(...link.childNodes);
    else Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  }
  fragment.querySelectorAll("pre").forEach(frameCode);
  return [...fragment.childNodes];
}

/**
 * Gives a function that shows a growing text in `parent`, and rebuilds only the blocks that changed. It tells
 * whether it got to the end; if not, another call goes on.
 * @param {HTMLElement} parent
 */
export function markdownIn(parent) {
  /** @type {{key: string, nodes: ChildNode[]}[]} */
  const shown = [];
  return (/** @type {string} */ text) => {
    const blocks = marked.lexer(text);
    // A link's definition changes the blocks before it.
    const definitions = JSON.stringify(blocks.links);
    const keys = blocks.map((block) => definitions + block.raw);
    let same = 0;
    while (same < shown.length && shown[same].key === keys[same]) same++;
    for (const node of shown.splice(same).flatMap(({ nodes }) => nodes)) node.remove();
    const deadline = performance.now() + SLICE_MILLISECONDS;
    for (let index = same; index < blocks.length && performance.now() < deadline; index++) {
      const nodes = toNodes(marked.parser([blocks[index]]));
      shown.push({ key: keys[index], nodes });
      parent.append(...nodes);
    }
    return shown.length === blocks.length;
  };
}
