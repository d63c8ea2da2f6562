"""A scripted stand-in for a model, on port 8900: it asks for the refund, and then reports its result."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

REFUND = {"name": "issue_refund", "arguments": json.dumps({"order_id": "A-1042", "amount": 49.9})}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        last = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        answer = {"content": f"Refunded: {last['content']}"}
        message = answer if last["role"] == "tool" else {"tool_calls": [{"id": "call_1", "function": REFUND}]}
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"choices": [{"message": message}]}).encode())


HTTPServer(("127.0.0.1", 8900), Model).serve_forever()
