"""A refused or unfinished reply is no answer, and an error is retried only if it can pass."""

import pytest

from provider import Answer, Call, Ending, Failure, in_order
from support import assert_fields, assert_status
from support.bench import CLAUDE, FINAL, GPT
from support.harness import tool

each_api = pytest.mark.parametrize(
    ("model", "settings"),
    [(GPT, {}), (GPT, {"api": "responses"}), (CLAUDE, {})],
    ids=["chat", "responses", "messages"],
)
CUT = Answer("The order is held at", ending=Ending.CUT)


@each_api
def test_a_refusal(harness, model, settings):
    script = in_order(Answer("I cannot help with that.", ending=Ending.REFUSED))

    output = harness.run_agent(script, model, settings)

    harness.assert_stopped(output, "refusal")
    assert "I cannot help with that." in output.stderr


def test_a_refusal_with_no_content(harness):
    output = harness.run_agent(in_order(Answer(ending=Ending.REFUSED)), CLAUDE)

    harness.assert_stopped(output, "refusal")


@each_api
def test_no_tool_runs_from_a_cut_reply(harness, model, settings):
    cut = Answer(calls=[Call("issue_refund", {"order_id": "A-10"})], ending=Ending.CUT)
    refund = tool("issue_refund", "echo paid", "unsafe")

    output = harness.run_agent(in_order(cut), model, settings, tools=[refund])

    harness.assert_stopped(output, "output_cap")
    assert harness.take_effects() == []


@each_api
def test_a_cut_answer_is_asked_for_again_under_a_higher_limit(harness, model, settings):
    output = harness.run_agent(in_order(CUT, FINAL), model, {**settings, "max_output_tokens": 20})
    harness.assert_stopped(output, "output_cap")
    assert "--allow-changed-agent" in output.stderr
    harness.agent_file("support", model, {**settings, "max_output_tokens": 2000})

    harness.assert_answered(harness.drive("resume", "last", "--allow-changed-agent"))

    first, second = harness.provider.requests
    assert second.context == first.context
    assert 2000 in second.body.values()


def test_a_cut_plan(harness):
    harness.assert_stopped(harness.run_agent(in_order(CUT, FINAL), plan=True), "output_cap")


def test_claude_has_room_to_think_by_default(harness):
    harness.assert_answered(harness.run_agent(in_order(FINAL), CLAUDE))

    assert harness.provider.requests[0].body["max_tokens"] == 16_000


def test_a_paused_turn_goes_on(harness):
    paused = Answer("Still searching.", thinking="This takes long.", ending=Ending.PAUSED)

    harness.assert_answered(harness.run_agent(in_order(paused, FINAL), CLAUDE))

    sent_back = harness.provider.requests[-1].context[-1]
    assert [block["type"] for block in sent_back["content"]] == ["thinking", "text"]


def test_pauses_count_as_turns(harness):
    paused = Answer("Still searching.", ending=Ending.PAUSED)

    assert_status(harness.run_agent(in_order(paused), CLAUDE, max_turns=3), 1)

    assert_fields(harness.last_run(), stop_reason="turn_cap", model_calls=3)


def test_an_empty_account_is_not_retried(harness):
    broke = Failure(429, "insufficient_quota", "Check your billing.", "insufficient_quota")

    harness.assert_stopped(harness.run_agent(in_order(broke)), "model_error")

    assert len(harness.provider.requests) == 1


def test_a_rate_limit_is_retried(harness):
    limited = Failure(429, "requests", "This minute's quota is used up.", "rate_limit_exceeded")

    harness.assert_answered(harness.run_agent(in_order(limited, limited, FINAL)))


def test_the_query_of_a_base_url_stays_last(harness):
    deployment = "/openai/deployments/desk"
    harness.env["OPENAI_BASE_URL"] = f"{harness.provider.url}{deployment}/?api-version=2024-10-21"

    harness.assert_answered(harness.run_agent(in_order(FINAL)))

    [request] = harness.provider.requests
    assert request.target == f"{deployment}/chat/completions?api-version=2024-10-21"
    assert request.headers["api-key"] == harness.provider.key


def test_anthropic_has_no_responses_api(harness):
    output = harness.run_agent(in_order(FINAL), CLAUDE, {"api": "responses"})

    assert_status(output, 2)
    assert "support.toml:3: anthropic has no Responses API" in output.stderr


def test_a_run_has_the_version_and_environment_of_its_process(harness):
    attributes = "service.version=1.4.0,deployment.environment.name=staging"
    harness.env["OTEL_RESOURCE_ATTRIBUTES"] = attributes

    harness.assert_answered(harness.run_agent(in_order(FINAL)))

    assert_fields(harness.last_run(), version="1.4.0", environment="staging")
