"""MLflow and Phoenix on the same workloads. Each is installed under target/bench, and run with its calls home off."""

import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import loads
from measure import REPEATS, Figures, report
from server import Server, folder_mb, free_port
from writing import ingest_once, send

PACKAGES = {
    "mlflow": ["mlflow"],
    "phoenix": ["arize-phoenix", "opentelemetry-sdk<1.45", "opentelemetry-instrumentation>=0.60b0"],
}
# A peer that has not stored everything by then is rated on what it has.
PATIENCE_SECONDS = 60


def installed(peer: str) -> str:
    home, uv = loads.CACHE / peer, [sys.executable, "-m", "uv", "--quiet", "--native-tls"]
    if not (home / "bin" / peer).exists():
        subprocess.run([*uv, "venv", "--allow-existing", str(home)], check=True)
        subprocess.run([*uv, "pip", "install", f"--python={home}", *PACKAGES[peer]], check=True)
    return str(home / "bin" / peer)


def mlflow(data: str, port: int) -> Server:
    stores = [f"--backend-store-uri=sqlite:///{data}/mlflow.db", f"--artifacts-destination={data}"]
    env = {
        "DO_NOT_TRACK": "1",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return Server([installed("mlflow"), "server", f"--port={port}", "--workers=2", *stores], port, "/health", env)


def phoenix(data: str, port: int) -> Server:
    env = {
        "DO_NOT_TRACK": "1",
        "PHOENIX_WORKING_DIR": data,
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(free_port()),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    return Server([installed("phoenix"), "serve"], port, "/healthz", env)


def rate_of(peer: str, server: Server, data: str, name: str) -> Figures:
    """Phoenix acknowledges before it stores, so the clock runs until the rows are there."""
    seconds = send(server, name, "--header=x-mlflow-experiment-id=0")["seconds"]
    began = time.perf_counter()
    with closing(sqlite3.connect(f"{data}/{peer}.db", timeout=60)) as database:
        while True:
            stored, waited = database.execute("SELECT count(*) FROM spans").fetchone()[0], time.perf_counter() - began
            if stored >= loads.spans_in(name) or waited > PATIENCE_SECONDS:
                return {"spans_per_s": stored / (seconds + waited), "stored": stored, "peak_mb": server.memory_mb()}
            time.sleep(0.25)


def peers() -> None:
    """A machine's speed drifts, so Backtrail is measured just before and just after each peer."""

    def ours(name: str) -> list[float]:
        return [ingest_once(name, "protobuf", [])["spans_per_s"] for _ in range(REPEATS)]

    for start, name in ((mlflow, "agent"), (mlflow, "lean"), (phoenix, "agent"), (phoenix, "lean")):
        rates = ours(name)
        with tempfile.TemporaryDirectory() as data:
            with start(data, free_port()) as server:
                figures = rate_of(start.__name__, server, data, name) | {"start_s": server.start_seconds}
            figures["disk_mb"] = folder_mb(Path(data))
        rate = statistics.median(rates + ours(name))
        report(f"{start.__name__}, {name}", **figures, backtrail_spans_per_s=rate, times=rate / figures["spans_per_s"])
