"""A release that crashes for some users is one problem, one alert, and soon a red test."""

from provider import Answer, calling
from support.checks import assert_fields, eventually
from support.scenario import PYTHON_AGENT, TESTS
from support.service import always

ORDERS = {"ann": "NO-4037", "bo": "DE-4074", "cy": "NO-41110", "di": "NO-7"}


def invoice(request):
    if request.results:
        return Answer("Here is your invoice.")
    return calling("vat_rate", order_id=request.body["messages"][-1]["content"].split()[-1])


def deploy(scenario, version):
    resource = f"service.version={version},deployment.environment.name=production"
    scenario.env["OTEL_RESOURCE_ATTRIBUTES"] = resource
    scenario.run(*PYTHON_AGENT, *(f"{user}:{order}" for user, order in ORDERS.items()))


def test_from_the_alert_to_a_red_test(scenario):
    scenario.copy_agent("bad-release")
    scenario.model(invoice)
    slack = scenario.service("SLACK_URL", always({}))
    scenario.serve("--alert", slack.url)
    deploy(scenario, "1.0")
    scenario.edit('"NO": 25', '"NOR": 25')
    deploy(scenario, "1.1")
    scenario.finished_runs(at_least=2 * len(ORDERS))

    [problem] = scenario.json("problems")["problems"]
    assert_fields(problem, kind="crash", runs=3, users=3, versions=["1.1"])
    assert (
        problem["title"] == "invoices crashes in vat_rate: LookupError: no tax region for order #"
    )

    assert eventually(lambda: slack.requests)
    [alert] = slack.requests
    assert alert["url"] == f"{scenario.server_url}/problems/{problem['id']}"
    assert alert["text"].startswith(f"New problem: {problem['title']}")

    detail = scenario.json("problems", problem["id"][:6])
    assert detail["finding"]["exception"]["frames"][0].startswith("vat_rate (")
    run = detail["examples"][0]
    assert_fields(run, version="1.1", environment="production", user_id="di")

    comparison = scenario.json("compare")
    assert comparison["a"]["outcomes"] == {"ok": 4}
    assert comparison["b"]["outcomes"] == {"ok": 1, "error": 3}

    scenario.backtrail("test", TESTS, "--add", run["trace_id"], "--", *PYTHON_AGENT, "di:NO-7")
    scenario.run_tests(status=1)

    # The crash is in the program, so only the program can show whether a fork is rid of it.
    assert "--sealed --" in scenario.backtrail("blame", run["trace_id"], status=2).stderr
    scenario.edit('"NOR": 25', '"NO": 25')
    sealed = ["--sealed", "--run-tool=vat_rate", "--", *PYTHON_AGENT, "di:NO-7"]
    assert (
        "leaves the recording"
        in scenario.backtrail("blame", run["trace_id"], *sealed, status=2).stderr
    )
