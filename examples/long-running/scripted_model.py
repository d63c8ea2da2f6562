"""A scripted stand-in for a model, on port 8901. It plans and builds a `slugify` function.

It calls its first try at `hyphens` done although it is wrong, so the verifier has work to do.
"""

import json
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

# Each feature's description, and a title with its slug.
FEATURES = {
    "lowercase": ("Letters become lower case.", "Hello", "hello"),
    "hyphens": ("One hyphen joins the words.", "Hello  big world", "hello-big-world"),
    "punctuation": ("Punctuation is left out.", "Hello, world!", "hello-world"),
}
# What `slugify` returns after each try at a feature.
TRIES = {
    "lowercase": ["title.lower()"],
    "hyphens": ["title.lower().replace(' ', '-')", "'-'.join(title.lower().split())"],
    "punctuation": ["'-'.join(re.findall(r'\\w+', title.lower()))"],
}
SOURCE = "import re\n\n\ndef slugify(title: str) -> str:\n    return {expression}\n"
TEST = """import unittest

from slug import slugify


class Test(unittest.TestCase):
    def test(self) -> None:
        self.assertEqual(slugify({title!r}), {slug!r})
"""

ToolCall = tuple[str, dict[str, str]]


@dataclass
class Turn:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)


def writing(path: str, content: str) -> ToolCall:
    return "write_file", {"path": path, "content": content}


def planning() -> list[Turn]:
    listed = []
    calls = [writing("progress.md", "# Progress\n\nThe code goes into slug.py.\n")]
    for name, (description, title, slug) in FEATURES.items():
        listed.append({"id": name, "description": description, "passes": False})
        calls.append(writing(f"tests/test_{name}.py", TEST.format(title=title, slug=slug)))
    calls.append(writing("features.json", json.dumps(listed, indent=2)))
    return [Turn(calls=calls), Turn(f"Planned {len(listed)} features.")]


def coding(feature: str) -> list[Turn]:
    turns = [Turn(calls=[("read_file", {"path": "progress.md"})])]
    for expression in TRIES[feature]:
        turns.append(Turn(calls=[writing("slug.py", SOURCE.format(expression=expression))]))
        turns.append(Turn(f"slugify returns {expression}"))
    return turns


def next_turn(messages: list[dict[str, Any]]) -> Turn:
    instructions = messages[0]["content"]
    if instructions.startswith("You set up"):
        turns = planning()
    else:
        task = messages[1]["content"]
        turns = coding(feature=task.removeprefix("Build ").partition(":")[0])
    taken = sum(message["role"] == "assistant" for message in messages)
    return turns[min(taken, len(turns) - 1)]


class ChatCompletions(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        turn = next_turn(request["messages"])
        calls = [
            {"function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments in turn.calls
        ]
        response = {"choices": [{"message": {"content": turn.text, "tool_calls": calls}}]}
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(response).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8901), ChatCompletions).serve_forever()
