"""What a server's retention does to the harness's runs and journals."""

from provider import calling, in_turn
from support import assert_status, eventually
from support.bench import FINAL
from support.harness import WAITS_FOR_A_PERSON, tool

A_MOMENT_IN_DAYS = "0.000000001"


def start_job(harness, key, shell="echo paid", **keys):
    harness.provider.script = in_turn(calling("issue_refund"), FINAL)
    file = harness.agent_file(key, tools=[tool("issue_refund", shell, "unsafe", **keys)])
    return harness.drive("run", file, "Refund it.", f"--key={key}")


def run_of(output):
    return output.stderr.split()[1]


def journals(harness):
    return {journal.stem for journal in harness.data.glob("journals/*.jsonl")}


def serve_with(harness, retention):
    (harness.folder / "config.toml").write_text(f"[retention]\n{retention}")
    harness.serve("--config=config.toml")
    del harness.env["OTEL_EXPORTER_OTLP_ENDPOINT"]


def test_only_finished_journals_expire_and_their_jobs_never_run_again(harness):
    finished = run_of(start_job(harness, "finished"))
    pinned = run_of(start_job(harness, "pinned"))
    harness.backtrail("pin", pinned)
    waiting = run_of(start_job(harness, "waiting", approval=True))
    crashed = run_of(start_job(harness, "crashed", "kill -KILL $PPID"))
    harness.take_effects()

    serve_with(harness, f"journal_days = {A_MOMENT_IN_DAYS}")

    assert eventually(lambda: finished not in journals(harness))
    again = start_job(harness, "finished")
    assert_status(again, 2)
    assert f"run {finished} ended as ok, and its journal has expired" in again.stderr
    assert harness.take_effects() == []
    assert journals(harness) == {pinned, waiting, crashed}
    assert harness.json("show", finished)["outcome"] == "ok"


def test_the_trace_of_a_run_that_waits_for_a_person_is_kept(harness):
    start_job(harness, "finished")
    waiting = start_job(harness, "waiting", approval=True)
    in_doubt = start_job(harness, "in-doubt", "exit 137")
    crashed = start_job(harness, "crashed", "sleep 1; kill -KILL $PPID")
    elsewhere = start_job(harness, "elsewhere", approval=True)
    assert_status(elsewhere, WAITS_FOR_A_PERSON)
    (harness.data / f"journals/{run_of(elsewhere)}.jsonl").unlink()

    serve_with(harness, f"days = {A_MOMENT_IN_DAYS}")

    def listed():
        return {run["trace_id"] for run in harness.get_json("/api/runs")["runs"]}

    kept = {run_of(output) for output in (waiting, in_doubt, crashed, elsewhere)}
    assert eventually(lambda: listed() == kept)
    assert len(journals(harness)) == 4


def test_journals_must_be_kept_for_some_time(harness):
    (harness.folder / "config.toml").write_text("[retention]\njournal_days = 0")

    output = harness.backtrail("runs", "--config=config.toml", status=2)

    assert "retention.journal_days is out of range" in output.stderr
