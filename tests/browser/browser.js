// A real browser, whose pages are watched for faults that no test has to ask about.
import { setTimeout } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

const SCRIPT_DELAY_MS = 100;

export function launchBrowser() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
  });
}

/**
 * Opens a page. `faults` collects its console errors, uncaught exceptions, failed requests, and
 * requests to other hosts, which are never sent.
 */
export async function openPage(browser) {
  const page = await browser.newPage({
    viewport: { width: 1280, height: 800 },
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const faults = [];

  // Scripts always come late, so a step that races them fails every time, not now and then.
  await page.route("**/*.js", async (route) => {
    await setTimeout(SCRIPT_DELAY_MS);
    await route.continue();
  });
  await page.route(isForeign, async (route) => {
    faults.push(`request to ${route.request().url()}`);
    await route.abort();
  });

  // Tests visit the pages for "sign in" and "not found" on purpose. Nothing else may fail.
  page.on("response", (response) => {
    const status = response.status();
    const isPage = response.request().isNavigationRequest();
    const isExpected = isPage && [401, 404].includes(status);
    if (status >= 400 && !isExpected) {
      faults.push(`status ${status} from ${response.url()}`);
    }
  });
  page.on("console", (message) => {
    const isJudgedAbove = /responded with a status of/.test(message.text());
    if (message.type() === "error" && !isJudgedAbove) {
      faults.push(message.text());
    }
  });
  page.on("pageerror", (error) => faults.push(error.message));

  return { page, faults };
}

function isForeign(url) {
  const isLocalContent = ["data:", "file:"].includes(url.protocol);
  return !isLocalContent && url.hostname !== "127.0.0.1";
}

/** Waits until an element shows some text, and the page is ready for keys. */
export async function waitForText(page, selector, text) {
  await page.locator(selector, { hasText: text }).first().waitFor();
  // Playwright finds text before the page's scripts have run, sooner than anyone could type.
  await page.waitForLoadState();
}

export async function pressKeys(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
  }
}

/** The page's serious and critical accessibility violations, as axe finds them. */
export async function accessibilityViolations(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() =>
    window.axe.run({ preload: false }),
  );
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id} at ${page.url()}: ${nodes[0].html}`);
}

/** Ticks values in one of the filters, and applies it. */
export async function pick(page, filter, ...labels) {
  await page.locator(".picker summary", { hasText: filter }).click();
  for (const label of labels) {
    await page
      .locator(".picker[open] label", { hasText: label })
      .first()
      .click();
  }
  const loaded = page.waitForEvent("load");
  await page.locator(".picker[open] button").click();
  await loaded;
}
