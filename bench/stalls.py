#!/usr/bin/env python3
"""Scores stall detection on labelled runs, through real ingestion.

    stalls.py FOLDER

FOLDER holds `runs.jsonl`, and `to_otlp.py`, which turns it into traces. For the held-out score, the
thresholds are chosen again without each source in turn, and scored on that source alone.
"""

import hashlib
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from server import BINARY

Thresholds = tuple[int, int, int]
DEFAULTS: Thresholds = (4, 3, 6)


def flagged(data: Path, thresholds: Thresholds) -> set[str]:
    (data / "config.toml").write_text(
        "[detectors]\nattempts = {}\ncycle_rounds = {}\nstale_calls = {}\n".format(*thresholds)
    )
    listed = subprocess.check_output([BINARY, f"--data={data}", "runs", "--stalled", "--limit=10000", "--json"])
    return {run["trace_id"] for run in json.loads(listed)["runs"]}


def f1(found: set[str], stalled: set[str]) -> float:
    return 2 * len(found & stalled) / max(1, len(found) + len(stalled))


def score(name: str, found: set[str], stalled: set[str]) -> None:
    hits = len(found & stalled)
    print(
        f"{name:24} TP {hits:3}  FP {len(found) - hits:2}  FN {len(stalled) - hits:2}  "
        f"precision {hits / max(1, len(found)):.2f}  recall {hits / max(1, len(stalled)):.2f}"
    )


def main(folder: Path) -> None:
    runs = {
        hashlib.sha256(run["id"].encode()).hexdigest()[:32]: run
        for run in map(json.loads, (folder / "runs.jsonl").open())
    }
    stalled = {trace for trace, run in runs.items() if run["stalled"]}
    with tempfile.TemporaryDirectory() as data:
        traces = subprocess.check_output([sys.executable, folder / "to_otlp.py", folder / "runs.jsonl"])
        subprocess.run([BINARY, f"--data={data}", "import"], input=traces, check=True)
        grid = itertools.product((3, 4, 5), (2, 3, 4), (4, 6, 8))
        found = {thresholds: flagged(Path(data), thresholds) for thresholds in grid}
    score("defaults", found[DEFAULTS], stalled)
    held_out: set[str] = set()
    for source in sorted({run["source"] for run in runs.values()}):
        own = {trace for trace, run in runs.items() if run["source"] == source}
        best = max(found, key=lambda thresholds: f1(found[thresholds] - own, stalled - own))
        held_out |= found[best] & own
        score(f"  {source}", found[DEFAULTS] & own, stalled & own)
    score("each source held out", held_out, stalled)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]))
