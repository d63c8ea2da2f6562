"""In a sealed fork the model is live, and the tools still are not."""

import json

from provider import Answer, Ending, calling, in_order
from support.checks import assert_fields
from support.service import always


def refund_in_full(request):
    if not request.results:
        return calling("lookup_order", order_id="A-1042")
    if len(request.results) == 1:
        order = json.loads(request.results[0]["content"])
        return calling("issue_refund", order_id="A-1042", amount=order["total"])
    if request.mentions("R-5521"):
        return Answer("Refunded.")
    return Answer("I could not refund you.")


def test_a_call_with_unseen_arguments_neither_runs_nor_gets_another_calls_result(scenario):
    scenario.copy_agent("fork-unseen-arguments")
    model = scenario.model(refund_in_full)
    scenario.service("ORDERS_URL", always({"total": 49.5}))
    scenario.service("PAYMENTS_URL", always({"refund_id": "R-5521"}))
    run = scenario.record(holds=["total", "R-5521"])
    model.requests.clear()

    edit = ["--at", "2", "--result", '{"total": 499.5}']
    with scenario.no_effects(except_on=model):
        output = scenario.backtrail("fork", run.id, *edit, "--sealed", "--", *run.command)

    assert "Paying" not in output.stdout
    assert model.rejections == []
    assert len(model.requests) == 2
    assert model.requests[0].mentions("499.5")
    assert "I could not refund you." in output.stdout


def test_a_sample_that_the_model_refuses_does_not_end_well_though_the_program_exits_0(scenario):
    scenario.copy_agent("fork-unseen-arguments")
    model = scenario.model(refund_in_full)
    scenario.service("ORDERS_URL", always({"total": 49.5}))
    scenario.service("PAYMENTS_URL", always({"refund_id": "R-5521"}))
    run = scenario.record(holds=["total", "R-5521"])
    model.script = in_order(Answer("Refunded."), Answer("No.", ending=Ending.REFUSED))

    with scenario.no_effects(except_on=model):
        flags = ["--at=5", "--samples=2", "--json", "--sealed"]
        output = scenario.backtrail("fork", run.id, *flags, "--", *run.command)

    assert_fields(json.loads(output.stdout), samples=2, ok=1)
