"""Commands that die or ask for another try, and the tools of MCP servers."""

import base64

import pytest

from provider import Answer, Call, Request, calling, in_order, objects_in
from support import assert_fields, assert_status
from support.bench import CLAUDE, FINAL, GPT
from support.harness import WAITS_FOR_A_PERSON, tool

REFUND = calling("issue_refund", order_id="A-1042")
PICTURE = base64.b64encode(b"\x89PNG" + bytes(30_000)).decode()
IMAGE = {"type": "image", "mimeType": "image/png", "data": PICTURE}
FOUND = [{"type": "text", "text": "in Rotterdam"}]


@pytest.mark.parametrize(
    "shell", ["sh -c 'kill -KILL $$'; exit $?", "timeout 0.1 sleep 60; exit $?"]
)
def test_a_payment_that_is_killed_behind_a_shell_is_in_doubt(harness, shell):
    refund = tool("issue_refund", shell, "unsafe")

    output = harness.run_agent(in_order(REFUND, REFUND, FINAL), tools=[refund])

    assert_status(output, WAITS_FOR_A_PERSON)
    assert_fields(harness.last_run(), outcome="uncertain")
    assert_status(harness.drive("resume", "last"), WAITS_FOR_A_PERSON)
    assert harness.take_effects() == ["issue_refund"]


@pytest.mark.parametrize("effect", ["read", "idempotent", "unsafe"])
def test_status_75_is_tried_again(harness, effect):
    shell = "[ -e tried ] || { touch tried; exit 75; }; echo receipt-88"

    output = harness.run_agent(in_order(REFUND, FINAL), tools=[tool("issue_refund", shell, effect)])

    harness.assert_answered(output)
    assert len(harness.take_effects()) == 2
    assert harness.provider.requests[-1].mentions("receipt-88")


def test_a_kill_on_the_second_try_gets_no_third(harness):
    shell = "[ -e tried ] || { touch tried; exit 75; }; exit 137"

    output = harness.run_agent(
        in_order(REFUND, FINAL), tools=[tool("issue_refund", shell, "unsafe")]
    )

    assert_status(output, WAITS_FOR_A_PERSON)
    assert len(harness.take_effects()) == 2


def call_each_tool(request: Request) -> Answer:
    if request.results:
        return FINAL
    return Answer(calls=[Call(offered["name"], {}) for offered in request.tools])


def test_names_that_providers_refuse_are_mapped(harness):
    names = ["orders.list", "orders.find", "orders_find", "orders/find", "ü", "x" * 70, "x" * 71]
    server = harness.mcp_server(dict.fromkeys(names, FOUND))

    harness.assert_answered(harness.run_agent(call_each_tool, tools=[], mcp_servers=[server]))

    assert sorted(harness.take_effects()) == sorted(names)
    offered = {one["description"]: one["name"] for one in harness.provider.requests[0].tools}
    assert_fields(offered, **{"orders.list": "orders_list", "orders_find": "orders_find"})


def test_approvals_and_hooks_go_by_the_servers_own_names(harness):
    results = {"orders.cancel": FOUND, "orders.purge": FOUND}
    server = harness.mcp_server(results, approval=["orders.cancel"])
    hooks = {"before_tool": ["sh", "-c", "! grep -qF orders.purge"]}

    output = harness.run_agent(call_each_tool, tools=[], mcp_servers=[server], hooks=hooks)

    assert_status(output, WAITS_FOR_A_PERSON)
    assert harness.take_effects() == []
    harness.assert_answered(harness.drive("approve", "last"))
    assert harness.take_effects() == ["orders.cancel"]


@pytest.mark.parametrize(
    ("model", "settings", "kind"),
    [(CLAUDE, {}, "image"), (GPT, {}, "image_url"), (GPT, {"api": "responses"}, "input_image")],
)
def test_an_image_reaches_the_model_as_one(harness, model, settings, kind):
    server = harness.mcp_server({"show_label": [*FOUND, IMAGE]})
    both = Answer(calls=[Call("show_label", {}), Call("lookup_order", {})])

    harness.assert_answered(
        harness.run_agent(in_order(both, FINAL), model, settings, mcp_servers=[server])
    )

    request = harness.provider.requests[-1]
    [image] = objects_in(request.context, of_type=kind)
    assert PICTURE in str(image)
    assert "in Rotterdam" in str(request.results)
    assert PICTURE[:100] not in str(request.results)


@pytest.mark.parametrize("fault", [{"mimeType": "image/tiff"}, {"data": "not base64"}])
def test_an_image_that_the_provider_would_refuse_is_left_out(harness, fault):
    server = harness.mcp_server({"show_label": [IMAGE | fault]})

    output = harness.run_agent(in_order(calling("show_label"), FINAL), CLAUDE, mcp_servers=[server])

    harness.assert_answered(output)
    assert harness.provider.requests[-1].mentions("cannot be shown")


def test_old_images_are_cleared(harness):
    server = harness.mcp_server({"show_label": [IMAGE]})
    script = in_order(*[calling("show_label", page=page) for page in range(4)], FINAL)
    context = {"budget_tokens": 6000, "keep_results": 1}

    output = harness.run_agent(
        script, CLAUDE, mcp_servers=[server], context=context, stall_guard=False
    )

    harness.assert_answered(output)
    assert len(objects_in(harness.provider.requests[-1].context, of_type="image")) == 1
