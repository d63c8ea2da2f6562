"""ClickHouse's engine as a server on loopback."""

import subprocess
import urllib.request
from pathlib import Path

from support.paths import ROOT

WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))
PATIENCE_SECONDS = 120


class Engine:
    """`tests/clickhouse/serve.py`. Started again, it has the same data and the same port."""

    def __init__(self, installation: Path, folder: Path, *flags: str) -> None:
        script = ROOT / "tests/clickhouse/serve.py"
        self._command = [str(installation / "bin/python"), str(script), str(folder), *flags]
        self.port = 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        self._process = subprocess.Popen(
            [*self._command, f"--port={self.port}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._process.stdout
        self.port = int(self._process.stdout.readline())

    def sql(self, query: str) -> str:
        with WITHOUT_PROXY.open(self.url, query.encode(), PATIENCE_SECONDS) as response:
            return str(response.read().decode().strip())

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()
