"""Lists what the binary offers, as lines such as `flag runs --json` or `column runs.outcome`.

Each folder beside this file is one release, named by its commit. So is each `fixtures/format-*`
that has these files:

    interface.json   the list that the release itself gave
    data.tar.gz      a data folder that it wrote
    config.toml      a configuration that sets its keys
    desk.tar.gz      an agent file, recorded tests, and a finished and a waiting job

Never regenerate these. To add a release, make the last three with its binary, and then:

    BACKTRAIL_BIN=… PYTHONPATH=tests python tests/released/interface.py FOLDER
"""

import hashlib
import json
import re
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from support import Workspace

# Below these keys lies the user's own content, which is no part of our interface.
CONTENT_KEYS = {"arguments", "result", "parameters", "attributes", "settings", "rows"}


def unpack(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")


def list_interface(release: Path) -> set[str]:
    """Serves the release's data with its configuration, and asks for everything."""
    with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder)) as workspace:
        unpack(release / "data.tar.gz", workspace.folder / "data")
        workspace.serve("--config", release.absolute() / "config.toml")
        run_ids = [run["trace_id"] for run in workspace.get_json("/api/runs?limit=200")["runs"]]
        return {
            *flags(workspace),
            *routes(workspace),
            *json_fields(workspace, run_ids),
            *sql_columns(workspace),
            *metrics(workspace),
            *pages(workspace),
            *stored_content(workspace, run_ids),
        }


def flags(workspace: Workspace) -> Iterator[str]:
    commands = re.findall(r"^  ([a-z]+)  ", workspace.backtrail("--help").stdout, re.MULTILINE)
    for command in commands:
        if command == "help":
            continue
        usage = workspace.backtrail(command, "--help").stdout
        for short, long in re.findall(r"^\s+(?:(-\w), )?(--[a-z-]+)", usage, re.MULTILINE):
            yield f"flag {command} {long}"
            if short:
                yield f"flag {command} {short} for {long}"


def routes(workspace: Workspace) -> Iterator[str]:
    for path, operations in workspace.get_json("/api/openapi.json")["paths"].items():
        for method in operations:
            if method != "parameters":
                yield f"route {method} {path}"


def json_fields(workspace: Workspace, run_ids: list[str]) -> Iterator[str]:
    def fields_of(route: str, path: str) -> Iterator[str]:
        return field_paths(workspace.get_json(path), f"json {route} ")

    for path in ("/api/stats", "/api/overview", "/api/runs", "/api/problems"):
        yield from fields_of(path, path)
    yield from fields_of("/api/diff", f"/api/diff?a={min(run_ids)}&b={max(run_ids)}")
    for run_id in run_ids:
        for part in ("", "/steps", "/steps/1", "/notes"):
            yield from fields_of(f"/api/runs/ID{part}", f"/api/runs/{run_id}{part}")


def field_paths(value: object, prefix: str) -> Iterator[str]:
    """The path of every field at any depth, such as `.runs[].findings[].kind`."""
    if isinstance(value, list):
        for item in value:
            yield from field_paths(item, f"{prefix}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}"
            if key not in CONTENT_KEYS:
                yield from field_paths(item, f"{prefix}.{key}")


def sql_columns(workspace: Workspace) -> Iterator[str]:
    for table in ("runs", "findings", "steps", "spans"):
        [row] = workspace.json("sql", f"SELECT * FROM {table} LIMIT 1")
        for column in row:
            yield f"column {table}.{column}"


def metrics(workspace: Workspace) -> Iterator[str]:
    for name in re.findall(r"^backtrail_\w+", workspace.get("/metrics"), re.MULTILINE):
        yield f"metric {name}"


def pages(workspace: Workspace) -> Iterator[str]:
    for path in ("/", "/overview", "/conversations", "/sql", "/problems", "/versions"):
        if workspace.get(path):
            yield f"page {path}"


def stored_content(workspace: Workspace, run_ids: list[str]) -> Iterator[str]:
    """A digest of each run's export, and what people added to it."""
    for run_id in run_ids:
        export = workspace.backtrail("export", run_id).stdout
        yield f"export {run_id} {hashlib.sha256(export.encode()).hexdigest()[:16]}"

        labels = workspace.get_json(f"/api/runs/{run_id}/notes")
        for note in labels["notes"]:
            yield f"note {run_id} {note['step']} {note['mark']} {note['text']}"
        if labels["pinned"]:
            yield f"pinned {run_id}"

    for problem in workspace.get_json("/api/problems")["problems"]:
        if problem["status"] != "open":
            yield f"problem {problem['id']} {problem['status']}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    release = Path(sys.argv[1])
    listing = json.dumps(sorted(list_interface(release)), indent=2)
    (release / "interface.json").write_text(listing + "\n")
