// Helpers that the other modules share.

/** Stands for this server in the commands that pages show. Matches `urls.rs`. */
const PLACEHOLDER_ORIGIN = "http://127.0.0.1:4318";

const TOAST_BASE_MS = 2500;
const TOAST_MS_PER_CHARACTER = 50;

const DAY_MS = 86_400_000;
const DAY_FORMAT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
});
const MINUTE_FORMAT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement[]}
 */
export function findAll(selector, root = document) {
  const elements = [...root.querySelectorAll(selector)];
  return elements.filter((element) => element instanceof HTMLElement);
}

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement | undefined}
 */
export function find(selector, root = document) {
  return findAll(selector, root).at(0);
}

/**
 * Finds an element that the server always renders.
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement}
 */
export function findRequired(selector, root = document) {
  const element = find(selector, root);
  if (!element) {
    throw new Error(`no element matches ${selector}`);
  }
  return element;
}

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {boolean}
 */
export function exists(selector, root = document) {
  return root.querySelector(selector) !== null;
}

/**
 * Handles events from within the elements that match `selector`. It listens on
 * the document, so that it also covers content that is swapped in later.
 * @template {keyof DocumentEventMap} K
 * @param {K} type
 * @param {string} selector
 * @param {(target: HTMLElement, event: DocumentEventMap[K]) => unknown} handler
 */
export function on(type, selector, handler) {
  document.addEventListener(type, (event) => {
    if (!(event.target instanceof Element)) {
      return;
    }
    const target = event.target.closest(selector);
    if (target instanceof HTMLElement) {
      handler(target, event);
    }
  });
}

let toastTimer = 0;

/**
 * Shows a message for about as long as it takes to read.
 * @param {string} message
 */
export function toast(message) {
  const box = findRequired("#toast");
  box.textContent = message;

  const durationMs = TOAST_BASE_MS + message.length * TOAST_MS_PER_CHARACTER;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), durationMs);
}

/** @typedef {"live" | "options" | "rows" | "selection" | "zoom"} LoadPurpose */

/** @type {Map<LoadPurpose, AbortController>} */
const latestLoads = new Map();

/**
 * Fetches and parses HTML from the server. Gives null if that fails, or if a
 * later load for the same purpose cancels it, so that a slow response never
 * overwrites a newer one.
 * @param {LoadPurpose} purpose
 * @param {string | URL} url
 * @returns {Promise<{content: HTMLElement, headers: Headers} | null>}
 */
export async function loadHtml(purpose, url) {
  latestLoads.get(purpose)?.abort();
  const controller = new AbortController();
  latestLoads.set(purpose, controller);

  try {
    const response = await fetch(url, { signal: controller.signal });
    if (!response.ok) {
      throw new Error(response.statusText);
    }
    const html = await response.text();
    const content = new DOMParser().parseFromString(html, "text/html").body;
    localise(content);
    return { content, headers: response.headers };
  } catch {
    // The reader did not ask for a live update, so its failure is not reported.
    if (!controller.signal.aborted && purpose !== "live") {
      toast("The server did not answer. Reload to try again.");
    }
    return null;
  }
}

/**
 * Fills in what the server cannot know: the reader's time zone, and the origin
 * by which the reader reached it.
 * @param {ParentNode} root
 */
export function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = date.toString();
    time.textContent = formatTime(date);
  }
  for (const label of root.querySelectorAll("text[data-time]")) {
    const hasDays = Number(label.getAttribute("data-bucket")) >= DAY_MS;
    const format = hasDays ? DAY_FORMAT : MINUTE_FORMAT;
    label.textContent = format.format(Number(label.getAttribute("data-time")));
  }
  for (const code of findAll("[data-with-origin] code", root)) {
    const command = code.textContent;
    code.textContent = command.replace(PLACEHOLDER_ORIGIN, location.origin);
  }
}

/**
 * @param {Date} date
 * @returns {string}
 */
export function formatTime(date) {
  const isThisYear = date.getFullYear() === new Date().getFullYear();
  return isThisYear ? TIME_FORMAT.format(date) : date.toLocaleDateString();
}

/**
 * Gives each region the content of the element with the same id in `newPage`.
 * @param {HTMLElement[]} regions
 * @param {ParentNode} newPage
 */
export function updateRegions(regions, newPage) {
  for (const region of regions) {
    const source = find(`#${region.id}`, newPage);
    if (source && differs(region, source)) {
      replaceContent(region, source);
    }
  }
}

/**
 * What the server last sent for each region. The region itself differs from
 * that as soon as someone opens a section in it.
 * @type {WeakMap<HTMLElement, string>}
 */
const serverHtml = new WeakMap();

/**
 * @param {HTMLElement} region
 * @param {HTMLElement} source
 * @returns {boolean}
 */
export function differs(region, source) {
  return serverHtml.get(region) !== source.innerHTML;
}

/** @param {HTMLElement} region A region that is still as the server sent it. */
export function rememberAsSent(region) {
  serverHtml.set(region, region.innerHTML);
}

/**
 * Preserves the region's scroll position, focus and open `<details>`. It then
 * announces "replaced", so that unsaved edits can be put back.
 * @param {HTMLElement} region
 * @param {HTMLElement} source
 */
export function replaceContent(region, source) {
  const { scrollTop } = region;
  const focused = focusedWithin(region);
  const focusedName = focused && lastingName(focused);
  const openNames = findAll("details[open]", region).map(lastingName);

  serverHtml.set(region, source.innerHTML);
  region.replaceChildren(...source.childNodes);

  for (const details of findAll("details", region)) {
    if (openNames.includes(lastingName(details))) {
      details.setAttribute("open", "");
    }
  }
  region.dispatchEvent(new Event("replaced", { bubbles: true }));
  if (focusedName && focused !== region) {
    findAll("a, button, summary, input, textarea, [tabindex]", region)
      .find((element) => lastingName(element) === focusedName)
      ?.focus({ preventScroll: true });
  }
  region.scrollTop = scrollTop;
}

/**
 * What an element has in common with the one that takes its place.
 * @param {Element} element
 * @returns {string}
 */
export function lastingName(element) {
  if (element instanceof HTMLAnchorElement) {
    // A step's number changes when an earlier span arrives.
    const stepId = new URL(element.href).searchParams.get("step_id");
    return `link ${element.className} ${stepId ?? element.href}`;
  }
  const details = element.closest("details");
  const section = details?.id || details?.dataset.section;
  const name = element.id || element.getAttribute("name");
  const isLabelled = element instanceof HTMLButtonElement;
  return `${element.tagName} ${section} ${name} ${isLabelled && !name ? element.textContent : ""}`;
}

/**
 * @param {HTMLElement} container
 * @returns {Element | null} The focused element, if it is in the container.
 */
export function focusedWithin(container) {
  const focused = document.activeElement;
  return container.contains(focused) ? focused : null;
}

/** @returns {string | undefined} The id of the run, on a run's page. */
export function currentRunId() {
  return find("[data-run]")?.dataset.run;
}

/**
 * The URL of a fragment of the current run's page, with the page's own query.
 * @param {"detail" | "rows"} name
 * @returns {URL}
 */
export function fragmentUrl(name) {
  const path = `/runs/${currentRunId()}/${name}`;
  return new URL(path + location.search, location.origin);
}
