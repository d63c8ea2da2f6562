"""Real frameworks against the real binary. Agents that `install` has not set up are skipped."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ROOT / "fixtures/corpus"
BINARY = os.environ.get("BACKTRAIL_BIN", str(ROOT / "target/debug/backtrail"))
OFFLINE = dict(
    line.split("=", 1) for line in (CORPUS / "tools/offline.env").read_text().splitlines() if line[:1].isupper()
)


class Desk:
    """A data folder, and a copy of the corpus agents that a test may edit."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.env = (
            os.environ | OFFLINE | {"BACKTRAIL_DATA": str(folder / "data"), "DESK_TOOL_LOG": str(folder / "tools.log")}
        )
        shutil.copytree(CORPUS / "tools", folder / "tools")
        shutil.copy(ROOT / "wrappers/backtrail_replay.py", folder / "tools")

    def backtrail(self, *arguments, status=0):
        done = subprocess.run(
            [BINARY, *map(str, arguments)],
            env=self.env,
            capture_output=True,
            text=True,
            timeout=300,
            stdin=subprocess.DEVNULL,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.backtrail(*arguments, "--json").stdout)

    def load(self, framework, scenario):
        """Imports a run's OTLP files alone, and gives its ground truth."""
        self.backtrail("import", *sorted((CORPUS / framework / scenario).glob("[0-9]*")))
        expected = json.loads((CORPUS / framework / scenario / "expected.json").read_text())
        self.run = expected["trace_ids"][0]
        return expected

    def agent(self, framework):
        """The command of a framework's agent, without its scenario."""
        installed = ROOT / ".venvs" / framework
        if not installed.exists():
            pytest.skip(f"{framework} is not installed")
        [source] = (CORPUS / framework).glob("agent.*")
        (self.folder / "agent").mkdir()
        program = shutil.copy(source, self.folder / "agent")
        if source.suffix == ".py":
            return [str(installed / "bin/python"), program]
        (self.folder / "agent/node_modules").symlink_to(installed / "node_modules")
        return ["node", program]

    def edit(self, old, new):
        files = [
            file
            for file in [*self.folder.glob("agent/agent.*"), self.folder / "tools/desk.py"]
            if old in file.read_text()
        ]
        assert files, old
        for file in files:
            file.write_text(file.read_text().replace(old, new))

    def start(self, *command):
        self.processes.append(subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True))
        return self.processes[-1].stdout

    def start_model(self):
        url = f"http://127.0.0.1:{self.start(sys.executable, CORPUS / 'tools/mock_model.py').readline().strip()}"
        self.env |= {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}

    def serve(self):
        """Starts a server, points exporters at it, and gives its gRPC address."""
        greeting = self.start(BINARY, "serve", "--port=0", "--grpc-port=0")
        self.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = greeting.readline().split()[-1]
        return greeting.readline().split()[-1]


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    yield desk
    for process in desk.processes:
        process.terminate()
        process.wait()
