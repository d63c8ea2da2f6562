"""Builds a project, one feature a run: build.py 'WHAT TO BUILD'

Kill it at any moment, and start it again. Each run has a job key, so one that was cut short is
resumed, and one that had finished only gives its answer again.
"""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import project

HERE = Path(__file__).parent


def run_job(agent_file: str, task: str, job: str) -> str:
    """The agent's answer, which has passed its verifier."""
    # The prefix keeps this project's jobs apart from those of one built here before.
    if not project.JOB_PREFIX.exists():
        project.save(project.JOB_PREFIX, uuid.uuid4().hex)
    key = f"{project.JOB_PREFIX.read_text()}/{job}"

    result = subprocess.run(
        ["backtrail", "run", HERE / agent_file, "--key", key, "--", task],
        env={**os.environ, "PROJECT": str(project.ROOT)},
        stdout=subprocess.PIPE,
        text=True,
    )
    if result.returncode != 0:
        sys.exit(f"{job} did not finish; start this again to go on with it")
    return result.stdout.strip()


def mark_done(feature_id: str, note: str) -> None:
    """The list is written last, so after a kill this is done again, and must be harmless then."""
    entry = f"- {feature_id}: {note}\n"
    progress = project.PROGRESS.read_text(encoding="utf-8")
    if not progress.endswith(entry):
        project.save(project.PROGRESS, f"{progress.rstrip()}\n{entry}")

    features = project.features()
    for feature in features:
        if feature["id"] == feature_id:
            feature["passes"] = True
    project.save(project.FEATURES, json.dumps(features, indent=2))


def build(goal: str) -> None:
    run_job("initializer.toml", goal, job="plan")
    for feature in project.features():
        if feature["passes"]:
            continue
        task = f"Build {feature['id']}: {feature['description']}"
        note = run_job("coder.toml", task, job=f"feature/{feature['id']}")
        mark_done(feature["id"], note)
        print(f"{feature['id']} passes")
    print(f"Every feature passes, in {project.ROOT}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build(sys.argv[1])
