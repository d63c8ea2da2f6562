"""An MCP server on standard input and output: mcp_server.py RESULTS.json

The file gives each tool's name, and the blocks that it returns. Calls are noted in effects.log.
"""

import json
import sys
from pathlib import Path
from typing import Any


def answer(request: dict[str, Any], results: dict[str, Any]) -> dict[str, Any]:
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
            return {"result": {"protocolVersion": version, **about}}
        case {"method": "tools/list"}:
            schema = {"type": "object"}
            tools = [{"name": name, "description": name, "inputSchema": schema} for name in results]
            return {"result": {"tools": tools}}
        case {"method": "tools/call", "params": {"name": name}} if name in results:
            with open("effects.log", "a") as log:
                log.write(f"{name}\n")
            return {"result": {"content": results[name]}}
        case _:
            return {"error": {"code": -32601, "message": "unknown method or tool"}}


def serve(results: dict[str, Any]) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            response = {"jsonrpc": "2.0", "id": request["id"], **answer(request, results)}
            print(json.dumps(response), flush=True)


if __name__ == "__main__":
    serve(json.loads(Path(sys.argv[1]).read_text()))
