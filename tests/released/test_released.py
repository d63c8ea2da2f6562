"""What a release offered still works, and what it stored still opens."""

import json

import pytest

from interface import list_interface, unpack
from support.paths import ROOT

LISTINGS = [*ROOT.glob("tests/released/*/interface.json"), *ROOT.glob("fixtures/*/interface.json")]
RELEASES = sorted(listing.parent for listing in LISTINGS)

# The task of the finished job in `desk.tar.gz`, and the refund's id in both jobs' answers.
TASK = "My teapot (order A-1042) arrived broken."
REFUND_ID = "R-5521"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def desk(workspace, release):
    """The release's agent and jobs. The agent's refund tool appends a line to `ledger`."""
    unpack(release / "desk.tar.gz", workspace.folder)
    workspace.start_model()
    return workspace


def test_nothing_of_the_interface_or_the_data_is_lost(release):
    promised = set(json.loads((release / "interface.json").read_text()))
    assert promised

    lost = promised - list_interface(release)

    assert not lost, "\n".join(sorted(lost))


def test_recorded_tests_still_pass(desk):
    # Help does not list `--yes` here, so the interface's list cannot cover it.
    output = desk.backtrail("test", ".", "--yes")

    assert "4 passed, 0 failed" in output.stdout


def test_the_unlisted_alias_of_result_still_works(desk):
    output = desk.backtrail("fork", "stalled.jsonl", "--at=2", "--tool-result=in transit")

    assert output.stdout == "Order B-7731 is in transit.\n"


def test_a_finished_job_answers_without_paying_again(desk):
    output = desk.backtrail("run", "agent.toml", TASK, "--key=finished")

    assert REFUND_ID in output.stdout
    assert not (desk.folder / "ledger").exists()


def test_a_waiting_job_pays_once(desk):
    [waiting] = desk.json("runs", "--outcome=waiting")["runs"]

    output = desk.backtrail("approve", waiting["trace_id"], "--agent=agent.toml")

    assert REFUND_ID in output.stdout
    assert (desk.folder / "ledger").read_text() == "paid\n"
