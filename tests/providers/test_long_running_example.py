"""examples/long-running builds its project, however often it is killed."""

import json
import os
import runpy
import signal
import sys

import pytest

from provider import Answer, Call, Request
from support import ROOT, assert_status

EXAMPLE = ROOT / "examples/long-running"
BUILD = (sys.executable, EXAMPLE / "build.py", "A function that makes a URL slug of a title")
FEATURES = ["lowercase", "hyphens", "punctuation"]
# Two to plan, three for each feature, and two more for the one that is wrong at first.
MODEL_CALLS = 13
MAX_STARTS = 60

next_turn = runpy.run_path(str(EXAMPLE / "scripted_model.py"))["next_turn"]


def the_examples_model(request: Request) -> Answer:
    turn = next_turn(request.context)
    return Answer(turn.text, [Call(name, arguments) for name, arguments in turn.calls])


@pytest.fixture
def example(harness):
    harness.provider.script = the_examples_model
    harness.env["PROJECT"] = "project"
    harness.env["PATH"] = os.pathsep.join([str(harness.folder), harness.env["PATH"]])
    install_backtrail(harness)
    return harness


def install_backtrail(example, afterwards="exit $?"):
    command = example.folder / "backtrail"
    command.write_text(f'#!/bin/sh\n"{example.binary}" "$@"\n{afterwards}\n')
    command.chmod(0o755)


def build_until_done(example):
    """Returns the exit status of each start that did not finish."""
    statuses = []
    while (output := example.attempt(*BUILD)).returncode != 0:
        statuses.append(output.returncode)
        assert len(statuses) < MAX_STARTS, output.stderr
    return statuses


def passing_features(example):
    features = json.loads((example.folder / "project/features.json").read_text())
    return [feature["id"] for feature in features if feature["passes"]]


def assert_built_once(example):
    project = example.folder / "project"
    assert passing_features(example) == FEATURES
    assert runpy.run_path(str(project / "slug.py"))["slugify"]("One,  Two!") == "one-two"
    entries = (project / "progress.md").read_text().split("\n- ")[1:]
    assert [entry.partition(":")[0] for entry in entries] == FEATURES

    example.assert_all_accepted()
    assert len(example.provider.requests) == MODEL_CALLS
    assert any(request.mentions("hello--big-world") for request in example.provider.requests)
    runs = example.json("runs")["runs"]
    assert [run["outcome"] for run in runs] == ["ok"] * 4
    for run in runs:
        example.backtrail("replay", run["trace_id"])


def test_kills_within_runs(example):
    # A resume writes three records of its own, so each start gets a few steps further.
    example.env["BACKTRAIL_CRASH_AFTER"] = "9"

    assert len(build_until_done(example)) >= 8

    del example.env["BACKTRAIL_CRASH_AFTER"]
    assert_built_once(example)


def test_a_kill_after_each_run(example):
    once_for_each_job = 'grep -qxF "$4" jobs.log || { echo "$4" >> jobs.log; kill -KILL $PPID; }'
    install_backtrail(example, afterwards=once_for_each_job)

    assert build_until_done(example) == [-signal.SIGKILL] * 4

    assert_built_once(example)


def test_a_coder_that_rewrites_the_test_gets_nowhere(example):
    def script(request: Request) -> Answer:
        if not request.mentions("Build hyphens"):
            return the_examples_model(request)
        if request.results:
            return Answer("Done.")
        return Answer(calls=[Call("write_file", {"path": "tests/test_hyphens.py", "content": ""})])

    example.provider.script = script

    assert_status(example.attempt(*BUILD), 1)

    assert example.last_run()["stop_reason"] == "verification_failed"
    assert passing_features(example) == ["lowercase"]
