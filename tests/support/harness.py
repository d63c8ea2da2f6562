"""The harness between the strict provider and real tools."""

import json
import sys

from provider import Json, Script
from support.bench import AGENTS, FINAL, GPT, TASK, TOOL_PARAMETERS, ProviderBench
from support.checks import assert_fields
from support.process import Output, assert_status

FAILED = 1
WAITS_FOR_A_PERSON = 3


class HarnessBench(ProviderBench):
    def agent_file(self, name: str, model: str = GPT, settings: Json = None, **keys: Json) -> str:
        """`settings` go under [model], and `keys` at the top."""
        provider = "anthropic" if model.startswith("claude") else "openai"
        table = {
            "name": name,
            "instructions": f"You are the {name} agent.",
            "model": {"provider": provider, "name": model, **(settings or {})},
            "retries": {"backoff_seconds": 0.01},
            "tools": [tool()],
            **keys,
        }
        (self.folder / f"{name}.toml").write_text("\n".join(toml_pairs(table)))
        return f"{name}.toml"

    def mcp_server(self, results: dict[str, list[Json]], **keys: Json) -> Json:
        """A server whose tools return these blocks. Each tool's description is its name."""
        (self.folder / "mcp.json").write_text(json.dumps(results))
        command = [sys.executable, str(AGENTS / "mcp_server.py"), "mcp.json"]
        effects = dict.fromkeys(results, "read")
        return {"name": "orders", "command": command, "effects": effects, **keys}

    def run_agent(
        self, script: Script, model: str = GPT, settings: Json = None, **keys: Json
    ) -> Output:
        """Runs a new agent file, whatever comes of it."""
        self.provider.script = script
        return self.drive("run", self.agent_file("support", model, settings, **keys), TASK)

    def drive(self, *arguments: str) -> Output:
        """Runs a command that calls the provider, which must accept every request."""
        output = self.attempt(self.binary, *arguments)
        self.assert_all_accepted()
        return output

    def assert_answered(self, output: Output) -> None:
        assert_status(output, 0)
        assert_fields(self.last_run(), outcome="ok", final_answer=FINAL.text)
        self.assert_replays()

    def assert_stopped(self, output: Output, stop_reason: str) -> None:
        assert_status(output, FAILED)
        assert_fields(self.last_run(), outcome="error", stop_reason=stop_reason, final_answer=None)
        self.assert_replays()

    def assert_replays(self) -> None:
        requests_before = len(self.provider.requests)
        self.backtrail("replay", "last")
        assert len(self.provider.requests) == requests_before


def tool(
    name: str = "lookup_order",
    shell: str = "echo held at customs",
    effect: str = "read",
    **keys: Json,
) -> Json:
    """A tool of an agent file. It notes each time that it runs."""
    return {
        "name": name,
        "parameters": TOOL_PARAMETERS.get(name, TOOL_PARAMETERS["lookup_order"]),
        "command": ["sh", "-c", f"echo {name} >> effects.log; {shell}"],
        "effect": effect,
        **keys,
    }


def toml_pairs(table: dict[str, Json]) -> list[str]:
    return [f"{json.dumps(key)} = {toml_value(value)}" for key, value in table.items()]


def toml_value(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(toml_pairs(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return json.dumps(value)
