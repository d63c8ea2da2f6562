// Fills a filter's list of values when it is opened, and narrows that list to
// what is typed.

import { find, findAll, findRequired, loadHtml, on } from "./dom.js";

/** @param {HTMLElement} picker */
async function loadOptions(picker) {
  const url = picker.dataset.options;
  const fragment = url && (await loadHtml("options", url));
  if (!fragment) {
    return;
  }

  // A box may have been unticked while the others were on their way.
  const options = findRequired(".options", picker);
  const unticked = boxesIn(options).filter((box) => !box.checked);
  for (const box of boxesIn(fragment.content)) {
    box.checked &&= !unticked.some(({ value }) => value === box.value);
  }
  options.replaceChildren(...fragment.content.childNodes);
  delete picker.dataset.options;
  narrow(picker);
}

/**
 * @param {HTMLElement} root
 * @returns {HTMLInputElement[]}
 */
function boxesIn(root) {
  return /** @type {HTMLInputElement[]} */ (findAll("[type=checkbox]", root));
}

/**
 * @param {HTMLElement} picker
 * @returns {HTMLInputElement | null}
 */
function searchOf(picker) {
  return picker.querySelector("input[data-narrows]");
}

/** @param {HTMLElement} picker */
function narrow(picker) {
  const typed = searchOf(picker)?.value.toLowerCase() ?? "";
  for (const box of boxesIn(picker)) {
    const label = box.closest("label") ?? box;
    label.hidden = !box.checked && !box.value.toLowerCase().includes(typed);
  }
}

/**
 * What was typed has found its value, and must not be sent as another.
 * @param {HTMLElement} picker
 * @param {Event} event
 */
function clearSearchAfterTick(picker, event) {
  const search = searchOf(picker);
  if (search && event.target !== search) {
    search.value = "";
  }
}

/** @param {HTMLElement} picker */
function open(picker) {
  const menu = findRequired(":scope > div", picker);
  const overflows = menu.getBoundingClientRect().right > innerWidth;
  picker.classList.toggle("at-end", overflows || picker.matches(".at-end"));
  searchOf(picker)?.focus();
  loadOptions(picker);
}

/** @param {EventTarget | null} [spared] A picker around it stays open. */
function closePickers(spared) {
  for (const picker of findAll(".picker[open]")) {
    if (!(spared instanceof Node && picker.contains(spared))) {
      picker.removeAttribute("open");
    }
  }
}

/** @param {Event} event */
function leaveOutDefaultColumns(event) {
  const defaults = find("[data-default-columns]")?.dataset.defaultColumns;
  if (
    event instanceof FormDataEvent &&
    event.formData.getAll("column").join(" ") === defaults
  ) {
    event.formData.delete("column");
  }
}

/** The top bar's links to the list keep the columns that were last chosen. */
function rememberColumns() {
  if (find("[data-default-columns]")) {
    const chosen = new URLSearchParams(location.search).getAll("column");
    const query = new URLSearchParams(chosen.map((name) => ["column", name]));
    localStorage.setItem("columns", query.toString());
  }
  for (const link of findAll('.top a[href="/"]')) {
    if (link instanceof HTMLAnchorElement) {
      link.search = localStorage.getItem("columns") ?? "";
    }
  }
}

rememberColumns();
// This event does not bubble.
document.addEventListener(
  "toggle",
  ({ target }) => {
    if (target instanceof HTMLElement && target.matches(".picker[open]")) {
      open(target);
    }
  },
  { capture: true },
);
on("input", ".picker:has([data-narrows]:focus)", narrow);
on("change", ".picker", clearSearchAfterTick);
document.addEventListener("click", (event) => closePickers(event.target));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    closePickers();
  }
});
document.addEventListener("formdata", leaveOutDefaultColumns);
addEventListener("pagehide", () => closePickers());
