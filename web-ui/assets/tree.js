// Scrolls a span tree of any size by keeping only a window of its rows in the
// page. `.extent` has the height of all the rows, which gives the scroll bar its
// size, and `.rows` is the window, moved to its place within that.
import {
  exists,
  find,
  findAll,
  findRequired,
  focusedWithin,
  fragmentUrl,
  lastingName,
  loadHtml,
  on,
} from "./dom.js";

/** In pixels. Matches `.row` in run.css. */
const ROW_HEIGHT = 28;
/** Rows to have ready beyond each edge of the view. */
const MARGIN_ROWS = 25;
/** A taller view counts as this tall, so that one window can always cover it. */
const MAX_ROWS_IN_VIEW = 80;

/** Absent on the pages that show no span tree. */
const pageTree = find("#tree");

let isFollowingScroll = false;

/** Fetches the rows around the view again. */
export async function refreshTree() {
  if (pageTree) {
    const start = firstRowInView(pageTree) - 2 * MARGIN_ROWS;
    await loadRowsFrom(pageTree, Math.max(0, start));
  }
}

/** Brings the selected row into view, fetching it if it is outside the window. */
export async function revealInTree() {
  if (!pageTree) {
    return;
  }
  if (!exists("[aria-current]", pageTree)) {
    await loadRowsAroundSelection(pageTree);
  }
  const row =
    find("[aria-current]", pageTree) ??
    find("[data-holds-selection]", pageTree);
  if (row) {
    // Not `scrollIntoView`, which on a phone would scroll the page's heading away too.
    const view = pageTree.getBoundingClientRect();
    const { top, bottom } = row.getBoundingClientRect();
    if (isFarFromView(pageTree, row)) {
      pageTree.scrollTop += top - view.top - view.height / 2;
    } else {
      pageTree.scrollTop +=
        Math.min(0, top - view.top) + Math.max(0, bottom - view.bottom);
    }
  }
}

/**
 * The folded spans are listed in the URL, and the server leaves out their rows.
 * @param {HTMLElement} button
 */
export async function toggleFold(button) {
  setListed(
    "folded",
    button.dataset.fold ?? "",
    button.ariaExpanded === "true",
  );
  await refreshTree();
}

/**
 * A loop is closed until it is opened, or a step within it is asked for.
 * @param {HTMLElement} button
 */
async function toggleLoop(button) {
  const wasOpen = button.ariaExpanded === "true";
  setListed("folded", button.id, wasOpen);
  setListed("opened", button.id, !wasOpen);
  await refreshTree();
}

/**
 * Adds an id to a list in the URL, or takes it out.
 * @param {string} name
 * @param {string} id
 * @param {boolean} isListed
 */
function setListed(name, id, isListed) {
  const url = new URL(location.href);
  const listed = (url.searchParams.get(name) ?? "").split(".");
  const ids = listed.filter((other) => other && other !== id);
  if (isListed) {
    ids.push(id);
  }

  if (ids.length > 0) {
    url.searchParams.set(name, ids.join("."));
  } else {
    url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
}

/**
 * @param {HTMLElement} tree
 * @param {number} start
 */
async function loadRowsFrom(tree, start) {
  const url = fragmentUrl("rows");
  url.searchParams.set("from", String(start));
  await loadWindow(tree, url);
}

/** @param {HTMLElement} tree */
async function loadRowsAroundSelection(tree) {
  await loadWindow(tree, fragmentUrl("rows"));
}

/**
 * Replaces the window, and keeps the focus on the same row.
 * @param {HTMLElement} tree
 * @param {URL} url
 */
async function loadWindow(tree, url) {
  const fragment = await loadHtml("rows", url);
  if (!fragment) {
    return;
  }
  const focused = focusedWithin(tree);
  const focusedName = focused && lastingName(focused);

  findRequired(".extent", tree).replaceChildren(...fragment.content.childNodes);
  positionWindow(tree);

  const links = findAll("[data-select], [data-loop]", tree);
  const linkToFocus = links.find((link) => lastingName(link) === focusedName);
  linkToFocus?.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} tree
 * @returns {{element: HTMLElement, start: number, end: number, total: number}}
 *   The window holds the rows from `start` up to `end`, out of `total`.
 */
function currentWindow(tree) {
  const element = findRequired(".rows", tree);
  const start = Number(element.dataset.from);
  const end = start + findAll(".row", element).length;
  return { element, start, end, total: Number(element.dataset.total) };
}

/** @param {HTMLElement} tree */
function positionWindow(tree) {
  const { element, start, total } = currentWindow(tree);
  findRequired(".extent", tree).style.height = `${total * ROW_HEIGHT}px`;
  element.style.translate = `0 ${start * ROW_HEIGHT}px`;
}

/**
 * @param {HTMLElement} tree
 * @returns {number}
 */
function firstRowInView(tree) {
  return Math.floor(tree.scrollTop / ROW_HEIGHT);
}

/**
 * Whether the window has all the rows in view, and the margin around them.
 * @param {HTMLElement} tree
 * @returns {boolean}
 */
function windowCoversView(tree) {
  const { start, end, total } = currentWindow(tree);
  const rowsInView = Math.ceil(tree.clientHeight / ROW_HEIGHT);
  const viewStart = firstRowInView(tree);
  const viewEnd = viewStart + Math.min(rowsInView, MAX_ROWS_IN_VIEW);

  const neededStart = Math.max(0, viewStart - MARGIN_ROWS);
  const neededEnd = Math.min(total, viewEnd + MARGIN_ROWS);
  return start <= neededStart && end >= neededEnd;
}

/**
 * Whether the row is more than one row's height outside the view.
 * @param {HTMLElement} tree
 * @param {HTMLElement} row
 * @returns {boolean}
 */
function isFarFromView(tree, row) {
  const view = tree.getBoundingClientRect();
  const { top, bottom } = row.getBoundingClientRect();
  return top < view.top - ROW_HEIGHT || bottom > view.bottom + ROW_HEIGHT;
}

/** @param {HTMLElement} tree */
async function followScroll(tree) {
  if (isFollowingScroll || windowCoversView(tree)) {
    return;
  }
  const firstRowBefore = firstRowInView(tree);
  isFollowingScroll = true;
  await refreshTree();
  isFollowingScroll = false;

  // Scroll events during the request were ignored, so catch up with them.
  if (firstRowInView(tree) !== firstRowBefore) {
    await followScroll(tree);
  }
}

if (pageTree) {
  positionWindow(pageTree);
  pageTree.addEventListener("scroll", () => followScroll(pageTree), {
    passive: true,
  });
  on("click", "[data-fold]", toggleFold);
  on("click", "[data-loop]", toggleLoop);
}
