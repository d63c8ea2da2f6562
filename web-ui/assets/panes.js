// Lets the reader move the divider between a run's panes, and remembers where.

import { find, findRequired } from "./dom.js";

const STORAGE_KEY = "left pane percent";
const DEFAULT_PERCENT = 58;
const MIN_PERCENT = 25;
const MAX_PERCENT = 80;
/** @type {Record<string, number | undefined>} */
const PERCENT_BY_KEY = { ArrowLeft: -3, ArrowRight: 3 };

/**
 * @param {HTMLElement} divider
 * @param {number} wanted The left pane's share of the width.
 */
function moveTo(divider, wanted) {
  const percent = Math.min(MAX_PERCENT, Math.max(MIN_PERCENT, wanted));
  findRequired(".panes").style.setProperty("--left", `${percent}%`);
  divider.ariaValueNow = percent.toFixed(0);
  localStorage.setItem(STORAGE_KEY, String(percent));
}

/** @param {HTMLElement} divider */
function makeMovable(divider) {
  moveTo(divider, Number(localStorage.getItem(STORAGE_KEY)) || DEFAULT_PERCENT);

  divider.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    divider.setPointerCapture(event.pointerId);
  });
  divider.addEventListener("pointermove", (event) => {
    if (divider.hasPointerCapture(event.pointerId)) {
      const { left, width } = findRequired(".panes").getBoundingClientRect();
      moveTo(divider, (100 * (event.clientX - left)) / width);
    }
  });
  divider.addEventListener("dblclick", () => moveTo(divider, DEFAULT_PERCENT));
  divider.addEventListener("keydown", (event) => {
    const change = PERCENT_BY_KEY[event.key];
    if (change) {
      // Elsewhere on the page these keys fold spans.
      event.stopPropagation();
      moveTo(divider, Number(divider.ariaValueNow) + change);
    }
  });
}

const pageDivider = find(".divider");
if (pageDivider) {
  makeMovable(pageDivider);
}
