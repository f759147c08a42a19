import { element } from "../dom.js";

// A build without the Markdown libraries has no /ui/vendor/.
const markdown = await import("./markdown.js").catch(() => null);

/**
 * A model's text: as Markdown where that is possible, and else as it is.
 * @param {() => void} showAgainSoon Called if there was too much to draw at once.
 */
export function prose(showAgainSoon) {
  const node = element("div", { className: markdown ? "markdown" : "verbatim" });
  let showMarkdown = markdown?.markdownIn(node);
  /** @type {string | undefined} */
  let shown = "";

  /** @param {string} text */
  function show(text) {
    if (text === shown) return;
    shown = text;
    try {
      if (showMarkdown?.(text) === false) {
        shown = undefined;
        showAgainSoon();
      }
    } catch {
      // A model caught in a loop can nest quotes or lists deeper than the parser's stack.
      showMarkdown = undefined;
      node.className = "verbatim";
    }
    if (!showMarkdown) node.textContent = text;
  }
  return { node, show, isBehind: () => shown === undefined };
}
