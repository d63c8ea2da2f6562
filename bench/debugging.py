"""How soon a finding, a long run's page and a replay are there."""

import json
import os
import queue
import random
import statistics
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import loads
import workload
from measure import REPEATS, percentile_ms, report, timed
from server import BINARY, backtrail
from writing import send


def serve(handler: type[BaseHTTPRequestHandler]) -> str:
    server = HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def findings() -> None:
    """From sending an unfinished run's fourth like call until the webhook has the finding. Nobody reads meanwhile."""
    heard: queue.Queue[float] = queue.Queue()

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if b"repeated_call" in self.rfile.read(int(self.headers["content-length"])):
                heard.put(time.perf_counter())
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")

    call = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "lookup_order",
        "gen_ai.tool.call.arguments": '{"order": 1}',
        "gen_ai.tool.call.result": "error: no such order",
    }

    def wait(port: int) -> float:
        trace, root, now = os.urandom(16), os.urandom(8), time.time_ns()
        spans = [workload.span(trace, os.urandom(8), root, "call", now + at, now + at + 1, call) for at in range(4)]
        began = time.perf_counter()
        loads.post_all(port, [workload.request(spans)], 1)
        return heard.get(timeout=60) - began

    with tempfile.TemporaryDirectory() as data, backtrail(Path(data), f"--webhook={serve(Webhook)}") as server:
        at_rest = [wait(server.port) for _ in range(20)]
        with loads.flood(server):
            busy = [wait(server.port) for _ in range(20)]
        report("findings", slowest_ms=percentile_ms(at_rest, 0.95), slowest_during_ingest_ms=percentile_ms(busy, 0.95))


def long() -> None:
    """A run of 100,001 spans in the browser, and the detectors on 100,000 steps that have content."""
    with tempfile.TemporaryDirectory() as data:
        with backtrail(Path(data)) as server:
            send(server, "long")
            server.get("/api/stats")
            command = ["node", str(loads.HERE / "page.js"), f"http://127.0.0.1:{server.port}/runs/last"]
            report("long run's page", **json.loads(subprocess.check_output(command)))
        rng = random.Random(1)
        prose, trace = workload.Prose(rng), rng.randbytes(16)
        calls = (
            {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "shell",
                "gen_ai.tool.call.arguments": prose(8),
                "gen_ai.tool.call.result": rng.choice(["", "error: "]) + prose(40),
            }
            for _ in range(100_000)
        )
        spans = [
            workload.span(trace, rng.randbytes(8), None, "shell", at, at + 1, call) for at, call in enumerate(calls)
        ]
        (file := Path(data) / "steps.pb").write_bytes(workload.request(spans))
        report(
            "100,000 tool steps read and judged",
            seconds=timed(lambda: subprocess.check_output([BINARY, "show", file, "--json"])),
        )


def replay() -> None:
    """Records a harness run of 1,001 steps against a model that only counts, and times the whole command."""

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            turn = self.rfile.read(int(self.headers["content-length"])).count(b'"assistant"')
            call = {
                "tool_calls": [
                    {"id": f"call_{turn}", "function": {"name": "read", "arguments": json.dumps({"page": turn})}}
                ]
            }
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\n\r\n"
                + json.dumps({"choices": [{"message": call if turn < 500 else {"content": "Done."}}]}).encode()
            )

    with tempfile.TemporaryDirectory() as data:
        (agent := Path(data) / "agent.toml").write_text(
            "name = 'a'\nmax_turns = 501\nmodel = { provider = 'openai', name = 'm' }\n[[tools]]\nname = 'read'\ncommand = ['cat']"
        )
        env = os.environ | {"BACKTRAIL_DATA": data, "OPENAI_BASE_URL": f"{serve(Model)}/v1"}

        def command(*arguments: str) -> float:
            return timed(lambda: subprocess.run([BINARY, *arguments], env=env, check=True, capture_output=True))

        command("run", str(agent), "Read it all.")
        alone = statistics.median(command("replay", "last") for _ in range(REPEATS))
        with backtrail(Path(data)):
            report(
                "replay of 1,001 steps",
                seconds=alone,
                through_a_server_seconds=statistics.median(command("replay", "last") for _ in range(REPEATS)),
            )
