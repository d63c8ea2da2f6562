#!/usr/bin/env python3
"""ClickHouse's HTTP interface in front of chDB, which is ClickHouse's engine but cannot listen.

It prints its port, and serves on loopback until its standard input ends. Queries, settings,
parameters and formats are the engine's own. It has no sessions, replication or compression, knows
one user at most, and holds each answer in memory. GET /usage gives what the engine has spent.
"""

import argparse
import json
import os
import re
import ssl
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

INSERT = re.compile(rb"\s*(INSERT\b.*?)\s+FORMAT\s+(\w+)[ \t]*\n?", re.IGNORECASE | re.DOTALL)
FORM_FIELD = re.compile(rb'\r\nContent-Disposition: form-data; name="(\w+)"\r\n\r\n(.*)\r\n', re.S)
NOT_SETTINGS = {"query", "query_id", "database", "default_format"}
# A real server's `http_max_field_value_size`.
MAX_FIELD_BYTES = 128 * 1024
AUTHENTICATION_FAILED = "516"


class Engine:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        # The engine stays up only while a connection is open.
        self._anchor = chdb.connect(folder)
        self._lock = threading.Lock()
        self._usage = {"queries": 0, "inserts": 0, "rows_read": 0, "bytes_read": 0}

    def execute(self, options: dict[str, str], body: bytes) -> bytes:
        parameters = {}
        settings = []
        for key, value in options.items():
            if key.startswith("param_"):
                parameters[key.removeprefix("param_")] = value
            elif key not in NOT_SETTINGS:
                settings.append(f"{key} = {quoted(value)}")
        text = options["query"].rstrip().encode() + b"\n" + body if "query" in options else body

        with closing(chdb.connect(self._folder)) as connection:
            connection.query(f"USE `{options.get('database', 'default')}`")
            if settings:
                connection.query("SET " + ", ".join(settings))
            if insert := INSERT.match(text):
                with connection.send_insert(insert[1].decode(), insert[2].decode()) as rows:
                    rows.append(text[insert.end() :])
                    rows.finish()
                self._count(inserts=1)
                return b""

            output = options.get("default_format", "TabSeparated")
            result = connection.query(text.decode(), output, params=parameters)
            self._count(
                queries=1,
                rows_read=result.storage_rows_read(),
                bytes_read=result.storage_bytes_read(),
            )
            return bytes(result.bytes())

    def usage(self) -> bytes:
        with self._lock:
            return json.dumps(self._usage | {"cpu_seconds": time.process_time()}).encode()

    def _count(self, **amounts: int) -> None:
        with self._lock:
            for name, amount in amounts.items():
                self._usage[name] += amount


def quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def form_fields(body: bytes, boundary: str) -> dict[str, str]:
    fields = {}
    for part in body.split(b"--" + boundary.encode())[1:-1]:
        field = FORM_FIELD.fullmatch(part)
        if not field or len(field[2]) > MAX_FIELD_BYTES:
            raise ValueError("HTML Form Exception: a field is malformed or too long")
        fields[field[1].decode()] = field[2].decode()
    return fields


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    engine: Engine
    #: As USER:PASSWORD.
    login: str | None

    def do_GET(self) -> None:
        self.answer(200, self.engine.usage() if self.path == "/usage" else b"Ok.\n")

    def do_POST(self) -> None:
        body = self.body()
        user = self.headers.get("X-ClickHouse-User", "default")
        if self.login and self.login != f"{user}:{self.headers.get('X-ClickHouse-Key', '')}":
            message = f"Code: {AUTHENTICATION_FAILED}. DB::Exception: {user}: Authentication failed"
            return self.answer(403, message.encode(), AUTHENTICATION_FAILED)

        options = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        try:
            if boundary := self.headers.get_boundary():
                options |= form_fields(body, boundary)
                body = b""
            content = self.engine.execute(options, body)
        except (RuntimeError, ValueError) as error:
            code = re.search(r"Code: (\d+)", str(error))
            return self.answer(500, f"{error}\n".encode(), code[1] if code else "1002")
        self.answer(200, content)

    def body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(pieces)

    def read(self, size: int) -> bytes:
        content = self.rfile.read(size)
        if len(content) < size:
            raise ConnectionResetError
        return content

    def answer(self, status: int, content: bytes, code: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request: object, client_address: object) -> None:
        # Tests kill clients in the middle of a request.
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):
            print(f"a request failed: {sys.exception()!r}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the engine keeps its data")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--login", metavar="USER:PASSWORD", help="required of every query")
    parser.add_argument("--tls", metavar="FILE", help="a certificate and its key, in PEM")
    args = parser.parse_args()

    Handler.engine = Engine(args.folder)
    Handler.login = args.login
    server = Server(("127.0.0.1", args.port), Handler)
    if args.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(args.tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)

    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    # So it cannot outlive whoever started it.
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
