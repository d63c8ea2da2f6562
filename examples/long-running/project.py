"""The project that the agents build, in the folder that PROJECT names: their tools and checks.

A tool's arguments arrive as JSON on standard input. What a failure prints goes to the model.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

ROOT = Path(os.environ.get("PROJECT") or Path(__file__).parent / "project").resolve()
FEATURES = ROOT / "features.json"
PROGRESS = ROOT / "progress.md"
TESTS = ROOT / "tests"
JOB_PREFIX = ROOT / ".job"


class Feature(TypedDict):
    id: str
    description: str
    passes: bool


def features() -> list[Feature]:
    return list(json.loads(FEATURES.read_text(encoding="utf-8")))


def save(file: Path, content: str) -> None:
    """Replaces the file in one step, so that a kill never leaves half of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.draft")
    draft.write_text(content, encoding="utf-8")
    draft.replace(file)


def locate(path: str) -> Path:
    file = (ROOT / path).resolve()
    if ROOT not in file.parents or file == JOB_PREFIX:
        sys.exit(f"{path} is not a file of the project; give a path relative to its folder")
    return file


def read(path: str) -> None:
    file = locate(path)
    if not file.is_file():
        sys.exit(f"there is no {path}")
    print(file.read_text(encoding="utf-8"))


def write(path: str, content: str) -> None:
    save(locate(path), content)
    print(f"wrote {path}")


def write_source(path: str, content: str) -> None:
    file = locate(path)
    if file in (FEATURES, PROGRESS) or file.is_relative_to(TESTS):
        sys.exit(f"{path} is what your work is judged by; change the source instead")
    write(path, content)


def run_tests(chosen: list[Feature]) -> subprocess.CompletedProcess[str]:
    modules = [f"tests.test_{feature['id']}" for feature in chosen]
    # With cached bytecode, a file that is rewritten within a second could go unnoticed.
    command = [sys.executable, "-B", "-m", "unittest", *modules]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test() -> None:
    """Tests the features that pass, and the first that does not yet."""
    done = [feature for feature in features() if feature["passes"]]
    to_do = [feature for feature in features() if not feature["passes"]]
    result = run_tests(done + to_do[:1])
    if result.returncode != 0:
        sys.exit(result.stderr)
    print("the tests pass")


def check_plan() -> None:
    if not FEATURES.is_file() or not PROGRESS.is_file() or not features():
        sys.exit("write progress.md, and features.json with at least one feature")
    ids = [feature["id"] for feature in features()]
    for feature in features():
        name = feature["id"]
        if not name.isidentifier() or ids.count(name) > 1 or not feature.get("description"):
            sys.exit(f"{name!r} needs a description, and an id of its own that is a Python name")
        if not (TESTS / f"test_{name}.py").is_file():
            sys.exit(f"write tests/test_{name}.py")
        if feature["passes"] or run_tests([feature]).returncode == 0:
            sys.exit(f"{name} must fail until it is built")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["read"]:
            read(**json.load(sys.stdin))
        case ["write"]:
            write(**json.load(sys.stdin))
        case ["write-source"]:
            write_source(**json.load(sys.stdin))
        case ["test"]:
            test()
        case ["check-plan"]:
            check_plan()
        case _:
            sys.exit("usage: project.py read | write | write-source | test | check-plan")
