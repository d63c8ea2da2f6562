"""`blame` and `fork --samples`, on runs of 31 steps with a fault planted in one model call."""

import os
import random

import pytest

from provider import OPENAI, Answer, Ending, Failure, calling
from support.workspace import Workspace

TOOL_CALLS = 15
RIGHT_ANSWER = "--expect=answer_contains = '49.90'"
AGENT = """
name = 'clerk'
max_turns = 20
model = { provider = 'openai', name = 'gpt-4o' }

[[tools]]
name = 'read_line'
command = ['cat']
effect = 'read'
"""


class Clerk:
    """Reads a line a turn. It now and then slips, and seldom gets over a slip."""

    SLIP_CHANCE = 0.015
    RECOVERY_CHANCE = 0.1

    def __init__(self, seed, planted_turn):
        self.random = random.Random(seed)
        #: Set while the run is recorded, which then slips at this turn alone and never recovers.
        self.planted_turn = planted_turn

    def __call__(self, request):
        turn = len(request.results)
        is_live = self.planted_turn is None
        if turn < TOOL_CALLS:
            slips = (
                self.random.random() < self.SLIP_CHANCE if is_live else turn == self.planted_turn
            )
            return calling("read_line", line=turn, ledger="archive" if slips else "current")

        recovers = is_live and self.random.random() < self.RECOVERY_CHANCE
        is_misled = request.mentions("archive") and not recovers
        return Answer("You owe 499.00." if is_misled else "You owe 49.90.")


def record(workspace, seed, planted_turn):
    """Returns the provider, whose model is stochastic from now on."""
    clerk = Clerk(seed, planted_turn)
    provider = workspace.start_provider(clerk, OPENAI)
    (workspace.folder / "agent.toml").write_text(AGENT)
    workspace.backtrail("run", "agent.toml", "What do I owe?")
    workspace.backtrail("export", "last", "--output=run.jsonl")
    clerk.planted_turn = None
    provider.requests.clear()
    return provider


def test_the_planted_step_is_found_nine_times_in_ten(tmp_path):
    runs = int(os.environ.get("BLAME_RUNS", "10"))
    right = wrong = forks = 0
    for seed in range(runs):
        planted_turn = seed * 7 % TOOL_CALLS
        (tmp_path / str(seed)).mkdir()
        with Workspace(tmp_path / str(seed)) as workspace:
            record(workspace, seed, planted_turn)
            blame = workspace.json("blame", "run.jsonl", RIGHT_ANSWER, "--no-store")

        assert blame["forks"] <= 40
        forks += blame["forks"]
        right += blame["step"] == 2 * planted_turn + 1
        wrong += blame["step"] not in (None, 2 * planted_turn + 1)

    print(f"{right} right and {wrong} wrong of {runs}, with {forks / runs:.1f} forks a run")
    assert right >= 0.9 * runs


def test_no_step_is_blamed_when_no_fork_ends_well(workspace):
    record(workspace, seed=1, planted_turn=3)

    output = workspace.backtrail("blame", "run.jsonl", "--expect=answer_contains = 'nothing'")

    assert output.stderr.startswith("Budget: up to 40 forks")
    assert output.stdout.startswith("No step stands out")


def test_a_run_that_looks_well_needs_an_expectation(workspace):
    provider = record(workspace, seed=1, planted_turn=3)

    assert "--expect" in workspace.backtrail("blame", "run.jsonl", status=2).stderr
    assert provider.requests == []


def test_samples_stop_at_the_cost_limit(workspace):
    record(workspace, seed=1, planted_turn=3)
    fork = ["fork", "run.jsonl", "--at=1", RIGHT_ANSWER, "--samples=50"]

    sampled = workspace.json(*fork, "--max-cost=0.03")

    assert sampled["stopped_at_cost_limit"]
    assert 0 < sampled["ok"] <= sampled["samples"] < 50
    assert sampled["cost_usd"] <= 0.03
    forks = workspace.json("runs", "--origin=fork")["runs"]
    assert len(forks) == sampled["samples"]


def test_a_model_that_fails_is_no_evidence(workspace):
    provider = record(workspace, seed=1, planted_turn=3)
    provider.script = lambda _: Failure(401, "invalid_request_error", "Incorrect API key")

    output = workspace.backtrail("blame", "run.jsonl", RIGHT_ANSWER, status=2)

    assert "the live model failed 3 forks in a row" in output.stderr
    assert output.stdout == ""


@pytest.mark.parametrize(
    "reply",
    [Answer(""), Answer("You owe", ending=Ending.CUT), Answer("No.", ending=Ending.REFUSED)],
)
def test_a_fork_with_no_whole_answer_does_not_end_well(workspace, reply):
    provider = record(workspace, seed=1, planted_turn=3)
    provider.script = lambda _: reply

    assert workspace.json("fork", "run.jsonl", "--at=31", "--samples=2")["ok"] == 0


def test_a_run_that_meets_the_expectation_has_nothing_to_blame(workspace):
    provider = record(workspace, seed=1, planted_turn=3)

    output = workspace.backtrail("blame", "run.jsonl", "--expect=answer_contains = '499'", status=2)

    assert "no step is to blame" in output.stderr
    assert provider.requests == []


def test_forks_of_an_unpriced_model_still_count_towards_the_limit(workspace):
    record(workspace, seed=1, planted_turn=3)
    fork = ["fork", "run.jsonl", "--at=1", "--model=my-own", "--samples=50", "--max-cost=0.03"]

    sampled = workspace.json(*fork)

    assert 0 < sampled["unpriced_forks"] == sampled["samples"] < 50
