"""The ClickHouse back end beside DuckDB: disk, rate, pages, and what each query costs ClickHouse.

ClickHouse is its engine behind `tests/clickhouse/serve.py`, whose own CPU time is counted with it.
BENCH_COPIES is the size of the smaller store, in copies of `lean-x10`. The larger is ten times it.
"""

import json
import os
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import loads
from measure import Figures, percentile_ms, report, seconds_to
from reading import measure_pages
from senders import post_all
from server import ROOT, Server, folder_mb, start_backtrail, temporary_folder

# Ten times as many are 10 million spans.
DEFAULT_COPIES = 5
DISK_WORKLOADS = ["agent", "lean", "chat", "prompt", "mixed"]
# A commit takes longer than on DuckDB, so it takes more senders to fill one.
CONNECTIONS = 16
QUERY_REPEATS = 10
SETTLING_SECONDS = 10


class Engine:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"

    def usage(self) -> Figures:
        with urllib.request.urlopen(f"{self.url}/usage") as response:
            return dict(json.load(response))

    def usage_since(self, before: Figures) -> Figures:
        return {name: amount - before[name] for name, amount in self.usage().items()}

    def disk(self) -> Figures:
        """Of the parts in use. A server keeps those that it has merged for some minutes more."""
        query = b"SELECT sum(bytes_on_disk), count() FROM system.parts WHERE active"
        with urllib.request.urlopen(self.url, query) as response:
            size, parts = map(int, response.read().split())
        return {"disk_mb": size / 1e6, "parts": parts}


@contextmanager
def start_cluster(node_count: int) -> Iterator[tuple[Engine, list[Server]]]:
    with temporary_folder() as folder, ExitStack() as stack:
        script = ROOT / "tests/clickhouse/serve.py"
        command = [ROOT / ".venvs/clickhouse/bin/python", script, folder / "clickhouse"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.enter_context(process)
        assert process.stdout
        engine = Engine(int(process.stdout.readline()))

        nodes = []
        for number in range(node_count):
            node = start_backtrail(folder / str(number), f"--clickhouse={engine.url}")
            nodes.append(stack.enter_context(node))
        yield engine, nodes


def measure_clickhouse_disk() -> None:
    for name in DISK_WORKLOADS:
        requests = loads.requests(name)
        with temporary_folder() as data:
            with start_backtrail(data) as server:
                post_all(server.port, requests)
                server.span_count()
            duckdb_mb = folder_mb(data)

        with start_cluster(2) as (engine, nodes), ThreadPoolExecutor() as pool:
            # Requests go to the two in turn, so nearly every trace is split between them.
            sendings = [
                pool.submit(post_all, node.port, requests[number::2])
                for number, node in enumerate(nodes)
            ]
            for sending in sendings:
                sending.result()
            nodes[0].span_count()
            time.sleep(SETTLING_SECONDS)
            report(f"clickhouse, disk, {name}", duckdb_mb=duckdb_mb, **engine.disk())


def measure_clickhouse() -> None:
    copies = int(os.environ.get("BENCH_COPIES", DEFAULT_COPIES))
    with start_cluster(1) as (engine, [node]):
        for name, numbers in [("1x", range(copies)), ("10x", range(copies, 10 * copies))]:
            before = engine.usage()
            figures = fill(node, numbers)
            spent = engine.usage_since(before)
            time.sleep(SETTLING_SECONDS)
            report(
                f"clickhouse, {name}, filling",
                **figures,
                **engine.disk(),
                engine_cpu_s=spent["cpu_seconds"],
                inserts=spent["inserts"],
            )
            measure_queries(engine, node, f"clickhouse, {name}")
        measure_pages(node, "clickhouse, 10x, pages")

    with temporary_folder() as data:
        with start_backtrail(data) as server:
            figures = fill(server, range(10 * copies))
            measure_pages(server, "duckdb, 10x, pages")
        report("duckdb, 10x, filling", **figures, disk_mb=folder_mb(data))


def fill(server: Server, copy_numbers: range) -> Figures:
    spans_before = server.span_count()
    started_at = time.perf_counter()
    waits = post_all(server.port, loads.copies("lean-x10", copy_numbers), connections=CONNECTIONS)
    spans = server.span_count()
    return {
        "spans": spans,
        "spans_per_s": (spans - spans_before) / (time.perf_counter() - started_at),
        "ack_p99_ms": percentile_ms(waits, 99),
    }


def measure_queries(engine: Engine, node: Server, name: str) -> None:
    """What an idle node asks of ClickHouse meanwhile is taken off each query's figures."""
    before = engine.usage()
    time.sleep(SETTLING_SECONDS)
    idle = {key: amount / SETTLING_SECONDS for key, amount in engine.usage_since(before).items()}
    report(
        f"{name}, idle",
        cpu_ms_per_s=1000 * idle["cpu_seconds"],
        rows_read_per_s=idle["rows_read"],
        queries_per_s=idle["queries"],
    )

    runs = node.get_json(f"/api/runs?limit={QUERY_REPEATS}&sort=tokens")["runs"]
    paths_by_query = {
        "list": ["/api/runs"] * QUERY_REPEATS,
        "filtered": ["/api/runs?agent=agent-3&tool=run_tests&outcome=ok"] * QUERY_REPEATS,
        "run": [f"/api/runs/{run['trace_id']}/steps" for run in runs],
        "search": ["/api/runs?q=nowhere-to-be-found"] * QUERY_REPEATS,
        "overview": ["/api/overview"] * QUERY_REPEATS,
        "problems": ["/api/problems"] * QUERY_REPEATS,
    }
    for query, paths in paths_by_query.items():
        before = engine.usage()
        seconds = sum(seconds_to(node.get, path) for path in paths)
        spent = engine.usage_since(before)
        each = {key: (spent[key] - idle[key] * seconds) / len(paths) for key in spent}
        report(
            f"{name}, {query}",
            cpu_ms=1000 * each["cpu_seconds"],
            rows_read=each["rows_read"],
            read_mb=each["bytes_read"] / 1e6,
        )
