// Walks through the pages as a user would, with the real binary and a real browser.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import {
  accessibilityViolations,
  pick,
  pressKeys,
  waitForText,
} from "./browser.js";
import { BINARY, span, toolSpan } from "./server.js";
import { visit } from "./visit.js";

function range(start, end) {
  return Array.from({ length: end - start }, (_, index) => start + index);
}

test("find the stalled run, jump to its onset, fork it and read the diff", async (context) => {
  const { page } = await visit(context, "demo");

  await pick(page, "Finding", "Stalled");
  await page.waitForURL(/\?finding=stall$/);
  await page.getByRole("link", { name: /B-7731/ }).click();

  await page.getByRole("link", { name: "Step 2", exact: true }).click();
  await waitForText(page, "#detail header .step", "2");
  await page.getByRole("link", { name: "Began at step 4" }).click();
  await waitForText(page, "#detail header .step", "4");
  await page.goBack();
  await waitForText(page, "#detail header .step", "2");

  await page.getByRole("link", { name: "Transcript" }).click();
  await waitForText(page, ".loop summary", "6 times");

  await page.getByRole("link", { name: "Fork from here" }).click();
  await page.getByRole("button", { name: "Replay" }).click();
  await waitForText(page, "#fork [data-status]", "Reproduced");

  await page.getByLabel("Tool result").fill("in transit");
  await waitForText(page, ".fork .command", "--at 2 --result='in transit'");
  await page.getByRole("button", { name: "Fork", exact: true }).click();

  await waitForText(page, ".notice", "The runs part at step 2");
  const insertions = await page.locator("#first ins").allTextContents();
  assert.match(insertions.join(" "), /in.*transit/);
  const outcomes = await page.locator(".card .outcome").allTextContents();
  assert.deepEqual(outcomes, ["Error", "OK"]);
});

test("keys move, fold, search and scrub", async (context) => {
  const { page } = await visit(context, "demo");

  await pressKeys(page, "?");
  await waitForText(page, "dialog[open]", "Next item");

  await pressKeys(page, "Escape", "/");
  await page.keyboard.type("CRACKED\n");
  await page.waitForURL(/q=CRACKED/);
  await pressKeys(page, "j", "j", "Enter");
  // The run opens on the step that has the text, and its root is above that.
  await waitForText(page, "#detail", "cracked");
  await pressKeys(page, "k", "k", "k");
  await waitForText(page, "#detail h3", "Task");

  await pressKeys(page, "ArrowLeft");
  await page.waitForFunction(
    () => document.querySelectorAll(".row").length === 1,
  );
  await pressKeys(page, "ArrowRight");
  await waitForText(page, ".row", "lookup_order");

  await pressKeys(page, "j", "j", "ArrowDown", "j", "k");
  await waitForText(page, "#detail h2", "lookup_order");

  await page.getByRole("link", { name: "Debugger" }).click();
  await waitForText(page, "#state", "2 of 6");
  await pressKeys(page, "ArrowRight");
  await waitForText(page, "#fork h2", "Fork from step 3");
});

test("a waiting call is approved, and a step gets a note", async (context) => {
  const { page, server } = await visit(context, "demo");

  await page.getByRole("link", { name: "Waiting" }).click();
  await waitForText(page, "form pre", "480");
  await page.getByRole("button", { name: "Approve" }).click();
  await waitForText(page, ".settled", /Approved grant_credit.*480.*ended well/);
  await page.reload();
  await waitForText(page, ".empty", "Nothing is waiting");

  const [run] = await server.listRuns("tool=grant_credit");
  assert.equal(run.outcome, "ok");

  await page.goto(`${server.url}/runs/${run.trace_id}?step=4`);
  await page.getByText("Note on this step").click();
  await page.getByLabel("Note", { exact: true }).fill("Too generous");
  await page.getByLabel("Bad").check();
  await page.getByRole("button", { name: "Save note" }).click();
  await waitForText(page, ".finding", /Marked bad.*Too generous/);
});

test("an empty store takes a file, and runs grow in place", async (context) => {
  const { page, server } = await visit(context, "serve");
  assert.deepEqual(await accessibilityViolations(page), []);
  await waitForText(page, ".command", server.url);

  await page
    .getByLabel("Choose files")
    .setInputFiles("fixtures/formats/jaeger.json");
  await waitForText(page, ".runs", "desk");

  // With no root span, the run is still running.
  await server.sendSpans(
    range(1, 400).map((number) => toolSpan(number, `page ${number}`)),
  );
  await page.locator("tr", { hasText: "Running" }).getByRole("link").click();
  await waitForText(page, ".row", "read");

  const tree = page.locator("#tree");
  await tree.evaluate((element) => element.scrollTo(0, 8000));
  await page.locator('[data-select="step=295"]').click();
  await waitForText(page, "#detail", "page 295");

  // A new span must disturb neither the scroll position nor the selection.
  await server.sendSpans([toolSpan(400, "late")]);
  await page.locator('.rows[data-total="400"]').waitFor();
  assert.equal(await tree.evaluate((element) => element.scrollTop), 8000);
  const selected = page.locator(".row [aria-current]");
  assert.equal(await selected.getAttribute("data-select"), "step=295");

  const rowsInDocument = await page.locator(".row").count();
  assert.ok(rowsInDocument < 200, "only rows near the view are in the page");
});

/** HTML and Markdown that would run a script or load an image, if a page took it for markup. */
const MARKUP = [
  "</textarea></title>\"'>",
  '<img src=https://a.example/x onerror="window.ran=1">',
  "<script>window.ran=1</script>",
  " ![x](https://a.example/y) [y](javascript:window.ran=1)",
].join("");

/** A run with `MARKUP` in every place that a page shows. Its tool result is also very long. */
function runFullOfMarkup() {
  const messageFrom = (role) =>
    JSON.stringify([{ role, parts: [{ type: "text", content: MARKUP }] }]);
  const agent = span(0, MARKUP, {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.agent.name": MARKUP,
    "gen_ai.conversation.id": MARKUP,
    [MARKUP]: MARKUP,
  });
  const modelCall = span(1, MARKUP, {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": MARKUP,
    "gen_ai.system_instructions": MARKUP,
    "gen_ai.input.messages": messageFrom("user"),
    "gen_ai.output.messages": messageFrom("assistant"),
  });
  const failedToolCall = {
    ...toolSpan(2, `${MARKUP}${"x".repeat(50_000)}THE END`),
    status: { code: 2, message: MARKUP },
  };
  return [
    { ...agent, status: { code: 2, message: MARKUP } },
    modelCall,
    failedToolCall,
  ];
}

test("trace text is never markup", async (context) => {
  const { page, server } = await visit(context, "serve");
  await server.sendSpans(runFullOfMarkup());

  const savedPage = join(server.dataFolder, "saved.html");
  execFileSync(BINARY, [
    "export",
    "last",
    "--format=html",
    `--output=${savedPage}`,
    `--data=${server.dataFolder}`,
  ]);

  const query = encodeURIComponent(MARKUP);
  const paths = [
    `/?q=${query}`,
    "/runs/last?step=1",
    "/runs/last?view=transcript",
    "/runs/last/debug?step=2",
    "/diff?a=last&b=last",
    `/conversations?id=${query}`,
    "/overview",
    "/problems",
    `/?agent=${query}`,
    `/sql?sql=FROM runs --${query}`,
  ];
  const urls = [
    ...paths.map((path) => server.url + path),
    `file://${savedPage}`,
  ];

  for (const url of urls) {
    await page.goto(url);
    const text = await page.locator("main").textContent();
    const injected = page.locator("main img, main script, [href^=javascript]");

    assert.ok(text.includes("</textarea></title>"), url);
    assert.equal(await injected.count(), 0, url);
    assert.equal(await page.evaluate(() => window.ran), undefined, url);
  }
});

test("long text is cut until the rest is asked for", async (context) => {
  const { page, server } = await visit(context, "serve");
  await server.sendSpans(runFullOfMarkup());

  await page.goto(`${server.url}/runs/last?step=2`);
  assert.doesNotMatch(await page.locator("#detail").textContent(), /THE END/);

  const showAll = page.getByRole("link", {
    name: /Show all [\d,]+ characters/,
  });
  await showAll.first().click();
  await waitForText(page, "#detail", "THE END");
});

test("a chain 10,000 deep is shown to its end", async (context) => {
  const depth = 10_000;
  const { page, server } = await visit(context, "serve");
  const layers = range(0, depth).map((number) =>
    span(number, `layer ${number}`, {}, number - 1),
  );
  await server.sendSpans([...layers, toolSpan(depth, "bottom", depth - 1)]);

  await page.goto(`${server.url}/runs/last`);
  await page
    .locator("#tree")
    .evaluate((tree) => tree.scrollTo(0, tree.scrollHeight));
  await page.locator('[data-select="step=1"]').click();

  await waitForText(page, "#detail", "bottom");
});

test("signing in leads to the page that was asked for", async (context) => {
  const { page, server } = await visit(context, "serve", "--token=sesame");

  await page.goto(`${server.url}/sql`);
  assert.deepEqual(await accessibilityViolations(page), []);
  await page.getByLabel("Token").fill("sesame");
  await page.getByRole("button", { name: "Sign in" }).click();

  await waitForText(page, "h1", "SQL");

  await page.goto(server.url);
  await waitForText(page, ".command", "OTEL_EXPORTER_OTLP_HEADERS");
  const cookies = await page.context().cookies();
  await page.getByRole("button", { name: "Sign out" }).click();
  await waitForText(page, "h1", "Sign in");

  await page.context().addCookies(cookies);
  assert.equal((await page.goto(`${server.url}/sql`)).status(), 401);
});

test("every page is accessible in both themes, and fits 900 pixels and a phone", async (context) => {
  const { page, server } = await visit(context, "demo");
  const [fork, stalled] = await server.listRuns();
  const { problems } = await (await fetch(`${server.url}/api/problems`)).json();
  const runPath = `/runs/${stalled.trace_id}`;
  const paths = [
    "/",
    runPath,
    `${runPath}?step=3&view=transcript`,
    `${runPath}/debug`,
    `/diff?a=${stalled.trace_id}&b=${fork.trace_id}`,
    "/conversations",
    `/conversations?id=${stalled.conversation_id}`,
    "/overview",
    "/waiting",
    "/problems",
    `/problems/${problems[0].id}`,
    "/versions",
    "/?q=invoice&origin=fork&origin=original",
    "/sql?sql=FROM runs",
    "/runs/nope",
  ];

  const violations = [];
  for (const [colorScheme, width] of [
    ["light", 900],
    ["dark", 1280],
    ["dark", 390],
  ]) {
    await page.setViewportSize({ width, height: 768 });
    await page.emulateMedia({ colorScheme });
    for (const path of paths) {
      const response = await page.goto(server.url + path);
      assert.equal(response.status(), path === "/runs/nope" ? 404 : 200, path);

      violations.push(...(await accessibilityViolations(page)));
      const overflow = await page
        .locator("main")
        .evaluate((main) => main.scrollWidth - main.clientWidth);
      assert.equal(overflow, 0, `${path} is too wide for ${width}`);
    }
  }
  assert.deepEqual(violations, []);
});
