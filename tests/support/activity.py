"""Traces that end now, for insights and alerts, and a loopback receiver for what alerts send."""

import os
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.traces import request, span


def turn(agent, tools=(None,), *, seconds=1, error=None, labels=None, session=None, ago=0):
    """A trace of one agent. Each of `tools` is a call's error, or None for one that worked."""
    end = time.time_ns() - ago * 10**9
    shared = {"trace_id": os.urandom(16), "start_time_unix_nano": end - int(seconds * 1e9)}
    root = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
    root |= {"session.id": session} if session else {}
    spans = [span(1, 0, root, name=agent, error=error, end_time_unix_nano=end, **shared)]
    for number, fault in enumerate(tools, 2):
        call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": f"{agent}_tool"}
        call |= {"gen_ai.tool.call.arguments": f'{{"page": {number}}}'}
        spans.append(span(number, 1, call, error=fault, end_time_unix_nano=end, **shared))
    return request(*spans, resource=labels)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        statuses = self.server.statuses
        self.server.got.append((self.path, self.headers, body))
        self.send_response(statuses.pop(0) if statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body)

    do_GET = do_POST

    def log_message(self, *args):
        pass


@contextmanager
def receiver(*statuses, body=b""):
    """It answers with `statuses` and then 200. `got` has each path, headers and body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as listening:
        listening.statuses, listening.body, listening.got = list(statuses), body, []
        listening.addr = f"127.0.0.1:{listening.server_port}"
        threading.Thread(target=listening.serve_forever, args=(0.02,), daemon=True).start()
        yield listening
        listening.shutdown()
