"""The benchmark's workloads, in each encoding, and the senders that `send.py` does not cover."""

import asyncio
import base64
import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import workload
from server import Server

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / "target/bench"
SHAPES = {
    "agent": "--runs 200",
    "lean": "--runs 500 --no-content --batch 512",
    "agent-x10": "--runs 2000",
    "lean-x10": "--runs 5000 --no-content --batch 512",
    "long": "--runs 1 --turns 50000 --no-content",
    "single": "--runs 500 --no-content --batch 1",
}


def folder(name: str) -> Path:
    """Made once, and kept."""
    if not (CACHE / name / "summary.txt").exists():
        subprocess.run(
            [sys.executable, HERE / "workload.py", CACHE / name, *SHAPES[name].split()], check=True, capture_output=True
        )
    return CACHE / name


def bodies(name: str) -> Iterator[bytes]:
    return (file.read_bytes() for file in sorted(folder(name).glob("*.pb")))


def spans_in(name: str) -> int:
    return int(json.loads((folder(name) / "summary.txt").read_text())["spans"])


def copies(name: str, numbers: Iterable[int]) -> Iterator[bytes]:
    """The workload again and again under other trace ids, which is far quicker than making more."""
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    def ids(body: bytes) -> set[bytes]:
        return {span.trace_id for span in TracesData.FromString(body).resource_spans[0].scope_spans[0].spans}

    originals = [(body, ids(body)) for body in bodies(name)]
    for number in numbers:
        for body, traces in originals:
            for trace in traces:
                body = body.replace(trace, trace[:12] + number.to_bytes(4))
            yield body


def as_json(body: bytes) -> bytes:
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    request = MessageToDict(TracesData.FromString(body), use_integers_for_enums=True)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span.update(
            {key: base64.b64decode(span[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in span}
        )
    return json.dumps(request).encode()


def post_all(
    port: int, requests: Iterable[bytes], connections: int, media_type: str = "x-protobuf", path: str = "traces"
) -> list[float]:
    """Gives each request's wait. One thread serves all connections, to leave the server its share of the machine."""
    head = f"POST /v1/{path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/{media_type}\r\ncontent-length: ".encode()
    queue, waits = iter(requests), []

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in queue:
            began = time.perf_counter()
            writer.write(b"%s%d\r\n\r\n%s" % (head, len(body), body))
            answer = await reader.readuntil(b"\r\n\r\n")
            if not answer.startswith(b"HTTP/1.1 200"):
                raise SystemExit(answer.decode())
            await reader.readexactly(int(answer.split(b"content-length: ")[1].split()[0]))
            waits.append(time.perf_counter() - began)
        writer.close()

    async def together() -> None:
        await asyncio.gather(*(connection() for _ in range(connections)))

    asyncio.run(together())
    return waits


@contextmanager
def flood(server: Server) -> Iterator[None]:
    """Meanwhile, another process sends up to 20 million `lean` spans as fast as the server takes them."""
    before = server.get("/api/stats")["spans"]
    program = f"import loads; loads.post_all({server.port}, loads.copies('lean-x10', range(100, 200)), 4)"
    with subprocess.Popen([sys.executable, "-c", program], cwd=HERE) as sender:
        try:
            while server.get("/api/stats")["spans"] == before and sender.poll() is None:
                time.sleep(0.1)
            yield
            if sender.poll() is not None:
                raise SystemExit("the sender stopped before the measurement did")
        finally:
            sender.kill()


def grpc_sender(port: int) -> Callable[[list[bytes]], object]:
    import grpc

    export = grpc.insecure_channel(f"127.0.0.1:{port}").unary_unary(
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
    )
    return lambda requests: list(ThreadPoolExecutor(4).map(export, requests))


def history_as(dialect: str, turns: int, runs: int = 40) -> Iterator[tuple[str, bytes]]:
    """Runs that repeat their history in one JSON string, in flattened attributes or in log records."""
    rng = random.Random(1)
    prose, field = workload.Prose(rng), workload.field
    for _ in range(runs):
        trace, now = rng.randbytes(16), workload.START_NS
        history: list[dict[str, Any]] = []
        for _ in range(turns):
            history += [{"role": "assistant", "content": prose(40)}, {"role": "user", "content": prose(170)}]
            span, attributes = rng.randbytes(8), {"gen_ai.operation.name": "chat"}
            if dialect == "json":
                attributes["gen_ai.input.messages"] = json.dumps(history)
            elif dialect == "flattened":
                attributes |= {
                    f"llm.input_messages.{at}.message.{key}": value
                    for at, message in enumerate(history)
                    for key, value in message.items()
                }
            else:
                records = b""
                for message in history:
                    now += rng.randint(20_000, 90_000)
                    body = field(5, field(6, workload.attribute(1, "content", message["content"])))
                    name = field(12, f"gen_ai.{message['role']}.message".encode())
                    records += field(
                        2, b"\x59" + now.to_bytes(8, "little") + body + field(9, trace) + field(10, span) + name
                    )
                yield "logs", workload.request([records])
            now += 10**9
            yield "traces", workload.request([workload.span(trace, span, None, "chat", now, now + 10**8, attributes)])
