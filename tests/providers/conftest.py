"""The harness, and plain agents on the official SDKs, with a provider that checks every request."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from support.bench import Bench
from support.harness import HarnessBench


@pytest.fixture
def bench(tmp_path: Path, installation_of: Callable[[str], Path]) -> Iterator[Bench]:
    with Bench(tmp_path, installation_of("sdks")) as bench:
        yield bench


@pytest.fixture
def harness(tmp_path: Path) -> Iterator[HarnessBench]:
    with HarnessBench(tmp_path) as bench:
        yield bench
