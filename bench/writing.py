"""How fast spans go in, and how much disk they take."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import loads
from measure import REPEATS, Figures, report, timed
from server import Server, backtrail, folder_mb, free_port


def send(server: Server, name: str, *flags: str) -> Any:
    command = [sys.executable, str(loads.HERE / "send.py"), str(loads.folder(name)), f"--port={server.port}", *flags]
    return json.loads(subprocess.check_output(command))


def ingest_once(name: str, how: str, requests: list[bytes]) -> Figures:
    """The clock stops when every span's run is analysed and listed."""
    with tempfile.TemporaryDirectory() as data:
        grpc_port = free_port()
        with backtrail(Path(data), grpc_port=grpc_port) as server:
            figures = {"start_s": server.start_seconds, "idle_mb": server.memory_mb("VmRSS")}
            if how == "protobuf":
                sent = send(server, name)
                seconds, figures["ack_p99_ms"] = sent["seconds"], sent["ack_p99_ms"]
            elif how == "grpc":
                sender = loads.grpc_sender(grpc_port)
                seconds = timed(lambda: sender(requests))
            else:
                connections, media_type = (4, "json") if how == "json" else (64, "x-protobuf")
                seconds = timed(lambda: loads.post_all(server.port, requests, connections, media_type))
            seconds += timed(lambda: server.get("/api/stats"))
            if server.get("/api/stats")["spans"] != loads.spans_in(name):
                raise SystemExit("spans are missing")
            figures |= {"spans_per_s": loads.spans_in(name) / seconds, "peak_mb": server.memory_mb()}
        return figures | {"disk_mb": folder_mb(Path(data))}


def ingest() -> None:
    cases = [(name, "protobuf") for name in ("agent", "lean", "agent-x10", "lean-x10", "long")]
    cases += [("single", "64 connections")]
    cases += [(name, how) for how in ("grpc", "json") for name in ("agent", "lean")]
    for name, how in cases:
        bodies = [] if how == "protobuf" else loads.bodies(name)
        requests = [loads.as_json(body) if how == "json" else body for body in bodies]
        runs = [ingest_once(name, how, requests) for _ in range(REPEATS)]
        report(f"{name}, {how}", **{key: statistics.median(run[key] for run in runs) for key in runs[0]})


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
