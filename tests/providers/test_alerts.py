"""Posts to a receiver that is away, refuses, or is flooded, across restarts of the server.

Also what else a server makes of many runs: its metrics, and versions side by side.
"""

import json
import time
import urllib.request

import pytest

from support.checks import eventually
from support.service import Refusal, Service, always
from support.workspace import Workspace


def crashed_run(number, message):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "desk"}
    return {
        "traceId": f"{number + 1:032x}",
        "spanId": "00000000000000a1",
        "name": "invoke_agent desk",
        "startTimeUnixNano": time.time_ns(),
        "endTimeUnixNano": time.time_ns(),
        "status": {"code": 2, "message": message},
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }


def send_crashes(workspace, numbers, message="KeyError: order {}"):
    send(workspace, [crashed_run(number, message.format(number)) for number in numbers])


def send(workspace, spans):
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(f"{workspace.server_url}/v1/traces", body, headers)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def metrics(workspace):
    return workspace.get("/metrics").splitlines()


def wait_for_outbox(workspace, posts):
    # Any read lets analysis catch up.
    workspace.get("/api/stats")
    assert eventually(lambda: f"backtrail_outbox_posts {posts}" in metrics(workspace), seconds=120)


@pytest.fixture
def receiver():
    receiver = Service("receiver", always({}))
    yield receiver
    receiver.stop()


def test_no_finding_is_lost_in_a_burst_an_outage_and_a_restart(tmp_path, receiver):
    receiver.responder = always(Refusal(503, "away"))
    with Workspace(tmp_path) as workspace:
        workspace.serve("--webhook", receiver.url)
        send_crashes(workspace, range(1500))
        assert eventually(lambda: len(receiver.requests) >= 2)

    receiver.requests.clear()
    receiver.responder = always({})
    with Workspace(tmp_path) as workspace:
        workspace.serve("--webhook", receiver.url, "--public-url=https://traces.example.com/")
        wait_for_outbox(workspace, 0)

    assert len(receiver.requests) == len({post["trace_id"] for post in receiver.requests}) == 1500
    first = receiver.requests[0]
    assert first["url"] == f"https://traces.example.com{first['path']}"
    assert first["text"].endswith(first["url"])


def test_a_refused_post_is_kept_and_holds_no_other_up(tmp_path, receiver):
    receiver.responder = lambda post: Refusal(400, "no") if "order 0" in post["text"] else {}
    with Workspace(tmp_path) as workspace:
        workspace.serve("--webhook", receiver.url)
        send_crashes(workspace, range(3))

        assert eventually(lambda: len(receiver.requests) == 3)
        wait_for_outbox(workspace, 1)


def test_a_problem_alerts_when_new_and_when_back_but_not_when_muted(tmp_path, receiver):
    def reasons():
        return [post["reason"] for post in receiver.requests]

    with Workspace(tmp_path) as workspace:
        workspace.serve("--alert", receiver.url)
        send_crashes(workspace, range(30), "<!channel> & order {}")
        assert eventually(lambda: reasons() == ["new"])
        assert "&lt;!channel&gt; &amp; order #" in receiver.requests[0]["text"]
        [problem] = workspace.json("problems")["problems"]

        assert workspace.json("problems", problem["id"], "--resolve")["status"] == "resolved"
        assert workspace.json("problems", "--status=unresolved")["problems"] == []
        send_crashes(workspace, [30, 31], "<!channel> & order {}")
        assert eventually(lambda: reasons() == ["new", "regressed"])
        assert workspace.get_json("/api/problems")["problems"][0]["status"] == "regressed"
        wait_for_outbox(workspace, 0)
        workspace.backtrail("problems", problem["id"], "--mute")

    with Workspace(tmp_path) as workspace:
        workspace.serve("--alert", receiver.url)
        send_crashes(workspace, [32], "<!channel> & order {}")
        send_crashes(workspace, [33], "another cause")
        assert eventually(lambda: len(reasons()) >= 3)
        wait_for_outbox(workspace, 0)

    assert reasons() == ["new", "regressed", "new"]
    assert "another cause" in receiver.requests[2]["text"]


def test_metrics_count_each_run_once_and_leave_replays_out(tmp_path):
    with Workspace(tmp_path) as workspace:
        workspace.serve()
        send_crashes(workspace, range(3))
        workspace.get("/api/stats")
        send_crashes(workspace, range(3))
        workspace.start_model()
        (tmp_path / "a.toml").write_text(
            "name = 'a'\nmodel = { provider = 'openai', name = 'gpt-4o' }"
        )
        workspace.attempt(workspace.binary, "run", "a.toml", "Hello")
        workspace.backtrail("replay", "last")

        replay, run, *_ = workspace.json("runs")["runs"]
        assert replay["verdict"] == "reproduced"
        lines = metrics(workspace)

    assert 'backtrail_run_outcomes_total{agent="desk",outcome="error"} 3' in lines
    assert 'backtrail_findings_total{agent="desk",kind="crash"} 3' in lines
    assert f'backtrail_tokens_total{{agent="a",type="input"}} {run["input_tokens"]}' in lines


def test_versions_are_compared_within_an_agent(workspace):
    workspace.serve()
    for number, (agent, version) in enumerate([("desk", "1.1"), ("desk", "1.2"), ("other", "7.3")]):
        run = crashed_run(number, "boom")
        run["startTimeUnixNano"] += number * 10**9
        run["attributes"][1]["value"]["stringValue"] = agent
        run["attributes"].append({"key": "gen_ai.agent.version", "value": {"stringValue": version}})
        send(workspace, [run])

    lines = workspace.backtrail("compare").stdout.splitlines()

    assert lines[0] == "Agents: desk"
    assert lines[2].split() == ["VERSION", "1.1", "1.2"]
    assert lines[-1].endswith("desk crashes: boom")
    assert "no run of the other" in workspace.backtrail("compare", "1.2", "7.3", status=2).stderr
