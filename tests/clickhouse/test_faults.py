"""Nodes and ClickHouse are killed with SIGKILL, and nothing acknowledged is lost or doubled."""

import http.client
import random
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cluster import (
    Batch,
    Inbox,
    Node,
    Relay,
    corpus_batches,
    crash_batch,
    in_other_run,
    span_batch,
    trace_id,
)
from support import eventually
from support.clickhouse import Engine

SENDERS = 4
SPANS_PER_RUN = 6
MAX_MADE_UP_RUNS = 700
#: So many batches are acknowledged between one fault and the next.
BATCHES_PER_STAGE = 30
MAX_ATTEMPTS = 600


class Load:
    """Sends as an exporter does: each batch to any node, and again only until it has a 200."""

    def __init__(self, nodes: list[Node]) -> None:
        self.acknowledged: list[Batch] = []
        self.failures = 0
        self.is_ending = False
        self._nodes = nodes
        self._lock = threading.Lock()
        self._unsent = self._batches()

    def send_until_ended(self, seed: int) -> None:
        rng = random.Random(seed)
        while batch := self._next_batch():
            self._send(batch, rng)

    def wait_for_a_stage(self) -> None:
        goal = len(self.acknowledged) + BATCHES_PER_STAGE
        assert eventually(lambda: len(self.acknowledged) >= goal, 90), "ingest did not recover"

    def _batches(self) -> Iterator[Batch]:
        """The corpus, and made-up runs for as long as the faults last."""
        yield from corpus_batches()
        for number in range(MAX_MADE_UP_RUNS):
            if self.is_ending:
                return
            yield from (span_batch(number, span) for span in reversed(range(SPANS_PER_RUN)))

    def _next_batch(self) -> Batch | None:
        with self._lock:
            return next(self._unsent, None)

    def _send(self, batch: Batch, rng: random.Random) -> None:
        for _ in range(MAX_ATTEMPTS):
            try:
                status = rng.choice(self._nodes).send(batch)
            except (OSError, http.client.HTTPException):
                status = None
            if status == 200:
                self.acknowledged.append(batch)
                return
            assert status in (None, 503)
            self.failures += 1
            time.sleep(0.1)
        raise AssertionError("no node took a batch")


def test_what_was_acknowledged_is_there_once(
    start_engine: Callable[..., Engine], start_node: Callable[..., Node]
) -> None:
    engine = start_engine()
    nodes = [start_node(name, f"--clickhouse={engine.url}") for name in ("first", "second")]
    load = Load(nodes)

    with ThreadPoolExecutor(SENDERS) as pool:
        senders = [pool.submit(load.send_until_ended, seed) for seed in range(SENDERS)]
        try:
            for _ in range(2):
                for node in nodes:
                    load.wait_for_a_stage()
                    node.kill()
                    load.wait_for_a_stage()
                    node.start()

                load.wait_for_a_stage()
                engine.kill()
                assert nodes[0].send(load.acknowledged[0]) == 503
                assert eventually(lambda: nodes[1].status_of("/healthz") == 503)
                engine.start()
            load.wait_for_a_stage()
        finally:
            load.is_ending = True
        for sender in senders:
            sender.result()
    assert load.failures > 0

    duckdb = start_node("duckdb")
    for batch in load.acknowledged:
        assert duckdb.send(batch) == 200
    # It has nothing in memory to hide a loss.
    newcomer = start_node("newcomer", f"--clickhouse={engine.url}")
    runs = duckdb.runs()
    assert newcomer.runs() == runs
    for run in runs:
        assert newcomer.records(run) == duckdb.records(run), run


def test_a_dead_nodes_runs_are_analysed_and_its_posts_sent_with_nobody_reading(
    start_engine: Callable[..., Engine], start_node: Callable[..., Node], inbox: Inbox
) -> None:
    engine = start_engine()
    flags = [f"--clickhouse={engine.url}", f"--webhook={inbox.url}", f"--alert={inbox.url}"]
    # The older node is the one that delivers.
    courier, survivor = start_node("courier", *flags), start_node("survivor", *flags)
    inbox.is_open = False
    for number in range(10):
        assert courier.send(crash_batch(number)) == 200
    courier.kill()
    # Some of these fall to the dead node, until its lease ends.
    for number in range(10, 20):
        assert survivor.send(crash_batch(number)) == 200
    inbox.is_open = True

    def is_all_posted() -> bool:
        runs = {post["trace_id"] for post in inbox.posts if "finding" in post}
        has_alert = any(post.get("reason") == "new" for post in inbox.posts)
        return has_alert and runs == {trace_id(number) for number in range(20)}

    assert eventually(is_all_posted, 90)


def test_a_node_that_slept_through_a_sweep_refers_to_no_erased_text(
    start_engine: Callable[..., Engine], start_node: Callable[..., Node]
) -> None:
    engine = start_engine()
    sleeper, sweeper = (start_node(name, f"--clickhouse={engine.url}") for name in ("a", "b"))
    batch = span_batch(0, 1)
    assert sleeper.send(batch) == 200
    assert list(sweeper.runs()) == [trace_id(0)]

    sleeper.signal(signal.SIGSTOP)
    sweeper.open(f"/api/runs/{trace_id(0)}", "DELETE").close()
    assert eventually(lambda: engine.sql("SELECT count() FROM backtrail.blocks") == "0", 90)
    sleeper.signal(signal.SIGCONT)

    assert eventually(lambda: sleeper.send(in_other_run(batch, 0, 1)) == 200)
    [record] = sweeper.records(trace_id(1))
    assert "result 1 of run 0" in record


class Sleeper:
    """A node that can be stopped in the middle of an insert, while the other one sweeps."""

    def __init__(self, engine: Engine, relay: Relay, start_node: Callable[..., Node]) -> None:
        self.sweeper = start_node("sweeper", f"--clickhouse={engine.url}")
        self.node = start_node("sleeper", f"--clickhouse={relay.url}")
        self._engine = engine
        self._relay = relay
        self.is_asleep = threading.Event()
        self._is_swept = threading.Event()

    def sleep_at_insert_into(self, table: str) -> None:
        def hold_up(request: bytes) -> None:
            is_the_insert = b"query=INSERT" in request and f"%60{table}%60".encode() in request
            if is_the_insert and not self.is_asleep.is_set():
                self.node.signal(signal.SIGSTOP)
                self.is_asleep.set()
                self._is_swept.wait(120)

        self._relay.before_request = hold_up

    def sweep_and_wake(self, run: str) -> None:
        assert self.is_asleep.wait(60)
        # The sleeper's share of the analysis falls to whoever reads.
        assert run in self.sweeper.runs()
        self.sweeper.open(f"/api/runs/{run}", "DELETE").close()
        left = "SELECT count() FROM merge(backtrail, '^(placements|deleted)$')"
        assert eventually(lambda: self._engine.sql(left) == "0", 90)
        self._is_swept.set()
        self.node.signal(signal.SIGCONT)


@pytest.fixture
def sleeper(
    start_engine: Callable[..., Engine], start_node: Callable[..., Node]
) -> Iterator[Sleeper]:
    engine = start_engine()
    with closing(Relay(engine)) as relay:
        yield Sleeper(engine, relay, start_node)


def test_a_commit_that_was_held_up_across_a_sweep_is_refused_and_can_be_sent_again(
    sleeper: Sleeper,
) -> None:
    batch = span_batch(0, 1)
    assert sleeper.node.send(batch) == 200
    assert list(sleeper.node.runs()) == [trace_id(0)]

    # This commit names the first run's text, and does not store it again.
    same_text = in_other_run(batch, 0, 1)
    sleeper.sleep_at_insert_into("blocks")
    with ThreadPoolExecutor() as pool:
        status = pool.submit(sleeper.node.send, same_text)
        sleeper.sweep_and_wake(trace_id(0))
        assert status.result() == 503
    assert eventually(lambda: sleeper.node.send(same_text) == 200, 60)

    [record] = sleeper.sweeper.records(trace_id(1))
    assert "result 1 of run 0" in record
    assert list(sleeper.sweeper.runs()) == [trace_id(1)]
    assert len(sleeper.sweeper.json("/api/runs?all=true&q=result+1")["runs"]) == 1


def test_a_summary_that_was_held_up_across_a_sweep_does_not_bring_its_run_back(
    sleeper: Sleeper,
) -> None:
    sleeper.sleep_at_insert_into("runs")
    # The run must fall to the sleeper, so the other node is kept from analysing it first.
    sleeper.sweeper.signal(signal.SIGSTOP)
    assert sleeper.node.send(span_batch(0, 0)) == 200
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(sleeper.node.status_of, "/api/runs")
        assert sleeper.is_asleep.wait(60)
        sleeper.sweeper.signal(signal.SIGCONT)
        sleeper.sweep_and_wake(trace_id(0))
        reading.result()

    assert eventually(lambda: sleeper.node.status_of("/api/runs") == 200, 60)
    assert eventually(lambda: sleeper.node.runs() == sleeper.sweeper.runs() == {}, 60)


def test_requests_under_way_are_given_up_when_clickhouse_hangs(
    start_engine: Callable[..., Engine], start_node: Callable[..., Node]
) -> None:
    engine = start_engine()
    node = start_node("node", f"--clickhouse={engine.url}")

    engine.signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        reads = [pool.submit(node.status_of, path) for path in ("/api/runs", "/", "/problems")]
        writes = [pool.submit(node.send, span_batch(0, span)) for span in range(3)]
        assert [request.result() for request in reads + writes] == [503] * 6
    assert node.status_of("/healthz") == 503

    engine.signal(signal.SIGCONT)
    for span in range(3):
        assert eventually(lambda span=span: node.send(span_batch(0, span)) == 200, 60)
    assert node.runs()[trace_id(0)]["span_count"] == 3
