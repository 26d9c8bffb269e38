"""A peer's process: `python -m team.peer ROLE`.

It prints its address, reads its brief as one line of JSON, and serves until its input closes. That
happens however its parent ends, even by `kill -9`, so no process is ever left behind.
"""

import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from typing import Any, NamedTuple

from team import wire
from team.wire import Json, Note


class Call(NamedTuple):
    """What a role's `handle` is given."""

    note: Note
    brief: Json
    context_id: str
    traceparent: str


class Handler(BaseHTTPRequestHandler):
    server: Peer

    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if call["method"] != "SendMessage":
            error = {"code": -32601, "message": "This peer only takes SendMessage."}
            return self.send({"jsonrpc": "2.0", "id": call["id"], "error": error})
        message, peer = call["params"]["message"], self.server
        context_id, traceparent = message["contextId"], self.headers.get("traceparent", "")
        note = peer.role.handle(
            Call(Note.of(message["parts"]), peer.brief, context_id, traceparent)
        )
        result = {"task": wire.task(note, context_id)}
        self.send({"jsonrpc": "2.0", "id": call["id"], "result": result})
        if note.kind == "bypass.failed":
            sys.exit(1)
        return None

    def do_GET(self) -> None:
        interface = {"url": self.server.url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        self.send(
            {
                "name": self.server.brief["name"],
                "description": self.server.role.__doc__,
                "version": "1",
                "supportedInterfaces": [interface],
                "capabilities": {},
                "defaultInputModes": ["application/json"],
                "defaultOutputModes": ["application/json"],
                "skills": [],
            }
        )

    def send(self, body: Json) -> None:
        raw = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(raw)))
        self.end_headers()
        self.wfile.write(raw)

    def log_message(self, *arguments: Any) -> None:
        pass


class Peer(HTTPServer):
    def __init__(self, role: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.role = import_module(f"team.{role}")
        self.url = f"http://127.0.0.1:{self.server_port}"
        print(self.url, flush=True)
        self.brief: Json = json.loads(sys.stdin.readline() or sys.exit())


def end_with_parent() -> None:
    def wait() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    role = sys.argv.pop(1)
    if role == "pilothouse":
        end_with_parent()
        import_module("pilothouse.cli.main").main()
    else:
        peer = Peer(role)
        end_with_parent()
        peer.serve_forever()
