"""Backtrail as an MCP server and as an MCP client, against the official SDK."""

import json
import sys
from pathlib import Path

import pytest

from mcp_client import call_tools
from support import BINARY

HERE = Path(__file__).parent

# A result must leave room in the context window of the model that reads it.
MAX_RESULT_LENGTH = 7000


def test_the_official_client_reads_runs(workspace):
    good_run = workspace.import_run("pydantic-ai", "ok")
    loop_run = workspace.import_run("pydantic-ai", "loop")
    problem = workspace.json("problems")["problems"][0]
    # Each is a tool, its arguments, and what its result must hold.
    cases = [
        ("list_runs", {"finding": "any"}, loop_run[:12]),
        ("search", {"text": "急須"}, good_run[:12]),
        ("outline", {"run": loop_run}, "Began at step 4"),
        ("read_step", {"run": loop_run, "step": 3}, "order service unavailable"),
        ("diff", {"a": good_run, "b": loop_run}, "First divergence at step 1"),
        (
            "list_problems",
            {"outcome": ["turn_cap", "error"]},
            "repeats the same call of lookup_order",
        ),
        ("read_problem", {"problem": problem["id"]}, f"--add {loop_run[:12]}"),
        ("stack_trace", {"run": loop_run}, "UsageLimitExceeded"),
        ("commands", {"run": loop_run}, f"--data {workspace.data} test tests/agent --add"),
        ("sql", {"sql": "SELECT count(*) + 40 FROM runs"}, "42"),
        ("list_runs", {"status": "failed"}, 'list_runs has no argument "status"'),
        # Unlike a command, a tool must not take a file's path for a run.
        ("outline", {"run": str(workspace.folder / "run.jsonl")}, "missing or wrong"),
    ]
    workspace.backtrail("export", good_run, "--output=run.jsonl")

    calls = [(tool, arguments) for tool, arguments, _ in cases]
    session = call_tools([str(BINARY), "mcp"], workspace.env, calls)

    assert set(session.tool_names) == {tool for tool, _ in calls}
    for (tool, _, expected), result in zip(cases, session.results, strict=True):
        assert expected in result, tool
        assert len(result) < MAX_RESULT_LENGTH, tool
    runs_with_findings = session.results[0]
    assert good_run[:12] not in runs_with_findings


def test_the_stand_in_server_gives_recorded_results(workspace):
    workspace.import_run("pydantic-ai", "ok")
    program = [sys.executable, HERE / "mcp_client.py", BINARY]

    # The program calls no model, so the replay as a whole diverges.
    output = workspace.backtrail("replay", "last", "--yes", "--", *program, status=1)

    session = json.loads(output.stdout)
    assert "issue_refund" in session["tool_names"]
    assert "Café teapot" in session["results"][0]


@pytest.mark.parametrize("transport", ["stdio", "streamable-http"])
def test_the_harness_uses_a_servers_tools(workspace, transport):
    command = [sys.executable, str(HERE / "order_server.py"), transport]
    if transport == "stdio":
        address = f"command = {json.dumps(command)}"
    else:
        address = f"url = '{workspace.start_server(*command)}/mcp'"
    (workspace.folder / "agent.toml").write_text(f"""
        name = 'desk'
        model = {{ provider = 'anthropic', name = 'claude-haiku-4-5' }}

        [[mcp_servers]]
        name = 'orders'
        {address}
    """)
    workspace.start_model()

    output = workspace.backtrail("run", "agent.toml", "Where is my order A-1042?")

    assert output.stdout.startswith("Done, Zoë")
    assert "A-1042 is with the courier" in workspace.backtrail("show", "last", "--step=2").stdout
    assert "reproduced" in workspace.backtrail("replay", "last", "--agent=agent.toml").stderr
