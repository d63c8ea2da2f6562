"""Small agents, written as users write them, and what Backtrail owes each of them.

The model and the services are scripted. The SDKs, instrumentations and exporters are real, and no
agent knows of Backtrail. Everything runs in a network namespace that has only loopback.

With BACKTRAIL_TEST_STORE=clickhouse, the server keeps its runs there.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

import pytest

from support import network
from support.clickhouse import Engine
from support.scenario import Scenario


@pytest.fixture
def scenario(
    tmp_path: Path, installation_of: Callable[[str], Path], cannot_run: Callable[[str], NoReturn]
) -> Iterator[Scenario]:
    if not network.is_isolated():
        cannot_run("scenarios need a network namespace, which this system does not allow")
    with ExitStack() as cleanup, Scenario(tmp_path, installation_of("sdks")) as scenario:
        if os.environ.get("BACKTRAIL_TEST_STORE") == "clickhouse":
            engine = Engine(installation_of("clickhouse"), tmp_path / "clickhouse")
            cleanup.callback(engine.kill)
            scenario.env["BACKTRAIL_CLICKHOUSE"] = engine.url
        yield scenario
