"""Starts a server on loopback for a benchmark, and measures it."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

BINARY = os.environ.get("BACKTRAIL_BIN", str(Path(__file__).resolve().parent.parent / "target/release/backtrail"))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def folder_mb(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


class Server:
    """A server process with its descendants, ready once `health` answers."""

    def __init__(self, command: list[str], port: int, health: str, env: dict[str, str] | None = None) -> None:
        self.port = port
        began = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            env=os.environ | (env or {}),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        while True:
            try:
                self.fetch(health)
                break
            except OSError:
                if self.process.poll() is not None or time.perf_counter() - began > 180:
                    raise SystemExit(f"{command[0]} did not start") from None
                time.sleep(0.005)
        self.start_seconds = time.perf_counter() - began

    def fetch(self, path: str) -> bytes:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=600) as response:
            return bytes(response.read())

    def get(self, path: str) -> Any:
        return json.loads(self.fetch(path))

    def memory_mb(self, field: str = "VmHWM") -> float:
        """Summed over the server's processes: the peak by default, or `VmRSS` for now."""
        total = 0
        for status in Path("/proc").glob("[0-9]*/status"):
            try:
                if os.getpgid(int(status.parent.name)) == self.process.pid:
                    total += int(status.read_text().split(f"{field}:")[1].split()[0])
            except (OSError, IndexError):
                continue
        return total * 1024 / 1e6

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self.process.pid, 15)
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, 9)


def backtrail(data: Path, *flags: str, grpc_port: int = 0) -> Server:
    port = free_port()
    command = [BINARY, "serve", f"--data={data}", f"--port={port}", f"--grpc-port={grpc_port}", *flags]
    return Server(command, port, "/healthz")
