// The real binary as a server, and made-up spans to send to it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const BINARY = process.env.BACKTRAIL_BIN ?? "target/debug/backtrail";

/** With this set, `serve` keeps its runs in ClickHouse. `demo` has no such choice. */
const IS_ON_CLICKHOUSE = process.env.BACKTRAIL_TEST_STORE === "clickhouse";

async function startClickHouse(folder) {
  const child = spawn(".venvs/clickhouse/bin/python", [
    "tests/clickhouse/serve.py",
    folder,
  ]);
  const [port] = await once(createInterface(child.stdout), "line");
  return { child, url: `http://127.0.0.1:${port}` };
}

async function stop(child) {
  child.kill();
  await once(child, "exit");
}

/** Starts `backtrail serve` or `backtrail demo` on free ports, with a new data folder. */
export async function startServer(command, ...flags) {
  const dataFolder = mkdtempSync(join(tmpdir(), "backtrail-browser-"));
  let clickhouse;
  if (IS_ON_CLICKHOUSE && command === "serve") {
    clickhouse = await startClickHouse(join(dataFolder, "clickhouse"));
    flags.push(`--clickhouse=${clickhouse.url}`);
  }
  const child = spawn(
    BINARY,
    [command, "--port=0", "--grpc-port=0", `--data=${dataFolder}`, ...flags],
    { stdio: ["ignore", "pipe", "ignore"] },
  );
  const [greeting] = await once(createInterface(child.stdout), "line");
  const [url] = greeting.match(/http:\S+/);

  return {
    url,
    dataFolder,

    async sendSpans(spans) {
      const response = await fetch(`${url}/v1/traces`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans }] }] }),
      });
      assert.equal(response.status, 200);
    },

    async listRuns(query = "") {
      const response = await fetch(`${url}/api/runs?${query}`);
      const { runs } = await response.json();
      return runs;
    },

    async stop() {
      await stop(child);
      if (clickhouse) {
        await stop(clickhouse.child);
      }
      rmSync(dataFolder, { recursive: true });
    },
  };
}

// Recent, so that an unfinished run counts as running.
const TRACE_START_SECONDS = Math.floor(Date.now() / 1000);

/** Span `number` of the one made-up trace, a second after the span before. Span 0 is the root. */
export function span(number, name, attributes, parentNumber = 0) {
  // An id of zero is invalid.
  const spanId = (number) => (number + 1).toString(16).padStart(16, "0");
  const nanoseconds = (seconds) => `${TRACE_START_SECONDS + seconds}000000000`;

  return {
    traceId: "1".padStart(32, "0"),
    spanId: spanId(number),
    parentSpanId: number === 0 ? "" : spanId(parentNumber),
    name,
    startTimeUnixNano: nanoseconds(number),
    endTimeUnixNano: nanoseconds(number + 1),
    attributes: Object.entries(attributes).map(([key, value]) => ({
      key,
      value: { stringValue: value },
    })),
  };
}

export function toolSpan(number, result, parentNumber = 0) {
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "read",
    "gen_ai.tool.call.result": result,
  };
  return span(number, "read", attributes, parentNumber);
}
