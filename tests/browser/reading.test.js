// What the pages show of a run, and that nothing is lost while it grows.
import assert from "node:assert/strict";
import { test } from "node:test";
import { pick, waitForText } from "./browser.js";
import { span, toolSpan } from "./server.js";
import { visit } from "./visit.js";

function textMessage(role, content) {
  return { role, parts: [{ type: "text", content }] };
}

const PROMPT = "\n# Not a heading\n  <b>*two*  spaces</b>";

/** Two turns with a retrieval between them. The user speaks before each. */
function chatWithRetrieval() {
  const first = [
    textMessage("system", "Be brief"),
    textMessage("user", PROMPT),
  ];
  const reply = textMessage("assistant", "Which order?");
  const chat = (number, input, output) =>
    span(number, "chat", {
      "gen_ai.operation.name": "chat",
      "gen_ai.request.model": "gpt-4o-mini",
      "gen_ai.request.seed": "7",
      "gen_ai.response.finish_reasons": '["length"]',
      "gen_ai.input.messages": JSON.stringify(input),
      "gen_ai.output.messages": JSON.stringify([output]),
    });
  return [
    span(0, "agent", { "gen_ai.operation.name": "invoke_agent" }),
    chat(1, first, reply),
    span(2, "search", {
      "openinference.span.kind": "RETRIEVER",
      "input.value": "refund policy",
      "retrieval.documents.0.document.content": "Thirty days",
    }),
    chat(
      3,
      [...first, reply, textMessage("user", "The teapot")],
      textMessage("assistant", "Done"),
    ),
  ];
}

test("a prompt is shown and copied exactly, with its settings", async (context) => {
  const { page, server } = await visit(context, "serve");
  await server.sendSpans(chatWithRetrieval());
  await page.goto(`${server.url}/runs/last?step=1`);

  const message = page.locator("#detail .message.user");
  assert.equal(await message.locator("pre").textContent(), PROMPT);
  await message.getByRole("button", { name: "Copy" }).click();
  await waitForText(page, "#toast", "Copied");
  assert.equal(
    await page.evaluate(() => navigator.clipboard.readText()),
    PROMPT,
  );
  assert.match(
    await page.locator("#detail").textContent(),
    /Finish reasonlength.*"seed": "7"/s,
  );

  await page.locator(".row", { hasText: "search" }).getByRole("link").click();
  await waitForText(page, "#detail section", "refund policy");
  await waitForText(page, "#detail section", "Thirty days");
});

test("the transcript and both exports have later messages and retrievals", async (context) => {
  const { page, server } = await visit(context, "serve");
  await server.sendSpans(chatWithRetrieval());

  for (const path of [
    "/runs/last?view=transcript&span=0000000000000001",
    "/api/runs/last/export?format=html",
    "/api/runs/last/export?format=markdown",
  ]) {
    const content = await (await page.request.get(server.url + path)).text();
    for (const text of ["The teapot", "refund policy", "Thirty days"]) {
      assert.equal(content.split(text).length, 2, `${text} once in ${path}`);
    }
  }
});

test("a search finds user and system messages, leads to the step, and finds an id", async (context) => {
  const { page, server } = await visit(context, "serve");
  await server.sendSpans(chatWithRetrieval());

  for (const [text, step] of [
    ["be BRIEF", "1"],
    ["teapot", "2"],
  ]) {
    await page.goto(`${server.url}/runs/last?q=${text}`);
    assert.deepEqual(await page.locator(".row .step").allTextContents(), [
      step,
    ]);
  }

  await page.goto(`${server.url}/?q=teapot`);
  await page.locator(".subject a").click();
  await waitForText(page, "#detail header .step", "2");

  await page.goto(`${server.url}/?q=${"1".padStart(32, "0")}`);
  assert.equal(await page.locator(".subject").count(), 1);
});

test("the selection and an unsaved note stay with their step", async (context) => {
  const { page, server } = await visit(context, "serve");
  await server.sendSpans([toolSpan(2, "mine"), toolSpan(3, "later")]);
  await page.goto(`${server.url}/runs/last?step=1`);
  await page.getByText("Note on this step").click();
  await page.getByLabel("Note", { exact: true }).fill("Half a thought");

  await page.locator('[data-select="step=2"]').click();
  await waitForText(page, "#detail", "later");
  assert.equal(await page.getByLabel("Note", { exact: true }).inputValue(), "");
  await page.goBack();
  await waitForText(page, "#detail", "mine");
  const link = page.url();

  await server.sendSpans([toolSpan(1, "earlier")]);
  await waitForText(page, "#detail header .step", "2");
  await waitForText(page, ".row [aria-current] .step", "2");

  await page.goto(link);
  await waitForText(page, "#detail", "mine");
  await page.getByRole("button", { name: "Save note" }).click();
  await waitForText(page, ".finding", /Half a thought.*step 2/);
});

test("a stack trace keeps its end, and showing all keeps sections open", async (context) => {
  const { page, server } = await visit(context, "serve");
  const message = `Traceback\n${"  a frame\n".repeat(900)}KeyError: total`;
  await server.sendSpans([
    { ...toolSpan(1, "x"), status: { code: 2, message } },
  ]);
  await page.goto(`${server.url}/runs/last?step=1`);
  await waitForText(
    page,
    "#detail .failed pre",
    /^Traceback.*KeyError: total$/s,
  );

  await page.getByText(/^Attributes/).click();
  await page.locator("#detail .failed .more").click();
  await page.locator("#detail .failed .more").waitFor({ state: "detached" });
  assert.ok(await page.locator(".attributes").first().isVisible());
});

test("thirty files at once each get a result, and all are imported", async (context) => {
  const { page, server } = await visit(context, "serve");
  const files = Array.from({ length: 30 }, (_, number) => {
    const traceId = String(number + 1).padStart(32, "0");
    const spans = [{ ...toolSpan(1, "x"), traceId }];
    const request = { resourceSpans: [{ scopeSpans: [{ spans }] }] };
    const buffer = Buffer.from(JSON.stringify(request));
    return { name: `${number}.json`, mimeType: "application/json", buffer };
  });

  await page.getByLabel("Choose files").setInputFiles(files);
  await waitForText(page, ".tally", /^30 runs/);
  await waitForText(page, "#imports p", "29.json: 1 spans");
  assert.equal(
    await page.locator("#imports p", { hasText: "1 spans" }).count(),
    30,
  );
  assert.equal((await server.listRuns()).length, 30);
});

test("a list holds still under the pointer, and Back restores its filters", async (context) => {
  const { page, server } = await visit(context, "demo");

  await page.locator(".subject").first().hover();
  await server.sendSpans([toolSpan(1, "new")]);
  await page.getByRole("button", { name: "Show updates" }).waitFor();
  assert.equal(await page.locator(".runs").getByText("Running").count(), 0);

  await page.mouse.move(0, 0);
  await waitForText(page, ".runs", "Running");

  await pick(page, "Outcome", "Error");
  await page.waitForURL(/outcome=error/);
  await page.goBack();
  assert.equal(await page.locator("[name=outcome]:checked").count(), 0);
});

test("a wrong name in a diff keeps the form, and SQL downloads all its rows", async (context) => {
  const { page, server } = await visit(context, "demo");
  await page.goto(`${server.url}/diff?a=last&b=nope`);
  await waitForText(page, "[role=alert]", "nope");
  assert.ok((await page.locator("#suggested-runs option").count()) > 1);

  await page.goto(
    `${server.url}/sql?sql=SELECT '=' || range AS n FROM range(20000)`,
  );
  const url = await page
    .getByRole("link", { name: /CSV/ })
    .getAttribute("href");
  const csv = await (await page.request.get(server.url + url)).text();
  assert.deepEqual(csv.trimEnd().split("\n").slice(19_999), [
    "'=19998",
    "'=19999",
  ]);
});
