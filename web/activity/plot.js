// A small live plot of the last two minutes.

import { element, setText } from "../dom.js";
import { formatNumber } from "../format.js";

const SECONDS = 120;
const HEIGHT = 100;

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return Math.ceil(value / power) * power;
}

export class Plot {
  /** @type {{seconds: number, values: number[]}[]} */
  #samples = [];
  #series;
  #reading = element("p", { className: "reading" });
  #scale = element("span", { className: "scale" });

  /**
   * @param {string} title
   * @param {string[]} names
   */
  constructor(title, ...names) {
    this.#series = names.map((_, index) => ({
      area: shape("polygon", { class: `series-${index}` }),
      line: shape("polyline", { class: `series-${index}` }),
    }));
    const chart = shape("svg", { viewBox: `0 0 ${SECONDS} ${HEIGHT}`, preserveAspectRatio: "none", role: "none" });
    chart.append(...this.#series.flatMap(({ area, line }) => [area, line]));
    const keys = names.map((name, index) => element("span", { className: `series-${index}` }, name));
    const caption = element("figcaption", {}, element("h3", {}, title), element("p", { className: "legend" }, ...keys));
    this.node = element(
      "figure",
      { className: "card plot", ariaLabel: title },
      caption,
      this.#reading,
      this.#scale,
      chart,
    );
  }

  /**
   * @param {number} now In seconds.
   * @param {number[]} values
   * @param {string} reading
   * @param {number} leastTop
   */
  add(now, values, reading, leastTop = 1) {
    const samples = [...this.#samples.filter(({ seconds }) => now - seconds <= SECONDS), { seconds: now, values }];
    this.#samples = samples;
    const highest = Math.max(...samples.flatMap((sample) => sample.values));
    const top = highest > leastTop ? roundUp(highest) : leastTop;
    const across = samples.map(({ seconds }) => SECONDS - (now - seconds));
    for (const [index, { area, line }] of this.#series.entries()) {
      const points = samples
        .map((sample, at) => `${across[at]},${HEIGHT * (1 - sample.values[index] / top)}`)
        .join(" ");
      line.setAttribute("points", points);
      area.setAttribute("points", `${across[0]},${HEIGHT} ${points} ${SECONDS},${HEIGHT}`);
    }
    setText(this.#reading, reading);
    setText(this.#scale, formatNumber(top));
  }
}
