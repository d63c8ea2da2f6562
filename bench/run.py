#!/usr/bin/env python3
"""Measures Backtrail, and its peers beside it. Prints a line of JSON for each measurement.

    run.py [ingest] [peers] [growth] [large] [search] [long] [replay]

With no argument it runs them all. Everything is on loopback, with default settings.
"""

import json
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import loads
import workload
from server import BINARY, Server, backtrail, folder_mb, free_port

REPEATS = 3
Figures = dict[str, float]


def report(name: str, **figures: float) -> None:
    print(json.dumps({"name": name} | {key: round(value, 2) for key, value in figures.items()}), flush=True)


def percentile_ms(seconds: list[float], share: float) -> float:
    return 1000 * sorted(seconds)[int(len(seconds) * share)]


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def send(server: Server, name: str, *flags: str) -> Any:
    return json.loads(
        subprocess.check_output(
            [sys.executable, loads.HERE / "send.py", loads.folder(name), f"--port={server.port}", *flags]
        )
    )


def ingest_once(name: str, how: str, requests: list[bytes]) -> Figures:
    """The clock stops when every span's run is analysed and listed."""
    with tempfile.TemporaryDirectory() as data:
        grpc_port = free_port()
        with backtrail(Path(data), grpc_port) as server:
            figures = {"start_s": server.start_seconds, "idle_mb": server.memory_mb("VmRSS")}
            if how == "protobuf":
                sent = send(server, name)
                seconds, figures["ack_p99_ms"] = sent["seconds"], sent["ack_p99_ms"]
            elif how == "grpc":
                sender = loads.grpc_sender(grpc_port)
                seconds = timed(lambda: sender(requests))
            else:
                seconds = timed(
                    lambda: loads.post_all(
                        server.port, requests, *((4, "json") if how == "json" else (64, "x-protobuf"))
                    )
                )
            seconds += timed(lambda: server.get("/api/stats"))
            if server.get("/api/stats")["spans"] != loads.spans_in(name):
                raise SystemExit("spans are missing")
            figures |= {"spans_per_s": loads.spans_in(name) / seconds, "peak_mb": server.memory_mb()}
        return figures | {"disk_mb": folder_mb(Path(data))}


def ingest() -> None:
    cases = [(name, "protobuf") for name in ("agent", "lean", "agent-x10", "lean-x10", "long")]
    for name, how in [
        *cases,
        ("single", "64 connections"),
        *((name, how) for how in ("grpc", "json") for name in ("agent", "lean")),
    ]:
        requests = (
            [] if how == "protobuf" else [loads.as_json(body) if how == "json" else body for body in loads.bodies(name)]
        )
        runs = [ingest_once(name, how, requests) for _ in range(REPEATS)]
        report(f"{name}, {how}", **{key: statistics.median(run[key] for run in runs) for key in runs[0]})


def peers() -> None:
    """Each is installed from PyPI under target/bench, and run with its calls home off."""
    packages = {
        "mlflow": ["mlflow"],
        "phoenix": ["arize-phoenix", "opentelemetry-sdk<1.45", "opentelemetry-instrumentation>=0.60b0"],
    }
    for peer, name in (("mlflow", "agent"), ("mlflow", "lean"), ("phoenix", "agent")):
        home, port = loads.CACHE / peer, free_port()
        if not (home / "bin" / peer).exists():
            subprocess.run([sys.executable, "-m", "uv", "venv", "--quiet", "--allow-existing", home], check=True)
            subprocess.run(
                [
                    sys.executable,
                    "-m",
                    "uv",
                    "pip",
                    "install",
                    "--quiet",
                    "--native-tls",
                    "--python",
                    home,
                    *packages[peer],
                ],
                check=True,
            )
        with tempfile.TemporaryDirectory() as data:
            arguments = [
                "server",
                f"--port={port}",
                "--workers=2",
                f"--backend-store-uri=sqlite:///{data}/mlflow.db",
                f"--artifacts-destination={data}",
            ]
            env = {
                "MLFLOW_DISABLE_TELEMETRY": "true",
                "MLFLOW_MODEL_CATALOG_URI": "",
                "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
                "DO_NOT_TRACK": "1",
                "PHOENIX_WORKING_DIR": data,
                "PHOENIX_HOST": "127.0.0.1",
                "PHOENIX_PORT": str(port),
                "PHOENIX_GRPC_PORT": str(free_port()),
                "PHOENIX_TELEMETRY_ENABLED": "false",
                "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
            }
            with Server(
                [str(home / "bin" / peer), *(arguments if peer == "mlflow" else ["serve"])],
                port,
                "/health" if peer == "mlflow" else "/healthz",
                env,
            ) as server:
                seconds = send(server, name, "--header=x-mlflow-experiment-id=0")["seconds"]
                # Phoenix acknowledges before it stores.
                database, stored = sqlite3.connect(f"{data}/{peer}.db", timeout=60), 0
                began = time.perf_counter()
                while (stored := database.execute("SELECT count(*) FROM spans").fetchone()[0]) < loads.spans_in(
                    name
                ) and time.perf_counter() - began < 200:
                    time.sleep(0.25)
                figures = {
                    "spans_per_s": stored / (seconds + time.perf_counter() - began),
                    "peak_mb": server.memory_mb(),
                    "start_s": server.start_seconds,
                }
                database.close()
            report(f"{peer}, {name}", **figures, stored=stored, disk_mb=folder_mb(Path(data)))


def growth() -> None:
    for dialect in ("json", "flattened", "logs"):
        sizes = {}
        for turns in (20, 40, 80):
            requests = list(loads.history_as(dialect, turns))
            with tempfile.TemporaryDirectory() as data:
                with backtrail(Path(data)) as server:
                    for signal in ("logs", "traces"):
                        loads.post_all(server.port, (body for path, body in requests if path == signal), 4, path=signal)
                sizes[f"mb_at_{turns}_turns"] = folder_mb(Path(data))
        report(f"growth, {dialect}", **sizes)


def reads(server: Server, label: str, count: int) -> None:
    ids = [run["trace_id"] for run in server.get(f"/api/runs?limit={count}&sort=duration")["runs"]]
    pages = {
        "list": ["/"] * count,
        "filtered": ["/?agent=agent-3&tool=run_tests&outcome=ok"] * count,
        "run": [f"/runs/{id}" for id in ids],
        "overview": ["/overview"] * 20,
    }
    waits = {page: [timed(partial(server.fetch, path)) for path in paths] for page, paths in pages.items()}
    report(label, **{f"{page}_p95_ms": percentile_ms(seconds, 0.95) for page, seconds in waits.items()})


def large() -> None:
    with tempfile.TemporaryDirectory() as data:
        with backtrail(Path(data)) as server:
            began = time.perf_counter()
            waits = loads.post_all(server.port, loads.copies("lean-x10", range(49)), 4)
            spans = server.get("/api/stats")["spans"]
            report(
                "large, filling",
                spans=spans,
                spans_per_s=spans / (time.perf_counter() - began),
                ack_p99_ms=percentile_ms(waits, 0.99),
                peak_mb=server.memory_mb(),
            )
        with backtrail(Path(data)) as server:
            report(
                "large, restarted",
                start_s=server.start_seconds,
                idle_mb=server.memory_mb("VmRSS"),
                disk_mb=folder_mb(Path(data)),
            )
            reads(server, "large, at rest", 60)
            sender = subprocess.Popen(
                [
                    sys.executable,
                    "-c",
                    f"import loads; loads.post_all({server.port}, loads.copies('lean-x10', range(100, 200)), 4)",
                ],
                cwd=loads.HERE,
            )
            while server.get("/api/stats")["spans"] == spans:
                time.sleep(0.1)
            reads(server, "large, during ingest", 60)
            sender.kill()


def search() -> None:
    with tempfile.TemporaryDirectory() as data, backtrail(Path(data)) as server:
        loads.post_all(server.port, loads.copies("agent", range(25)), 4)
        runs = server.get("/api/stats")["runs"]
        terms = {"rare": "ticket0000007", "absent": "zzzqqq", "common": "ticket"}
        waits = {
            kind: [timed(partial(server.get, f"/api/runs?q={term}")) for _ in range(7)] for kind, term in terms.items()
        }
        report(
            "search",
            runs=runs,
            peak_mb=server.memory_mb(),
            **{f"{kind}_ms": percentile_ms(seconds, 0.5) for kind, seconds in waits.items()},
        )


def long() -> None:
    """A run of 100,001 spans in the browser, and the detectors on 100,000 steps that have content."""
    with tempfile.TemporaryDirectory() as data:
        with backtrail(Path(data)) as server:
            send(server, "long")
            server.get("/api/stats")
            report(
                "long run's page",
                **json.loads(
                    subprocess.check_output(
                        ["node", loads.HERE / "page.js", f"http://127.0.0.1:{server.port}/runs/last"]
                    )
                ),
            )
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
    from http.server import BaseHTTPRequestHandler, HTTPServer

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

    model = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as data:
        (agent := Path(data) / "agent.toml").write_text(
            "name = 'a'\nmax_turns = 501\nmodel = { provider = 'openai', name = 'm' }\n[[tools]]\nname = 'read'\ncommand = ['cat']"
        )
        env = os.environ | {"BACKTRAIL_DATA": data, "OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1"}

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


if __name__ == "__main__":
    sections = {section.__name__: section for section in (ingest, peers, growth, large, search, long, replay)}
    if not set(sys.argv[1:]) <= set(sections):
        raise SystemExit(__doc__)
    for chosen in sys.argv[1:] or sections:
        sections[chosen]()
