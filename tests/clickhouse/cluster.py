"""Nodes in front of ClickHouse, and an address for their posts. All are on loopback."""

import contextlib
import json
import socket
import socketserver
import subprocess
import threading
import urllib.error
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from support import BINARY, CORPUS, Workspace
from support.clickhouse import PATIENCE_SECONDS, WITHOUT_PROXY, Engine


class Batch(NamedTuple):
    """An OTLP request."""

    path: str
    media_type: str
    body: bytes


def corpus_batches() -> list[Batch]:
    batches = []
    for file in sorted(CORPUS.glob("*/*/[0-9]*")):
        _, signal, encoding = file.name.split(".")
        if encoding == "pb":
            batches.append(Batch(f"/v1/{signal}", "application/x-protobuf", file.read_bytes()))
            continue
        bodies = file.read_bytes().splitlines() if encoding == "jsonl" else [file.read_bytes()]
        batches += [Batch(f"/v1/{signal}", "application/json", body) for body in bodies]
    return batches


def trace_id(number: int) -> str:
    return f"{number + 1:032x}"


def span_batch(number: int, span: int, extra: dict[str, str] | None = None, **fields: Any) -> Batch:
    """One span of a made-up run. Span 0 is its root, and the others are calls of tools."""
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "made-up"}
    if span:
        fields["parentSpanId"] = f"{1:016x}"
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": f"tool_{span}",
            "gen_ai.tool.call.result": f"result {span} of run {number}, " * 20,
        }
    attributes |= extra or {}
    fields |= {
        "traceId": trace_id(number),
        "spanId": f"{span + 1:016x}",
        "name": f"span {span}",
        "startTimeUnixNano": str((1_700_000_000 + 100 * number + span) * 10**9),
        "endTimeUnixNano": str((1_700_000_000 + 100 * number + (span or 98) + 1) * 10**9),
        "attributes": [
            {"key": key, "value": {"stringValue": value}} for key, value in attributes.items()
        ],
    }
    body = {"resourceSpans": [{"scopeSpans": [{"spans": [fields]}]}]}
    return Batch("/v1/traces", "application/json", json.dumps(body).encode())


def in_other_run(batch: Batch, number: int, other: int) -> Batch:
    """The same content, under another trace's id."""
    body = batch.body.replace(trace_id(number).encode(), trace_id(other).encode())
    return batch._replace(body=body)


def crash_batch(number: int) -> Batch:
    """A whole run, which ends in an exception."""
    exception = {"key": "exception.type", "value": {"stringValue": "KeyError"}}
    events = [{"name": "exception", "attributes": [exception]}]
    return span_batch(number, 0, status={"code": 2, "message": "KeyError"}, events=events)


def model_call_batch(number: int) -> Batch:
    """A whole run, which gives a million tokens to a model that no list has a price for."""
    call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "home-made",
        "gen_ai.usage.input_tokens": "1000000",
        "gen_ai.usage.output_tokens": "0",
    }
    return span_batch(number, 0, call)


class Relay:
    """Passes requests on to ClickHouse, and shows each to `before_request` first."""

    def __init__(self, engine: Engine) -> None:
        self.before_request: Callable[[bytes], None] = lambda request: None
        relay = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with socket.create_connection(("127.0.0.1", engine.port)) as upstream:
                    answers = (upstream, self.request, lambda answer: None)
                    threading.Thread(target=pass_on, args=answers, daemon=True).start()
                    pass_on(self.request, upstream, lambda sent: relay.before_request(sent))

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def pass_on(source: socket.socket, target: socket.socket, watch: Callable[[bytes], None]) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            watch(data)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class Node:
    """`backtrail serve`. Each start has a new data folder, so it can remember nothing."""

    def __init__(self, workspace: Workspace, name: str, *flags: str) -> None:
        self._workspace = workspace
        self._name = name
        self._flags = flags
        self._starts = 0
        self.log = workspace.folder / f"{name}.log"
        self.start()

    def start(self) -> None:
        self._starts += 1
        self.data = self._workspace.folder / f"{self._name}-{self._starts}"
        command = [str(BINARY), "serve", f"--data={self.data}", "--port=0", "--grpc-port=0"]
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                [*command, *self._flags],
                env=self._workspace.env,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        assert self._process.stdout
        self.greeting = [self._process.stdout.readline() for _ in range(3)]
        assert self.greeting[0], self.log.read_text()
        self.url = self.greeting[0].split()[-1]

    def kill(self) -> None:
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def open(self, path: str, method: str = "GET", body: Any = None) -> Any:
        """An error status raises."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        return WITHOUT_PROXY.open(request, timeout=PATIENCE_SECONDS)

    def get(self, path: str) -> bytes:
        with self.open(path) as response:
            return bytes(response.read())

    def json(self, path: str, method: str = "GET", body: Any = None) -> Any:
        with self.open(path, method, body) as response:
            return json.load(response)

    def status_of(self, path: str, body: bytes | None = None, media_type: str = "") -> int:
        request = urllib.request.Request(self.url + path, body, {"Content-Type": media_type})
        try:
            with WITHOUT_PROXY.open(request, timeout=PATIENCE_SECONDS) as response:
                return int(response.status)
        except urllib.error.HTTPError as error:
            return error.code

    def send(self, batch: Batch) -> int:
        return self.status_of(batch.path, batch.body, batch.media_type)

    def runs(self) -> dict[str, Any]:
        """Every trace's summary, by its id."""
        page = self.json("/api/runs?all=true&limit=1000")
        runs = {run["trace_id"]: run for run in page["runs"]}
        assert page["next"] is None and len(runs) == len(page["runs"])
        return runs

    def records(self, run: str) -> list[str]:
        """What the run's export has, a record a line, whatever order they arrived in."""
        records = []
        for line in self.get(f"/api/runs/{run}/export?format=otlp").splitlines():
            for key, resources in json.loads(line).items():
                records += flattened(key, resources)
        return sorted(records)


def flattened(signal: str, resources: list[Any]) -> list[str]:
    is_spans = signal == "resourceSpans"
    scopes, items = ("scopeSpans", "spans") if is_spans else ("scopeLogs", "logRecords")
    return [
        json.dumps([resource.get("resource"), scope.get("scope"), record])
        for resource in resources
        for scope in resource[scopes]
        for record in scope[items]
    ]


class Inbox:
    """Takes a webhook's posts, while it is open."""

    def __init__(self) -> None:
        self.posts: list[Any] = []
        self.is_open = True
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                is_taken = inbox.is_open
                if is_taken:
                    inbox.posts.append(post)
                self.send_response(200 if is_taken else 503)
                self.end_headers()

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
