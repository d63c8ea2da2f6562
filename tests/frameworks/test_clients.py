"""Other people's exporters, clients and readers."""

import asyncio
import json
import subprocess
import sys
import urllib.request
from pathlib import Path

import pyarrow.dataset
import pytest
from conftest import BINARY, CORPUS
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from openapi_spec_validator import validate

# The set-ups in which a run is one trace, with nothing beside it.
FRAMEWORKS = sorted(file.parts[-3] for file in CORPUS.glob("*/ok/exchanges.jsonl"))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_live_agent_exports_to_the_server(desk, framework):
    agent = desk.agent(framework)
    desk.start_model()
    desk.serve()
    errors = subprocess.run([*agent, "ok"], env=desk.env, check=True, capture_output=True, text=True).stderr
    expected, run = json.loads((CORPUS / framework / "ok/expected.json").read_text()), desk.json("show", "last")
    assert "export" not in errors.lower()
    assert all(
        run[field] == expected[field] for field in ("model_calls", "input_tokens", "output_tokens", "final_answer")
    )


def test_the_stock_grpc_exporter_works_with_gzip_and_a_token(desk):
    agent = desk.agent("pydantic-ai")
    desk.edit("proto.http.trace_exporter", "proto.grpc.trace_exporter")
    desk.env["BACKTRAIL_TOKEN"] = "sesame"
    desk.start_model()
    grpc = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{desk.serve()}", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    # The agent's own environment has no gRPC exporter, and this one has.
    desk.edit("import sys\nfrom pathlib", f"import sys\nsys.path += {sys.path!r}\nfrom pathlib")
    for token, runs in (("wrong", 0), ("sesame", 1)):
        subprocess.run(
            [*agent, "ok"],
            env=desk.env | grpc | {"OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{token}"},
            check=True,
        )
        assert [run["span_count"] for run in desk.json("runs")["runs"]] == [7] * runs


def call_tools(env, arguments, calls):
    async def talk():
        async with (
            stdio_client(StdioServerParameters(command=BINARY, args=arguments, env=env)) as streams,
            ClientSession(*streams) as session,
        ):
            await session.initialize()
            names = [tool.name for tool in (await session.list_tools()).tools]
            return names, [(await session.call_tool(*call)).content[0].text for call in calls]

    return asyncio.run(talk())


def test_the_official_mcp_client_reads_runs(desk):
    [ok], [loop] = (desk.load("pydantic-ai", scenario)["trace_ids"] for scenario in ("ok", "loop"))
    calls = [
        ("list_runs", {"finding": "any"}),
        ("search", {"text": "急須"}),
        ("outline", {"run": loop}),
        ("read_step", {"run": loop, "step": 3}),
        ("diff", {"a": ok, "b": loop}),
        ("outline", {"run": "/etc/hostname"}),
    ]
    names, answers = call_tools(desk.env, ["mcp"], calls)
    assert set(names) == {name for name, _ in calls}
    wanted = [
        loop[:12],
        ok[:12],
        "Began at step 4",
        "order service unavailable",
        "First divergence at step 1",
        "missing or wrong",
    ]
    assert all(text in answer and len(answer) < 7000 for text, answer in zip(wanted, answers, strict=True)), answers
    assert ok[:12] not in answers[0]


def test_the_stand_in_mcp_server_gives_recorded_results(desk):
    desk.load("pydantic-ai", "ok")
    program = "import os, test_clients as t; print(t.call_tools(dict(os.environ), ['mcp', '--stand-in'], [('lookup_order', {'order_id': 'A-1042'})]))"
    desk.env["PYTHONPATH"] = str(Path(__file__).parent)
    printed = desk.backtrail("replay", "last", "--yes", "--", sys.executable, "-c", program, status=1).stdout
    assert "issue_refund" in printed and "Café teapot" in printed


@pytest.mark.parametrize("transport", ["stdio", "streamable-http"])
def test_the_harness_uses_an_mcp_servers_tools(desk, transport):
    server = [sys.executable, str(Path(__file__).with_name("order_server.py")), transport]
    where = (
        f"command = {json.dumps(server)}"
        if transport == "stdio"
        else f"url = 'http://127.0.0.1:{desk.start(*server).readline().strip()}/mcp'"
    )
    file = desk.folder / "agent.toml"
    file.write_text(
        f"name = 'desk'\nmodel = {{ provider = 'anthropic', name = 'claude-haiku-4-5' }}\n[[mcp_servers]]\nname = 'orders'\n{where}\n"
    )
    desk.start_model()
    assert desk.backtrail("run", file, "Where is my order A-1042?").stdout.startswith("Done, Zoë")
    assert "A-1042 is with the courier" in desk.backtrail("show", "last", "--step=2").stdout
    assert "reproduced" in desk.backtrail("replay", "last", "--agent", file).stderr


@pytest.mark.parametrize("while_serving", [False, True])
def test_parquet_opens_in_an_independent_reader(desk, while_serving):
    if while_serving:
        desk.serve()
    desk.backtrail("import", *(CORPUS / framework for framework in FRAMEWORKS))
    expected = [json.loads(file.read_text()) for name in FRAMEWORKS for file in CORPUS.glob(f"{name}/*/expected.json")]
    desk.backtrail("export", "--parquet", desk.folder / "lake")
    runs, steps, spans = (
        pyarrow.dataset.dataset(desk.folder / "lake" / name, partitioning="hive").to_table().to_pylist()
        for name in ("runs", "steps", "spans")
    )
    assert (len(runs), len(spans)) == (29, sum(run["span_count"] for run in expected))
    assert sum(step["input_tokens"] or 0 for step in steps) == sum(run["input_tokens"] for run in runs) > 0
    assert all(run["day"] == str(run["start_time"].date()) for run in runs) and all(
        isinstance(json.loads(span["attributes"]), dict) for span in spans
    )


def test_the_openapi_description_is_valid(desk):
    desk.serve()
    description = json.load(urllib.request.urlopen(desk.env["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/api/openapi.json"))
    validate(description)
    assert "/api/runs/{id}/steps" in description["paths"]
