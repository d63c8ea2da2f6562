"""Sub-agents that reach a cap or fail. Every answer here costs 120 tokens."""

import pytest

from provider import Answer, Call, Ending, Failure, Request, Script, calling, in_order, in_turn
from support import assert_fields, assert_status
from support.bench import FINAL, paging
from support.harness import WAITS_FOR_A_PERSON, tool

LIST = calling("list_orders", page=1)
CUT = Answer("There are", ending=Ending.CUT)


def delegating(name: str, times: int = 1) -> Script:
    return in_turn(Answer(calls=[Call(name, {"task": "List every order."})] * times), FINAL)


def by_agent(**scripts: Script) -> Script:
    def script(request: Request) -> Answer:
        [name] = [name for name in scripts if request.mentions(f"You are the {name} agent.")]
        return scripts[name](request)

    return script


def sub_agent(harness, name, **keys):
    file = harness.agent_file(name, tools=[tool("list_orders", "cat", "unsafe")], **keys)
    return {"file": file, "description": "Finds things."}


def test_a_sub_agent_stops_at_the_cap_and_goes_on_under_a_higher_one(harness):
    script = by_agent(support=delegating("clerk"), clerk=paging(6))

    output = harness.run_agent(script, max_tokens=400, agents=[sub_agent(harness, "clerk")])

    harness.assert_stopped(output, "token_cap")
    assert len(harness.provider.requests) == 4
    harness.assert_answered(harness.drive("resume", "last", "--max-tokens=5000"))
    assert len(harness.take_effects()) == 6


def test_a_replay_under_a_higher_cap_diverges(harness):
    script = by_agent(support=delegating("clerk"), clerk=paging(6))
    agents = [sub_agent(harness, "clerk")]
    assert_status(harness.run_agent(script, max_tokens=400, agents=agents), 1)

    higher = harness.agent_file("support", max_tokens=5000, agents=agents)

    harness.backtrail("replay", "last", "--agent", higher, status=1)


def test_sub_agents_side_by_side_share_the_cap(harness):
    script = by_agent(support=delegating("clerk", times=3), clerk=paging(15))

    output = harness.run_agent(script, max_tokens=1200, agents=[sub_agent(harness, "clerk")])

    harness.assert_stopped(output, "token_cap")
    # The two others may each have a call under way when the tenth is answered.
    assert 10 <= len(harness.provider.requests) <= 12


def test_a_sub_agents_own_cap_holds_for_those_below_it(harness):
    script = by_agent(support=delegating("lead"), lead=delegating("clerk", 2), clerk=paging(15))
    lead = sub_agent(harness, "lead", max_tokens=600, agents=[sub_agent(harness, "clerk")])

    harness.assert_answered(harness.run_agent(script, agents=[lead]))

    assert len(harness.provider.requests) == 2 + 600 // 120
    assert harness.provider.requests[-1].mentions("lead stopped: the cap of 600 tokens was reached")


@pytest.mark.parametrize(
    ("failure", "stop_reason"),
    [
        (CUT, "output_cap"),
        (Answer("No.", ending=Ending.REFUSED), "refusal"),
        (Answer(), "empty_reply"),
        (Failure(429, "insufficient_quota", "Pay up.", "insufficient_quota"), "model_error"),
    ],
)
def test_a_model_failure_after_an_effect_stops_the_run(harness, failure, stop_reason):
    script = by_agent(support=delegating("clerk"), clerk=in_order(LIST, failure, failure, FINAL))

    output = harness.run_agent(script, agents=[sub_agent(harness, "clerk")])

    harness.assert_stopped(output, stop_reason)
    harness.assert_stopped(harness.drive("resume", "last"), stop_reason)
    harness.assert_answered(harness.drive("resume", "last"))
    assert harness.take_effects() == ["list_orders"]
    assert len(harness.provider.requests) == 6


def test_a_cut_sub_agent_goes_on_under_a_higher_limit(harness):
    script = by_agent(support=delegating("clerk"), clerk=in_order(LIST, CUT, FINAL))
    clerk = sub_agent(harness, "clerk", settings={"max_output_tokens": 20})
    assert_status(harness.run_agent(script, agents=[clerk]), 1)
    sub_agent(harness, "clerk", settings={"max_output_tokens": 2000})

    harness.assert_answered(harness.drive("resume", "last", "--allow-changed-agent"))

    assert 2000 in harness.provider.requests[-2].body.values()


def test_one_of_several_sub_agents_fails_after_an_effect(harness):
    both = Answer(calls=[Call(name, {"task": "List."}) for name in ["clerk", "aide"]])
    script = by_agent(
        support=in_turn(both, FINAL), clerk=in_order(LIST, CUT, FINAL), aide=paging(2)
    )
    agents = [sub_agent(harness, "clerk"), sub_agent(harness, "aide")]

    harness.assert_stopped(harness.run_agent(script, agents=agents), "output_cap")

    harness.assert_answered(harness.drive("resume", "last"))
    assert len(harness.take_effects()) == 3


def test_a_model_failure_before_any_effect_is_left_to_the_parent(harness):
    script = by_agent(support=delegating("clerk"), clerk=in_order(CUT))

    harness.assert_answered(harness.run_agent(script, agents=[sub_agent(harness, "clerk")]))

    assert harness.provider.requests[-1].mentions("clerk stopped: the model's reply was cut")


def test_the_parent_is_told_of_the_effects_below_a_capped_sub_agent(harness):
    script = by_agent(support=delegating("lead"), lead=delegating("clerk"), clerk=paging(2))
    lead = sub_agent(harness, "lead", max_turns=1, agents=[sub_agent(harness, "clerk")])

    harness.assert_answered(harness.run_agent(script, agents=[lead]))

    told = harness.provider.requests[-1]
    assert told.mentions("It had already made 2 calls with effects.")
    assert told.mentions('- list_orders {"page":1} returned: {"page":1}\n- list_orders {"page":2}')


def test_a_run_that_waits_at_its_cap_is_listed_as_waiting(harness):
    both = Answer(calls=[Call("clerk", {"task": "List."}), Call("issue_refund", {"order_id": "A"})])
    script = by_agent(support=in_turn(both, FINAL), clerk=paging(3))
    refund = tool("issue_refund", "echo paid", "unsafe", approval=True)
    agents = [sub_agent(harness, "clerk")]

    output = harness.run_agent(script, max_tokens=200, tools=[refund], agents=agents)

    assert_status(output, WAITS_FOR_A_PERSON)
    assert_fields(harness.last_run(), outcome="waiting", stop_reason="approval")
    harness.assert_replays()
    harness.assert_stopped(harness.drive("approve", "last"), "token_cap")
    harness.assert_answered(harness.drive("resume", "last", "--max-tokens=5000"))
