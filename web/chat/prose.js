import { element } from "../dom.js";

// A build without the Markdown libraries has no /ui/vendor/.
const markdown = await import("./markdown.js").catch(() => null);

/** A model's text: as Markdown where that is possible, and else as it is. */
export function prose() {
  const node = element("div", { className: markdown ? "markdown" : "verbatim" });
  let showMarkdown = markdown?.markdownIn(node);
  let shown = "";

  /** @param {string} text */
  function show(text) {
    if (text === shown) return;
    shown = text;
    try {
      showMarkdown?.(text);
    } catch {
      // A model caught in a loop can nest quotes or lists deeper than the parser's stack.
      showMarkdown = undefined;
      node.className = "verbatim";
    }
    if (!showMarkdown) node.textContent = text;
  }
  return { node, show };
}
