"""A cap on tokens holds for sub-agents. Every answer here costs 120."""

from provider import Answer, Call, Request, Script, in_turn
from support import assert_status
from support.bench import FINAL, paging
from support.harness import tool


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
