"""Fixtures that start ClickHouse and nodes, and stop them after the test."""

import base64
import os
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from cluster import Inbox, Node
from support import Workspace
from support.clickhouse import WITHOUT_PROXY, Engine


@pytest.fixture
def start_engine(
    installation_of: Callable[[str], Path], tmp_path: Path
) -> Iterator[Callable[..., Engine]]:
    with ExitStack() as cleanup:

        def start(*flags: str) -> Engine:
            engine = Engine(installation_of("clickhouse"), tmp_path / "clickhouse", *flags)
            cleanup.callback(engine.kill)
            return engine

        yield start


@pytest.fixture
def database(start_engine: Callable[..., Engine]) -> Iterator[str]:
    """The URL of an empty one, on the server in BACKTRAIL_TEST_CLICKHOUSE if that names one."""
    if "BACKTRAIL_TEST_CLICKHOUSE" not in os.environ:
        yield start_engine().url
        return

    server = urlsplit(os.environ["BACKTRAIL_TEST_CLICKHOUSE"])
    name = f"backtrail_test_{uuid.uuid4().hex}"
    yield server._replace(path=name).geturl()

    drop = f"DROP DATABASE IF EXISTS {name}"
    for cluster in parse_qs(server.query).get("cluster", []):
        drop += f" ON CLUSTER `{cluster}`"
    login, _, host = server.netloc.rpartition("@")
    request = urllib.request.Request(f"{server.scheme}://{host}", drop.encode())
    if login:
        request.add_header(
            "Authorization", f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
        )
    WITHOUT_PROXY.open(request).close()


@pytest.fixture
def start_node(workspace: Workspace) -> Iterator[Callable[..., Node]]:
    with ExitStack() as cleanup:

        def start(name: str, *flags: str) -> Node:
            node = Node(workspace, name, *flags)
            cleanup.callback(node.kill)
            return node

        yield start


@pytest.fixture
def inbox() -> Iterator[Inbox]:
    with closing(Inbox()) as inbox:
        yield inbox
