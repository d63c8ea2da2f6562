"""Two nodes on ClickHouse show and do what one server on DuckDB does."""

import json
import random
import subprocess
import tarfile
from collections.abc import Callable
from typing import Any

import pyarrow.parquet
import pytest

from cluster import (
    Inbox,
    Node,
    corpus_batches,
    crash_batch,
    in_other_run,
    model_call_batch,
    span_batch,
    trace_id,
)
from support import ROOT, Workspace, eventually
from support.clickhouse import Engine

StartNode = Callable[..., Node]

QUESTIONS = [
    "/api/stats",
    "/api/overview",
    "/api/problems",
    "/api/runs?limit=7",
    "/api/runs?limit=7&sort=cost",
    "/api/runs?limit=7&sort=tokens&order=asc",
    "/api/runs?q=lisbon",
    "/api/runs?q=nowhere-at-all",
    "/api/runs?stalled=true",
    "/api/runs?outcome=error&outcome=turn_cap",
    "/api/runs?attribute=gen_ai.operation.name=chat",
]
PAGES = ["/", "/overview", "/problems", "/conversations", "/versions", "/waiting", "/sql"]
QUERIES = [
    "SELECT * FROM runs ORDER BY ALL",
    "SELECT kind, count(*) FROM findings GROUP BY ALL ORDER BY ALL",
    "SELECT kind, name, count(*) FROM steps GROUP BY ALL ORDER BY ALL",
    "SELECT count(*), sum(length(attributes::VARCHAR)) FROM spans",
]


@pytest.fixture
def nodes(database: str, start_node: StartNode) -> list[Node]:
    return [start_node(name, f"--clickhouse={database}") for name in ("first", "second")]


def comparable(answer: Any) -> Any:
    """Without what may differ: a cursor is opaque, and sums are added up in another order."""
    rounded = json.loads(json.dumps(answer), parse_float=lambda text: round(float(text), 9))
    if "next" in rounded:
        rounded["next"] = rounded["next"] is not None
    return rounded


def test_the_corpus_gives_equal_summaries_exports_and_answers(
    workspace: Workspace, nodes: list[Node], start_node: StartNode
) -> None:
    duckdb = start_node("duckdb")
    rng = random.Random(1)
    for batch in corpus_batches():
        assert duckdb.send(batch) == 200
        # One batch in five goes to both.
        for node in rng.sample(nodes, 2 if rng.random() < 0.2 else 1):
            assert node.send(batch) == 200

    runs = duckdb.runs()
    assert len(runs) >= 79
    assert nodes[0].runs() == runs
    for run in runs:
        for path in (f"/api/runs/{run}/export?format=otlp", f"/api/runs/{run}/steps"):
            assert rng.choice(nodes).get(path) == duckdb.get(path), path

    for path in QUESTIONS:
        assert comparable(rng.choice(nodes).json(path)) == comparable(duckdb.json(path)), path
    for query in QUERIES:
        answers = [node.json("/api/sql", "POST", {"sql": query}) for node in (nodes[1], duckdb)]
        assert answers[0]["rows"] == answers[1]["rows"] != [], query
    for path in [*PAGES, f"/runs/{min(runs)}"]:
        assert nodes[1].status_of(path) == 200, path

    for name, node in [("ours", nodes[0]), ("theirs", duckdb)]:
        workspace.backtrail("export", f"--parquet={name}", f"--url={node.url}")
    for table in ("runs", "findings", "steps", "spans"):
        copies = [workspace.folder / name / table for name in ("ours", "theirs")]
        rows = [pyarrow.parquet.read_table(copy).to_pylist() for copy in copies]
        assert sorted(map(repr, rows[0])) == sorted(map(repr, rows[1])) != [], table


def test_parquet_of_some_runs_copies_no_others(workspace: Workspace, nodes: list[Node]) -> None:
    assert nodes[0].send(span_batch(0, 0)) == 200
    assert nodes[0].send(crash_batch(1)) == 200

    workspace.backtrail("export", "--parquet=failed", "--outcome=error", f"--url={nodes[1].url}")
    runs = pyarrow.parquet.read_table(workspace.folder / "failed/runs")
    assert runs["trace_id"].to_pylist() == [trace_id(1)]

    copy = workspace.folder / "copy"
    copy.mkdir()
    (copy / "backtrail.duckdb").write_bytes(nodes[1].get("/api/backup?partial=true&outcome=error"))
    copied = workspace.json("runs", f"--data={copy}")["runs"]
    assert [run["trace_id"] for run in copied] == [trace_id(1)]

    workspace.backtrail("backup", "whole", f"--data={nodes[1].data}")
    assert len(workspace.json("runs", "--data=whole")["runs"]) == 2


def test_a_page_on_one_node_hears_of_a_run_sent_to_the_other(nodes: list[Node]) -> None:
    # Each run is analysed by one node or the other, so among so many both cases occur.
    unheard = {trace_id(number) for number in range(12)}
    with nodes[1].open("/api/events") as events:
        for number in range(len(unheard)):
            assert nodes[0].send(span_batch(number, 0)) == 200
        for _, line in zip(range(100), events, strict=False):
            if line.startswith(b"data:"):
                unheard -= set(json.loads(line.removeprefix(b"data:"))["runs"])
            if not unheard:
                break
    assert not unheard


def test_notes_pins_and_deletions_show_on_the_other_node(
    workspace: Workspace, nodes: list[Node]
) -> None:
    run = trace_id(0)
    assert nodes[0].send(span_batch(0, 1)) == 200
    assert nodes[0].runs()[run]["span_count"] == 1
    nodes[1].json(f"/api/runs/{run}/notes", "PUT", {"text": "look here"})
    workspace.backtrail("pin", run, f"--url={nodes[1].url}")

    notes = nodes[0].json(f"/api/runs/{run}/notes")
    assert notes["pinned"] and notes["notes"][0]["text"] == "look here"

    workspace.backtrail("delete", run, f"--url={nodes[1].url}")
    assert nodes[0].runs() == {}
    # The first node still has the unfinished run in memory.
    assert nodes[0].send(span_batch(0, 0)) == 200
    assert nodes[0].runs()[run]["span_count"] == 1


def test_retention_spares_a_pin(
    workspace: Workspace, database: str, nodes: list[Node], start_node: StartNode
) -> None:
    for number in range(3):
        assert nodes[number % 2].send(span_batch(number, 0)) == 200
    workspace.backtrail("pin", trace_id(1), f"--url={nodes[0].url}")

    start_node("retaining", f"--clickhouse={database}", "--retention-days=0.000000001")
    assert eventually(lambda: list(nodes[1].runs()) == [trace_id(1)])


def test_nodes_give_a_redacted_text_the_same_digest(database: str, start_node: StartNode) -> None:
    flags = [f"--clickhouse={database}", "--redact=content"]
    first, second = start_node("first", *flags), start_node("second", *flags)
    batch = span_batch(0, 1)
    assert (first.send(batch), second.send(in_other_run(batch, 0, 1))) == (200, 200)

    [one], [other] = first.records(trace_id(0)), first.records(trace_id(1))
    assert "result 1" not in one
    assert one.replace(trace_id(0), trace_id(1)) == other


def test_two_nodes_post_each_finding_and_problem_once(
    database: str, start_node: StartNode, inbox: Inbox
) -> None:
    flags = [f"--clickhouse={database}", f"--webhook={inbox.url}", f"--alert={inbox.url}"]
    nodes = [start_node(name, *flags) for name in ("first", "second")]
    for number in range(10):
        assert nodes[number % 2].send(crash_batch(number)) == 200

    assert eventually(lambda: len({post["id"] for post in inbox.posts}) == 11, 60)
    assert len(inbox.posts) == 11


def test_nodes_go_by_the_prices_of_the_last_one_that_started_with_any(
    workspace: Workspace, database: str, start_node: StartNode
) -> None:
    def start_with(name: str, config: str) -> Node:
        file = workspace.folder / f"{name}.toml"
        file.write_text(config)
        return start_node(name, f"--clickhouse={database}", f"--config={file}")

    def costs(node: Node) -> set[float | None]:
        return {run["cost_usd"] for run in node.runs().values()}

    earlier = start_with("earlier", "")
    for number in range(10):
        assert earlier.send(model_call_batch(number)) == 200
    assert costs(earlier) == {None}

    start_with("priced", "[prices]\nhome-made = { input = 2, output = 0 }").kill()
    assert eventually(lambda: costs(earlier) == {2.0}, 60)
    later = start_with("later", "[limits]\nbody_mb = 8")
    assert later.send(model_call_batch(10)) == 200
    assert costs(later) == {2.0}

    start_with("unpriced", "[prices]")
    assert eventually(lambda: costs(later) == {None}, 60)


def test_a_harness_run_on_one_node_replays_from_the_other(
    workspace: Workspace, nodes: list[Node]
) -> None:
    workspace.serve_demo()
    demo = f"--url={workspace.server_url}"
    run = next(run for run in workspace.json("runs", demo)["runs"] if run["outcome"] == "ok")
    workspace.backtrail("export", run["trace_id"], "--output=run.jsonl", demo)
    workspace.backtrail("import", "run.jsonl", f"--url={nodes[0].url}")

    workspace.backtrail("replay", run["trace_id"], f"--url={nodes[1].url}")


def test_an_approval_stays_with_its_node_and_is_not_lost_while_that_is_stopped(
    workspace: Workspace, database: str, start_node: StartNode
) -> None:
    workspace.start_model()
    with tarfile.open(ROOT / "fixtures/format-3/desk.tar.gz") as desk:
        desk.extractall(workspace.folder, filter="data")
    holder, other = (start_node(name, f"--clickhouse={database}") for name in ("holder", "other"))
    on_holder = f"--data={holder.data}"
    task = "My teapot (order A-1042) arrived broken."
    workspace.attempt(workspace.binary, "run", "agent.toml", task, on_holder)
    [run] = other.runs()
    assert b'value="approve"' in holder.get("/waiting")
    assert b"Waiting on another machine" in other.get("/waiting")

    holder.kill()
    for command in (["runs"], ["delete", run, "--yes"]):
        refusal = workspace.backtrail(*command, on_holder, status=2).stderr
        assert "its node is not running" in refusal
    assert "wait in the journal" in workspace.backtrail("approve", run, on_holder).stderr
    assert other.runs()[run]["outcome"] == "waiting"

    workspace.serve(on_holder, f"--clickhouse={database}")
    assert eventually(lambda: other.runs()[run]["outcome"] == "ok", 60)
    assert (workspace.folder / "ledger").read_text() == "paid\n"


def test_migration_copies_runs_notes_and_pins_and_a_backup_brings_them_back(
    workspace: Workspace, database: str, start_node: StartNode, inbox: Inbox
) -> None:
    duckdb = start_node("duckdb")
    for batch in [*corpus_batches()[:40], crash_batch(0)]:
        assert duckdb.send(batch) == 200
    runs = duckdb.runs()
    duckdb.json(f"/api/runs/{trace_id(0)}/notes", "PUT", {"text": "look here"})
    workspace.backtrail("pin", trace_id(0), f"--url={duckdb.url}")
    notes = duckdb.json(f"/api/runs/{trace_id(0)}/notes")
    records = {run: duckdb.records(run) for run in runs}

    migrate = ["migrate", f"--data={duckdb.data}", f"--clickhouse={database}"]
    assert "stop it first" in workspace.backtrail(*migrate, status=2).stderr
    duckdb.kill()
    output = workspace.backtrail(*migrate)
    assert f"verified {len(runs)} traces, 1 note and 1 pin" in output.stdout
    assert "100%" in output.stderr
    assert f"It had {len(runs)} traces already" in workspace.backtrail(*migrate).stdout

    node = start_node("node", f"--clickhouse={database}", f"--webhook={inbox.url}")
    assert node.runs() == runs
    assert {run: node.records(run) for run in runs} == records
    assert node.json(f"/api/runs/{trace_id(0)}/notes") == notes
    assert node.send(crash_batch(1)) == 200
    assert eventually(lambda: inbox.posts)
    assert [post["trace_id"] for post in inbox.posts] == [trace_id(1)], "old findings are no news"

    workspace.backtrail("backup", "backup", f"--url={node.url}")
    workspace.backtrail("restore", "backup")
    workspace.serve()
    assert workspace.get_json("/api/stats") == node.json("/api/stats")
    assert workspace.get_json(f"/api/runs/{trace_id(0)}/notes") == notes


def test_tls_is_verified_and_credentials_are_never_shown(
    workspace: Workspace, start_engine: Callable[..., Engine], start_node: StartNode
) -> None:
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE".split(),
        cwd=workspace.folder,
        check=True,
        capture_output=True,
    )
    certificate, both = workspace.folder / "cert.pem", workspace.folder / "both.pem"
    both.write_text(certificate.read_text() + (workspace.folder / "key.pem").read_text())
    engine = start_engine(f"--tls={both}", "--login=annika:sesame/open")
    serve = ["serve", "--port=0", "--grpc-port=0"]
    url = f"https://annika:sesame%2Fopen@127.0.0.1:{engine.port}"
    workspace.env |= {"BACKTRAIL_CLICKHOUSE": url, "BACKTRAIL_LOG": "trace"}

    untrusted = workspace.backtrail(*serve, status=2).stderr
    assert "certificate" in untrusted
    workspace.env["SSL_CERT_FILE"] = str(certificate)
    wrong_password = f"--clickhouse={url.replace('open', 'shut')}"
    refused = workspace.backtrail(*serve, wrong_password, status=2).stderr
    assert "Authentication failed" in refused

    node = start_node("node")
    assert node.send(span_batch(0, 0)) == 200
    engine.kill()
    assert node.send(span_batch(1, 0)) == 503
    help_text = workspace.backtrail("serve", "--help").stdout
    shown = untrusted + refused + help_text + "".join(node.greeting) + node.log.read_text()
    assert "annika" not in shown and "sesame" not in shown


def test_a_size_limit_deletes_the_oldest_runs_and_spares_a_pin(
    workspace: Workspace, database: str, nodes: list[Node], start_node: StartNode
) -> None:
    rng = random.Random(1)
    for number in range(20):
        noise = {"noise": rng.randbytes(100_000).hex()}
        assert nodes[number % 2].send(span_batch(number, 0, noise)) == 200
    workspace.backtrail("pin", trace_id(1), f"--url={nodes[0].url}")

    start_node("retaining", f"--clickhouse={database}", "--retention-mb=1")
    assert eventually(lambda: len(nodes[0].runs()) <= 10, 60)
    left = nodes[1].runs()
    assert trace_id(1) in left and trace_id(19) in left and trace_id(0) not in left
