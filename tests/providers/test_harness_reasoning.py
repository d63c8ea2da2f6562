"""A model gets its reasoning back as it gave it, and never where the provider would refuse it."""

import pytest

from provider import Answer, Call, Request, Script, calling, in_order, in_turn, objects_in
from support import assert_fields
from support.bench import CLAUDE, FINAL, GPT
from support.harness import tool

RESPONSES = {"api": "responses"}


def lookups(count: int) -> Script:
    """Thinks, and looks up another order, on each turn. With no tools it is asked for a summary."""
    answers = [
        Answer(
            thinking=f"Now A-{number}.", calls=[Call("lookup_order", {"order_id": f"A-{number}"})]
        )
        for number in range(count)
    ]
    turns = in_order(*answers, FINAL)
    return lambda request: turns(request) if request.tools else Answer("Some were looked up.")


def thoughts_in(request: Request) -> list[str]:
    return [block["thinking"] for block in objects_in(request.context, of_type="thinking")]


def item_ids(request: Request) -> list[str]:
    return [item["id"] for item in request.context if "id" in item]


def test_responses_gets_its_items_back_and_stores_nothing(harness):
    output = harness.run_agent(lookups(2), GPT, {**RESPONSES, "reasoning_effort": "high"})

    harness.assert_answered(output)
    for request in harness.provider.requests:
        assert request.target == "/v1/responses"
        assert_fields(request.body, reasoning={"effort": "high"}, store=False)
    assert item_ids(harness.provider.requests[-1]) == ["rs_0a1f", "fc_0a1f0", "rs_0a2f", "fc_0a2f0"]
    assert_fields(harness.last_run(), model_calls=3, tool_calls=2, input_tokens=300)


def test_a_message_keeps_its_phase(harness):
    content = [{"type": "output_text", "text": "Let me look.", "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
    commentary = {**message, "phase": "commentary"}
    script = in_order(Answer(native=[commentary], calls=[Call("lookup_order", {})]), FINAL)

    harness.assert_answered(harness.run_agent(script, GPT, RESPONSES))

    assert commentary in harness.provider.requests[-1].context


@pytest.mark.parametrize(
    ("edit", "ids"),
    [("--instructions=Be brief.", ["rs_0a1f", "fc_0a1f0"]), ("--model=gpt-4.1", [])],
)
def test_a_fork_sends_reasoning_items_to_their_own_model_only(harness, edit, ids):
    harness.assert_answered(harness.run_agent(lookups(1), GPT, RESPONSES))
    # With no agent file, the recording alone says which API to call.
    for journal in harness.data.glob("journals/*.jsonl"):
        journal.unlink()

    harness.fork("--at=3", edit)

    assert harness.provider.requests[-1].target == "/v1/responses"
    assert item_ids(harness.provider.requests[-1]) == ids


@pytest.mark.parametrize(
    ("model", "fields"),
    [(GPT, {"reasoning_effort": "low"}), (CLAUDE, {"output_config": {"effort": "low"}})],
)
def test_the_effort_has_each_apis_own_name(harness, model, fields):
    harness.assert_answered(harness.run_agent(lookups(1), model, {"reasoning_effort": "low"}))

    for request in harness.provider.requests:
        assert_fields(request.body, **fields)


@pytest.mark.parametrize(
    ("model", "settings", "reasoning"),
    [
        ("deepseek-v4-pro", {}, "reasoning_content"),
        ("gemini-3.1-pro-preview", {}, "thought_signature"),
        (GPT, RESPONSES, "gAAAAABsealed1"),
        (CLAUDE, {}, "Now A-0."),
    ],
)
def test_reasoning_comes_back_from_the_journal(harness, model, settings, reasoning):
    assert harness.run_agent(lookups(2), model, settings, max_turns=1).returncode == 1

    harness.assert_answered(harness.drive("resume", "last", "--max-turns=5"))

    assert harness.provider.requests[-1].mentions(reasoning)


def test_a_server_that_gave_no_reasoning_field_gets_none(harness):
    harness.assert_answered(harness.run_agent(lookups(1)))

    assert set(harness.provider.requests[-1].context[2]) == {"role", "content", "tool_calls"}


def test_thinking_survives_a_long_output(harness):
    output = harness.run_agent(lookups(2), CLAUDE, tools=[tool(shell="cat; seq 20000")])

    harness.assert_answered(output)
    last_request = harness.provider.requests[-1]
    assert "read_output" in [offered["name"] for offered in last_request.tools]
    assert thoughts_in(last_request) == ["Now A-0.", "Now A-1."]


def test_thinking_survives_plans(harness):
    plan = Answer("1. Look it up.", thinking="A plan first.")
    look_up = Answer(thinking="Now the order.", calls=[Call("lookup_order", {})])
    script = in_order(plan, look_up, plan, FINAL)

    harness.assert_answered(
        harness.run_agent(script, CLAUDE, tools=[tool(shell="exit 1")], plan=True)
    )

    assert thoughts_in(harness.provider.requests[-1]) == ["Now the order."]


@pytest.mark.parametrize(("budget", "note"), [(4000, "was cleared"), (1300, "Summary of the work")])
def test_thinking_from_before_the_context_shrank_is_left_out(harness, budget, note):
    parcels = tool(shell='seq -f "parcel-$(wc -l < effects.log)-%g" 150')
    context = {"budget_tokens": budget, "keep_results": 1}

    harness.assert_answered(
        harness.run_agent(lookups(12), CLAUDE, tools=[parcels], context=context)
    )

    last_request = harness.provider.requests[-1]
    assert last_request.mentions(note)
    assert "Now A-0." not in thoughts_in(last_request)


@pytest.mark.parametrize(
    ("edits", "thoughts"),
    [([], 2), (["--instructions=Be brief."], 0), (["--message=1=Is it lost?"], 0)],
)
def test_a_fork_keeps_the_thinking_that_its_edits_leave_valid(harness, edits, thoughts):
    harness.assert_answered(harness.run_agent(lookups(2), CLAUDE))

    harness.fork("--at=5", *edits)

    assert len(thoughts_in(harness.provider.requests[-1])) == thoughts


def test_a_fork_of_a_redacted_run(harness):
    leaks = tool(shell="cat; echo sk-ant-api03-" + "a1B2" * 12)
    harness.assert_answered(harness.run_agent(lookups(2), CLAUDE, tools=[leaks]))

    harness.fork("--at=5")

    assert harness.provider.requests[-1].mentions("[REDACTED:")


def test_a_fork_that_edits_a_sub_agent(harness):
    think = Answer(thinking="The order first.", calls=[Call("lookup_order", {})])
    of_clerk = in_turn(think, FINAL)
    of_parent = in_turn(calling("clerk", task="Find it."), FINAL)
    clerk = {"file": harness.agent_file("clerk", CLAUDE), "description": "Finds orders."}

    def script(request: Request) -> Answer:
        return of_parent(request) if request.mentions("support agent") else of_clerk(request)

    harness.assert_answered(harness.run_agent(script, CLAUDE, agents=[clerk]))

    fork = harness.drive("fork", "last", "--yes", "--at=5", "--instructions=Be brief.")

    assert fork.returncode == 0
    assert harness.provider.requests[-2].mentions("Be brief.")
    assert len(harness.provider.requests[-2].results) == 1


def test_resuming_with_other_instructions(harness):
    assert harness.run_agent(lookups(2), CLAUDE, max_turns=1).returncode == 1
    harness.agent_file("support", CLAUDE, instructions="Be brief.")

    harness.assert_answered(harness.drive("resume", "last", "--allow-changed-agent"))

    assert thoughts_in(harness.provider.requests[-1]) == ["Now A-1."]


def test_another_agent_continues_the_conversation(harness):
    harness.assert_answered(harness.run_agent(lookups(1), CLAUDE))

    output = harness.drive("run", harness.agent_file("clerk", CLAUDE), "Sure?", "--continue=last")

    harness.assert_answered(output)
    assert len(harness.provider.requests[-1].results) == 1


def test_the_instructions_and_the_growing_history_are_cached(harness):
    harness.assert_answered(harness.run_agent(lookups(6), CLAUDE))

    for request in harness.provider.requests:
        assert request.body["system"][-1]["cache_control"] == {"type": "ephemeral"}
        assert request.body["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}
