// From many runs to one: filters, problems, totals, and a run's timeline.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { accessibilityViolations, pick, waitForText } from "./browser.js";
import { BINARY, span, toolSpan } from "./server.js";
import { visit } from "./visit.js";

/** The same spans in a trace of their own. */
function inTrace(number, spans) {
  const traceId = (number + 1).toString(16).padStart(32, "0");
  return spans.map((each) => ({ ...each, traceId }));
}

function agentSpan(attributes = {}) {
  return span(0, "desk", {
    "gen_ai.operation.name": "invoke_agent",
    ...attributes,
  });
}

function modelSpan(number, model, task = "Hello") {
  const input = [{ role: "user", parts: [{ type: "text", content: task }] }];
  return span(number, "chat", {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": model,
    "gen_ai.input.messages": JSON.stringify(input),
    "gen_ai.usage.input_tokens": "1000000",
    "gen_ai.usage.output_tokens": "0",
  });
}

test("filters suggest values with counts, and take several", async (context) => {
  const { page } = await visit(context, "demo");
  await waitForText(page, ".tally", "246 runs");

  await page.locator(".picker summary", { hasText: "Version" }).click();
  await waitForText(page, ".picker[open] label", /1\.1\s*80/);
  assert.deepEqual(await accessibilityViolations(page), []);
  await page.keyboard.press("Escape");

  await pick(page, "Finding", "Crash", "Stalled");
  await waitForText(page, ".tally", "33 runs");
  await page.locator(".picker summary", { hasText: "User" }).click();
  await page.locator(".picker[open] [type=search]").fill("customer-1");
  await page.locator(".picker[open] label", { hasText: "customer-14" }).click();
  await page.locator(".picker[open] button").click();
  await page.waitForURL(/\?finding=stall&finding=crash&user_id=customer-14$/);

  await pick(page, "Columns", "User", "Tokens");
  const headings = await page.locator(".runs th").allTextContents();
  assert.ok(headings.includes("User") && !headings.includes("Tokens"));
  await waitForText(page, "td.of-user", "customer-14");

  await page.getByRole("link", { name: "Problems" }).click();
  await waitForText(page, "h1", "Problems");
  await page.getByRole("link", { name: "Runs", exact: true }).click();
  await waitForText(page, "th.of-user", "User");
});

test("a pin is a filter, and a replay is hidden until it is asked for", async (context) => {
  const { page, server } = await visit(context, "demo");
  const [stalled] = await server.listRuns("finding=stall&origin=original");
  const runUrl = `${server.url}/api/runs/${stalled.trace_id}`;
  await fetch(`${runUrl}/pin`, { method: "PUT", body: '{"pinned": true}' });
  await fetch(`${runUrl}/replay`, { method: "POST" });

  await page.goto(server.url);
  assert.equal(await page.locator(".runs .chip.info").count(), 0);
  await page.getByRole("link", { name: "Show replays and forks" }).click();
  await waitForText(page, ".runs .outcome.good", "Reproduced");

  await pick(page, "Pins and notes", "Pinned");
  await waitForText(page, ".tally", "1 run");
  await waitForText(page, ".subject", "B-7731");
});

test("a search shows where each run has the text", async (context) => {
  const { page, server } = await visit(context, "serve");
  await server.sendSpans([
    agentSpan(),
    toolSpan(1, '{"shop": "Tea \\u0026 Cake, Oslo"}'),
  ]);

  await page.goto(`${server.url}/?q=${encodeURIComponent("tea & cake")}`);

  await waitForText(page, ".snippet mark", "Tea & Cake");
  await waitForText(page, ".snippet", "Oslo");
});

test("a bad release is one problem, which is resolved on its page", async (context) => {
  const { page } = await visit(context, "demo");

  await page.getByRole("link", { name: "Versions" }).click();
  await waitForText(
    page,
    "tr:has(.chip.bad)",
    /LookupError.*New\s*0\s*40% \(32\)/,
  );
  await page.getByRole("link", { name: "Problems" }).click();
  await page.getByRole("link", { name: /LookupError/ }).click();
  await waitForText(page, ".frames", "rate_for (/app/tax.py:12)");
  await waitForText(
    page,
    ".command",
    `test tests/agent --add ${new URL(page.url()).origin}`,
  );

  await page.locator(".chart a").last().hover();
  await waitForText(page, "#tip", /From .*\d runs?/s);

  await page.getByRole("button", { name: "Resolve" }).click();
  await waitForText(page, "#problem-head .chip", "Resolved");
  await page.getByRole("link", { name: "Problems" }).click();
  await waitForText(page, ".problems", "runs issue_refund twice");
  assert.equal(await page.getByText("LookupError").count(), 0);
});

test("the overview charges each model and tool its own calls, and lists them all", async (context) => {
  const { page, server } = await visit(context, "serve");
  const failed = (number) => ({
    ...toolSpan(number, `no ${number}`),
    status: { code: 2 },
  });
  const others = Array.from({ length: 14 }, (_, index) =>
    modelSpan(7 + index, `local-${index}`),
  );
  await server.sendSpans([
    agentSpan(),
    modelSpan(1, "gpt-4o"),
    modelSpan(2, "openai/gpt-4o-2024-08-06"),
    modelSpan(3, "gpt-4o-mini"),
    failed(4),
    failed(5),
    toolSpan(6, "fine"),
    ...others,
  ]);

  await page.goto(`${server.url}/overview`);
  const cells = (table, row) =>
    page.locator(`${table} tbody tr`).nth(row).locator("td").allTextContents();
  assert.deepEqual(await cells("#models", 0), [
    "gpt-4o",
    "2",
    "0",
    "2,000,000",
    "$5.00",
  ]);
  assert.deepEqual(await cells("#models", 1), [
    "gpt-4o-mini",
    "1",
    "0",
    "1,000,000",
    "$0.15",
  ]);
  assert.deepEqual(await cells("#tools", 0), ["read", "3", "2", "66.7%"]);

  await page.getByRole("link", { name: "Show all 16" }).click();
  await waitForText(page, "#models", "local-9");
});

test("an old conversation is found, with its failure and its whole text", async (context) => {
  const { page, server } = await visit(context, "serve");
  const task = `${"Please help. ".repeat(100)}THE END`;
  const old = [
    {
      ...agentSpan({ "gen_ai.conversation.id": "old" }),
      status: { code: 2, message: "boom" },
    },
    modelSpan(1, "gpt-4o", task),
  ];
  await server.sendSpans(inTrace(0, old));
  const busy = span(9, "desk", {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.conversation.id": "busy",
  });
  await server.sendSpans(
    Array.from({ length: 600 }, (_, index) =>
      inTrace(index + 1, [busy]),
    ).flat(),
  );

  await page.goto(`${server.url}/conversations`);
  await waitForText(page, "td.number", "600");
  await page.locator("tr", { hasText: "1 failed" }).getByRole("link").click();

  await waitForText(page, ".bubble.user", "THE END");
});

test("a stall is a folded loop, the axis zooms, and the panes resize", async (context) => {
  const { page, server } = await visit(context, "demo");
  const [stalled] = await server.listRuns("finding=stall&origin=original");
  await page.goto(`${server.url}/runs/${stalled.trace_id}`);
  const waitForRows = (total) =>
    page.locator(`.rows[data-total="${total}"]`).waitFor();

  await waitForText(page, ".gauge", /6 \/ 8\s*5 lost to a stall/);
  await waitForRows(5);
  await page.getByRole("button", { name: /6 times the same/ }).click();
  await waitForRows(15);

  const ruler = await page.locator(".ruler").boundingBox();
  await page.mouse.move(ruler.x + ruler.width / 2, ruler.y + 5);
  await page.mouse.down();
  await page.mouse.move(ruler.x + ruler.width, ruler.y + 5);
  await page.mouse.up();
  await page.locator('[data-select="step=1"]').waitFor({ state: "detached" });
  await page.locator('[data-select="step=12"]').waitFor();
  await page.getByRole("button", { name: "Whole run" }).click();
  await waitForRows(15);

  await page.getByRole("button", { name: /6 times the same/ }).click();
  await waitForRows(5);
  await page.getByRole("link", { name: "Step 8", exact: true }).click();
  await waitForText(page, ".row [aria-current] .step", "8");

  await page.getByRole("separator").hover();
  await page.mouse.down();
  await page.mouse.move(400, 500);
  await page.mouse.up();
  await page.goto(`${server.url}/runs/${stalled.trace_id}/debug`);
  assert.equal(Math.round((await page.locator("#fork").boundingBox()).x), 400);
});

test("the loop of every framework is folded", async (context) => {
  const { page, server } = await visit(context, "serve");
  const setups = readdirSync("fixtures/corpus").filter((setup) =>
    existsSync(`fixtures/corpus/${setup}/loop`),
  );
  const folders = setups.map((setup) => `fixtures/corpus/${setup}/loop`);
  const files = folders.flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => /^\d/.test(name))
      .map((name) => `${folder}/${name}`),
  );
  execFileSync(BINARY, ["import", `--data=${server.dataFolder}`, ...files], {
    stdio: "ignore",
  });

  const stalled = await server.listRuns("finding=stall");
  assert.ok(stalled.length >= 30);
  for (const run of stalled) {
    const response = await page.request.get(
      `${server.url}/runs/${run.trace_id}/rows`,
    );
    assert.match(await response.text(), /times the same/, run.service);
  }
});
