"""Backtrail between the strict provider and a plain agent on the official SDKs."""

import json
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum, auto
from pathlib import Path

from provider import ANTHROPIC, OPENAI, Answer, Json, Request, Script, calling, in_order
from support.checks import eventually, require
from support.paths import BINARY, ROOT
from support.process import Output, assert_status
from support.workspace import Workspace

AGENTS = ROOT / "tests/providers/agents"
# The agent's exit status when a task ends in an error from the provider.
PROVIDER_ERROR_STATUS = 7

GPT = "gpt-5.4"
CLAUDE = "claude-fable-5-1"
TASK = "Where is order A-1042?"
LOOK_UP = calling("lookup_order", order_id="A-1042")
FINAL = Answer("It is held at customs.")
TOOL_PARAMETERS = {
    "lookup_order": {"type": "object", "properties": {"order_id": {"type": "string"}}},
    "list_orders": {"type": "object", "properties": {"page": {"type": "integer"}}},
}

Command = list[str]


class Api(StrEnum):
    CHAT = auto()
    RESPONSES = auto()
    MESSAGES = auto()


class Instrumentation(StrEnum):
    OPENINFERENCE = auto()
    OPENLLMETRY = auto()


class ProviderBench(Workspace):
    """A workspace whose commands call the strict provider."""

    patience_seconds = 120

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.provider = self.start_provider(in_order(FINAL), OPENAI, ANTHROPIC)

    def last_run(self) -> Json:
        return self.json("show", "last")

    def take_effects(self) -> list[str]:
        """The tools that have run since this was last asked."""
        log = self.folder / "effects.log"
        if not log.exists():
            return []
        tools = log.read_text().split()
        log.unlink()
        return tools

    def assert_all_accepted(self) -> None:
        assert self.provider.rejections == []

    def fork(self, *arguments: str) -> None:
        """Forks the last run. The provider must accept one live request, whose answer ends it."""
        self.provider.script = in_order(FINAL)
        requests_before = len(self.provider.requests)

        output = self.attempt(BINARY, "fork", "last", "--yes", *arguments)

        self.assert_all_accepted()
        assert_status(output, 0)
        assert len(self.provider.requests) == requests_before + 1


class Bench(ProviderBench):
    def __init__(self, folder: Path, sdks: Path) -> None:
        super().__init__(folder)
        self._python = sdks / "bin/python"

    # Setting up

    def agent(
        self,
        api: Api,
        options: Json = None,
        *,
        traced_by: Instrumentation | None = None,
        **spec: Json,
    ) -> Command:
        """`options` go to the SDK on each call. `Spec` in agents/agent.py explains the rest."""
        usual_options = {
            "model": CLAUDE if api is Api.MESSAGES else GPT,
            "tools": [tool_definition(api, name) for name in TOOL_PARAMETERS],
        }
        spec = {"api": api, "tasks": [TASK], "options": usual_options | (options or {}), **spec}
        (self.folder / "spec.json").write_text(json.dumps(spec))

        if traced_by is None:
            return [str(self._python), str(AGENTS / "agent.py"), "spec.json"]
        sdk = "anthropic" if api is Api.MESSAGES else "openai"
        return [str(self._python), str(AGENTS / "traced.py"), "spec.json", traced_by, sdk]

    def run_directly(self, agent: Command, script: Script, status: int = 0) -> Output:
        """Runs an agent against the provider alone, so a failure here is not Backtrail's."""
        self.provider.script = script
        output = self.attempt("env", f"OTEL_EXPORTER_OTLP_ENDPOINT={self.provider.url}", *agent)
        require(not self.provider.rejections, f"the provider says {self.provider.rejections}")
        require(output.returncode == status, f"exit {output.returncode}: {output.stderr}")
        self.take_effects()
        return output

    def store_run(
        self, agent: Command, script: Script, *, holds: Sequence[str], status: int = 0
    ) -> Output:
        """Runs a traced agent and imports its trace, which must hold what the test relies on."""
        output = self.run_directly(agent, script, status)
        trace = b"".join(self.provider.traces)
        for text in holds:
            require(text.encode() in trace, f"the trace does not hold {text!r}")

        for index, batch in enumerate(self.provider.traces):
            file = self.folder / f"trace-{index}.pb"
            file.write_bytes(batch)
            self.backtrail("import", file)
        return output

    def start_gateway(self, settings: str = "") -> None:
        """Starts `serve` with these lines under [gateway], and points later agents at it."""
        url = self.provider.url
        config = self.folder / "config.toml"
        config.write_text(
            f"[gateway]\nopenai_url = '{url}/v1'\nanthropic_url = '{url}'\n{settings}"
        )
        self.gateway_url = self.serve_gateway("--config", config)
        for vendor in OPENAI, ANTHROPIC:
            self.env |= vendor.variables(self.gateway_url, self.provider.key)

    # Checking

    def assert_runs(self, count: int, **expected: Json) -> list[Json]:
        """Waits for the store to list that many runs, each with these fields."""

        def listed() -> list[Json]:
            runs = self.get_json("/api/runs?limit=200")["runs"]
            return [{name: run[name] for name in expected} for run in runs]

        eventually(lambda: listed() == [expected] * count)
        assert listed() == [expected] * count
        return list(self.get_json("/api/runs?limit=200")["runs"])

    def assert_replays_alike(self, agent: Command, original: Output) -> None:
        """With the provider down, the last run replays, and the SDK hands the program the same."""
        self.provider.is_down = True
        requests_before = len(self.provider.requests)

        replayed = self.backtrail("replay", "last", "--yes", "--", *agent)

        assert transcripts(replayed) == transcripts(original)
        assert len(self.provider.requests) == requests_before


def paging(pages: int) -> Script:
    """Asks for one page after another, and then answers."""

    def script(request: Request) -> Answer:
        if len(request.results) < pages:
            return calling("list_orders", page=len(request.results) + 1)
        return FINAL

    return script


def tool_definition(api: Api, name: str) -> Json:
    described = {"name": name, "description": name}
    parameters = TOOL_PARAMETERS[name]
    match api:
        case Api.CHAT:
            return {"type": "function", "function": {**described, "parameters": parameters}}
        case Api.RESPONSES:
            return {"type": "function", **described, "parameters": parameters}
        case Api.MESSAGES:
            return {**described, "input_schema": parameters}


def transcripts(output: Output) -> list[list[Json]]:
    """For each task of the agent, all that the SDK handed it."""
    lines = [line for line in output.stdout.splitlines() if line.startswith("[{")]
    return [essentials(json.loads(line)) for line in lines]


def essentials(value: Json) -> Json:
    """Leaves out what a trace need not keep: empty fields, and the spacing of tools' arguments."""
    if isinstance(value, list):
        return [essentials(item) for item in value]
    if not isinstance(value, dict):
        return value

    fields = dict(value)
    if isinstance(fields.get("arguments"), str):
        with suppress(ValueError):
            fields["arguments"] = json.loads(fields["arguments"])
    empty_values: list[Json] = [None, "", [], {}]
    return {name: essentials(field) for name, field in fields.items() if field not in empty_values}
