"""A scripted model on a loopback port: Chat Completions, Responses and Messages, streaming too.

    with MockModel() as model:
        model.script("lead", ToolUse("search", {"text": "x"}), "The answer.")
        OpenAI(base_url=f"{model.url}/v1", api_key="x"), Anthropic(base_url=model.url, ...)

A request belongs to the scripted agent whose `instructions(name)` are in its system prompt, and
otherwise to the agent "".
"""

import itertools
import json
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pilothouse.testing import Reply, ToolUse
from tests.support.mock_responses import as_chat, responses

#: The usage of a reply that gives none.
INPUT_TOKENS, OUTPUT_TOKENS = 100, 10


def instructions(agent):
    return f"You are the agent called {agent}."


@dataclass
class Asked:
    """One request, read the same way from either API."""

    agent: str
    body: dict

    @property
    def messages(self):
        return [m for m in self.body["messages"] if m["role"] not in ("system", "developer")]

    @property
    def text(self):
        """All of the request's words, the system prompt's included."""
        return _text([self.body.get("system"), self.body["messages"]])

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools") or ()]

    @property
    def results(self):
        """The text of each tool result, in order."""
        return [text for message in self.messages for _, text in _results(message)]

    @property
    def faults(self):
        """What a real provider would refuse: calls not answered at once, and stray results."""
        faults, waiting = [], set()
        for message in self.messages:
            results = _results(message)
            faults += [f"stray result {id}" for id, _ in results if id not in waiting]
            waiting -= {id for id, _ in results}
            if message["role"] != "tool":
                faults += [f"unanswered call {id}" for id in waiting]
                uses = [block for block in _blocks(message) if block["type"] == "tool_use"]
                waiting = {call["id"] for call in message.get("tool_calls") or uses}
        return faults + [f"unanswered call {id}" for id in waiting]


def _blocks(message):
    return message["content"] if isinstance(message.get("content"), list) else []


def _results(message):
    if message["role"] == "tool":
        return [(message["tool_call_id"], _text(message))]
    return [(b["tool_use_id"], _text(b)) for b in _blocks(message) if b["type"] == "tool_result"]


def _text(value):
    if isinstance(value, dict):
        return _text(value.get("text") or value.get("content"))
    return "\n".join(map(_text, value)) if isinstance(value, list) else value or ""


class MockModel:
    """A line of a script is text, a `ToolUse`, a `Reply`, an HTTP status to fail with, or a
    function of the `Asked` that gives one of those (it runs in the server's thread, and may block).
    """

    def __init__(self):
        #: Those of scripted agents, in order of arrival.
        self.requests = []
        #: Answers whatever no script does.
        self.fallback = "ok"
        self._scripts = {}
        self._ids = itertools.count(1)
        self._closed = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def script(self, agent, *lines):
        self._scripts.setdefault(agent, deque()).extend(lines)

    def asked(self, agent):
        return [request for request in self.requests if request.agent == agent]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, body):
        system = [m for m in body["messages"] if m["role"] in ("system", "developer")]
        prompt = _text([body.get("system"), system])
        agent = next((name for name in self._scripts if instructions(name) in prompt), "")
        asked = Asked(agent, body)
        if agent in self._scripts:
            self.requests.append(asked)
        script = self._scripts.get(agent)
        line = script.popleft() if script else self.fallback
        line = line(asked) if callable(line) else line
        if isinstance(line, ToolUse):
            return Reply(tool_calls=[line])
        return Reply(line) if isinstance(line, str) else line


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        model, path = self.server.model, self.path.partition("?")[0]
        size = int(self.headers["Content-Length"])
        if len(sent := self.rfile.read(size)) < size:
            return None  # The client was killed or cancelled.
        body = json.loads(sent)
        api = _APIS.get(path.rpartition("/")[2])
        reply = model._answer(as_chat(body) if api is responses else body) if api else 404
        if isinstance(reply, int):
            error = {
                "type": "error",
                "error": {"type": "api_error", "message": "Scripted failure."},
            }
            return self._send(reply, "application/json", [json.dumps(error)])
        model._closed.wait(reply.seconds)
        uses = [(f"call_{next(model._ids)}", use) for use in reply.tool_calls]
        tokens = (
            INPUT_TOKENS if reply.input_tokens is None else reply.input_tokens,
            OUTPUT_TOKENS if reply.output_tokens is None else reply.output_tokens,
        )
        whole, events = api(f"msg_{next(model._ids)}", body, reply, uses, tokens)
        if body.get("stream"):
            return self._send(200, "text/event-stream", events)
        return self._send(200, "application/json", [json.dumps(whole)])

    def _send(self, status, content_type, parts):
        with suppress(ConnectionError):  # a cancelled caller hangs up
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            for part in parts:
                self.wfile.write(part.encode())

    def log_message(self, *arguments):
        pass


def _words(text):
    return re.findall(r"\s*\S+\s*", text)


def _halves(use):
    text = json.dumps(use.arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat_completions(id, body, reply, uses, tokens):
    head = {"id": id, "created": 1, "model": body["model"]}
    finish = "tool_calls" if uses else "stop"
    usage = {
        "prompt_tokens": tokens[0],
        "completion_tokens": tokens[1],
        "total_tokens": sum(tokens),
    }
    message = {"role": "assistant", "content": reply.text or None}
    deltas = [{"role": "assistant"}, *({"content": word} for word in _words(reply.text))]
    for index, (call_id, use) in enumerate(uses):
        first, rest = _halves(use)
        call = {"id": call_id, "type": "function"}
        function = {"name": use.name, "arguments": first + rest}
        message.setdefault("tool_calls", []).append(call | {"function": function})
        for part in (
            call | {"function": function | {"arguments": first}},
            {"function": {"arguments": rest}},
        ):
            deltas.append({"tool_calls": [{"index": index, **part}]})
    chunks = [{"choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    data = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [f"data: {item}\n\n" for item in [*data, "[DONE]"]]


def _messages(id, body, reply, uses, tokens):
    blocks = []  # each one whole, as it opens, and its deltas
    if reply.text:
        deltas = [{"type": "text_delta", "text": word} for word in _words(reply.text)]
        blocks.append(({"type": "text", "text": reply.text}, {"text": ""}, deltas))
    for call_id, use in uses:
        block = {"type": "tool_use", "id": call_id, "name": use.name, "input": use.arguments}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(use)]
        blocks.append((block, {"input": {}}, deltas))
    stop = {"stop_reason": "tool_use" if uses else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
    head = {"id": id, "type": "message", "role": "assistant", "model": body["model"]}
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": head | opening}]
    for index, (block, empty, deltas) in enumerate(blocks):
        events.append(
            {"type": "content_block_start", "index": index, "content_block": block | empty}
        )
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": tokens[1]}})
    events.append({"type": "message_stop"})
    whole = head | stop | {"content": [block for block, _, _ in blocks], "usage": usage}
    return whole, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


_APIS = {"completions": _chat_completions, "messages": _messages, "responses": responses}
