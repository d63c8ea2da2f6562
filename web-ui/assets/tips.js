// Shows the values of the bar under the pointer.

import { findRequired, formatTime } from "./dom.js";

const GAP_PIXELS = 12;

const tip = findRequired("#tip");

/** @param {PointerEvent} event */
function followPointer({ target, clientX, clientY }) {
  const bar = target instanceof Element && target.closest("[data-tip]");
  tip.hidden = !bar;
  if (!bar) {
    return;
  }

  const time = bar.getAttribute("data-time");
  const heading = time ? `From ${formatTime(new Date(Number(time)))}\n` : "";
  tip.textContent = heading + bar.getAttribute("aria-label");

  const rightmost = innerWidth - tip.offsetWidth - GAP_PIXELS;
  tip.style.left = `${Math.min(clientX + GAP_PIXELS, rightmost)}px`;
  tip.style.top = `${clientY + GAP_PIXELS}px`;
}

document.addEventListener("pointermove", followPointer);
