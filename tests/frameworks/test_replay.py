import json
import re
import shutil
import subprocess

import pytest
from conftest import CORPUS, ROOT

RUNS = sorted(file.parent.relative_to(CORPUS).parts for file in CORPUS.glob("*/*/expected.json"))
FRAMEWORKS = sorted({framework for framework, _ in RUNS})
# Where the recorded prompt does not tie a result to `lookup_order`.
RESULT_NAMED_AS = {
    "smolagents": "user message",
    "openlit": "tool result",
    "semantic-kernel": "result of desk-lookup_order",
}


@pytest.mark.parametrize(("framework", "scenario"), RUNS)
def test_each_run_replays_with_no_model(desk, framework, scenario):
    agent, expected = desk.agent(framework), desk.load(framework, scenario)
    done = desk.backtrail("replay", desk.run, "--yes", "--", *agent, scenario)
    assert f"reproduced: {expected['model_calls']} of {expected['model_calls']} model calls" in done.stderr
    assert expected["final_answer"] in (None, *done.stdout.splitlines()[-1:])
    replay, original = desk.json("show", re.search(r"stored as run (\w+)", done.stderr)[1]), desk.json("show", desk.run)
    assert (replay["parent"]["trace_id"], replay["cost_usd"]) == (original["trace_id"], 0)
    assert all(replay[field] == original[field] for field in ("model_calls", "tool_calls", "final_answer", "outcome"))


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(
    ("old", "new", "where"),
    [
        ("You are a support-desk agent.", "You are a pirate.", "step 1: instructions"),
        ("Café teapot", "Café kettle", "step 3: result of lookup_order (from step 2)"),
    ],
)
def test_a_change_is_caught_at_its_step(desk, framework, old, new, where):
    agent = desk.agent(framework)
    desk.load(framework, "ok")
    desk.edit(old, new)
    if where.startswith("step 3") and framework in RESULT_NAMED_AS:
        where = f"step 3: {RESULT_NAMED_AS[framework]}"
    report = desk.backtrail("replay", desk.run, "--yes", "--", *agent, "ok", status=1).stderr
    assert f"diverged at {where}" in report and re.search(rf"\n  \+ .*{new}", report)


@pytest.mark.parametrize(
    "framework", [*(name for name in FRAMEWORKS if (CORPUS / name / "agent.py").exists()), "vercel-ai"]
)
def test_wrapped_tools_never_run(desk, framework):
    agent = desk.agent(framework)
    desk.load(framework, "ok")
    if framework == "vercel-ai":
        shutil.copy(ROOT / "target/wrappers/backtrail-replay.js", desk.folder / "agent/wrapper.mjs")
        desk.edit("import { z } from 'zod';", "import { z } from 'zod';\nimport { recorded } from './wrapper.mjs';")
        tools = "Object.entries({ lookup_order, issue_refund, send_email })"
        desk.edit(
            "const settings =",
            f"for (const [name, t] of {tools}) t.execute = recorded(name, t.execute);\nconst settings =",
        )
    else:
        desk.edit("import time\n", "import time\nfrom backtrail_replay import recorded\n")
        tools = "lookup_order, issue_refund, send_email"
        desk.edit("TOOLS = {f.", f"{tools} = map(recorded, ({tools}))\nTOOLS = {{f.")
    assert (
        "tool results from the recording: 3" in desk.backtrail("replay", desk.run, "--yes", "--", *agent, "ok").stderr
    )
    assert not (desk.folder / "tools.log").exists()


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("with_program", [True, False])
def test_a_loop_with_its_result_mended_ends_well(desk, framework, with_program):
    program = ["--yes", "--", *desk.agent(framework), "loop"] if with_program else []
    original = desk.load(framework, "loop")["trace_ids"][0]
    desk.start_model()
    done = desk.backtrail("fork", original, "--at=2", "--result=in transit", *program)
    assert done.stdout.splitlines()[-1] == "Order B-7731 is in transit."
    diff = desk.json("diff", original, re.search(r"stored as run (\w+)", done.stderr)[1])
    first = diff["pairs"][diff["first_divergence"]]
    assert (diff["b"]["outcome"], first["a"], first["changes"][-1]["b"]) == ("ok", 2, "in transit"), json.dumps(first)


def test_the_third_turn_of_a_langgraph_thread_replays(desk):
    program = [desk.agent("langgraph-openinference")[0], ROOT / "examples/langgraph_thread.py"]
    desk.start_model()
    desk.serve()
    subprocess.run([*program, "Hello", "Are you open?", "And on Sunday?"], env=desk.env, check=True)
    assert desk.json("show", "last")["task"] == "And on Sunday?"
    assert "reproduced: 1 of 1" in desk.backtrail("replay", "last", "--yes", "--", *program).stderr
