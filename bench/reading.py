"""How fast pages, lists and searches come from a large store."""

import tempfile
import time
from functools import partial
from pathlib import Path

import loads
from measure import percentile_ms, report, timed
from server import Server, backtrail, folder_mb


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
            time.sleep(3)  # Its background work has begun by then.
            report(
                "large, restarted",
                start_s=server.start_seconds,
                idle_mb=server.memory_mb("VmRSS"),
                disk_mb=folder_mb(Path(data)),
            )
            reads(server, "large, at rest", 60)
            with loads.flood(server):
                reads(server, "large, during ingest", 60)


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
