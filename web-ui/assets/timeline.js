// Zooms the time axis of the span tree. The URL says what is shown, so Back
// zooms out again.

import { find, findRequired, loadHtml, on, updateRegions } from "./dom.js";
import { refreshTree, revealInTree } from "./tree.js";

/** A shorter drag is a click. */
const MIN_DRAG_PIXELS = 4;

let shownZoom = zoomInUrl();

/** @returns {string | null} */
function zoomInUrl() {
  return new URL(location.href).searchParams.get("zoom");
}

/** @param {string | undefined} zoom Two offsets in nanoseconds, or nothing for the whole run. */
async function zoomTo(zoom) {
  const url = new URL(location.href);
  if (zoom) {
    url.searchParams.set("zoom", zoom);
  } else {
    url.searchParams.delete("zoom");
  }
  history.pushState(null, "", url);
  await showZoom();
}

async function showZoom() {
  if (shownZoom === zoomInUrl()) {
    return;
  }
  shownZoom = zoomInUrl();
  const page = await loadHtml("zoom", location.href);
  if (page) {
    updateRegions([findRequired("#axis")], page.content);
    await refreshTree();
    await revealInTree();
  }
}

/**
 * @param {HTMLElement} ruler
 * @param {PointerEvent} down
 */
function beginDrag(ruler, down) {
  down.preventDefault();
  const { left, width } = ruler.getBoundingClientRect();
  /** @type {(event: PointerEvent) => number[]} */
  const sharesUpTo = (event) =>
    [down.clientX, event.clientX]
      .map((x) => Math.min(1, Math.max(0, (x - left) / width)))
      .sort((a, b) => a - b);

  // A live update leaves a busy region alone.
  ruler.ariaBusy = "true";
  ruler.setPointerCapture(down.pointerId);
  ruler.onpointermove = (event) => {
    const [from, to] = sharesUpTo(event);
    ruler.style.setProperty("--from", `${100 * from}%`);
    ruler.style.setProperty("--to", `${100 * to}%`);
  };
  ruler.onpointerup = (event) => {
    if (Math.abs(event.clientX - down.clientX) >= MIN_DRAG_PIXELS) {
      const { from, length } = ruler.dataset;
      const offsets = sharesUpTo(event).map((share) =>
        Math.round(Number(from) + share * Number(length)),
      );
      zoomTo(offsets.join("-"));
    }
  };
  ruler.onlostpointercapture = () => {
    ruler.onpointermove = null;
    ruler.onpointerup = null;
    ruler.ariaBusy = null;
    ruler.style.removeProperty("--from");
    ruler.style.removeProperty("--to");
  };
}

if (find("#axis")) {
  on("pointerdown", ".ruler", beginDrag);
  on("click", "[data-zoom=out]", () => zoomTo(undefined));
  on("click", "[data-zoom=selection]", () =>
    zoomTo(find("#tree [aria-current]")?.dataset.zoomTo),
  );
  addEventListener("popstate", showZoom);
}
