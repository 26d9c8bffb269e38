"""A relay process, and a peer's way of calling through it."""

import json
import subprocess
import sys
import uuid

import httpx2
from a2a.client import ClientConfig, create_client
from a2a.types import Message, Part, Role, SendMessageConfiguration, SendMessageRequest

from tests.support.server import Server
from tests.support.waiting import until


class RelayAlone(Server):
    """`pilothouse relay`, with the methods of a `Server`."""

    def start(self):
        command = [sys.executable, "-m", "pilothouse", "relay", "--port", str(self.port)]
        self.process = subprocess.Popen(
            [*command, *self.options], stdout=self._output, stderr=self._output, env=self._env
        )
        try:
            until(self._ready, 60)
        except BaseException:
            self.kill()
            raise
        return self


class Sender:
    """Registers a peer."""

    def __init__(self, relay, id, role, url=None, *, admin=None, **fields):
        body = {"id": id, "role": role, "url": url, **fields}
        self.token = relay.request("POST", "/api/v1/peers", body, admin).ok()["token"]
        self.relay, self.headers = relay, {"Authorization": f"Bearer {self.token}"}

    def post(self, target, method, params, **headers):
        body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        version = {} if "/" in method else {"A2A-Version": "1.0"}
        return self.relay.request("POST", f"/a2a/{target}", body, self.headers | version | headers)

    def call(self, target, method, params, **headers):
        """The reply, or the last event of a stream."""
        reply = self.post(target, method, params, **headers)
        if reply.headers["Content-Type"] == "text/event-stream":
            return json.loads(reply.body.rpartition(b"data:")[2])
        return reply.ok()

    def send(self, target, text, context=None, *, wait=True, **headers):
        params = {
            "message": message(text, context),
            "configuration": {"returnImmediately": not wait},
        }
        return self.call(target, "SendMessage", params, **headers)

    async def client(self, target, *, streaming=True, polling=False):
        """The official SDK's."""
        http = httpx2.AsyncClient(headers=self.headers, timeout=60, trust_env=False, verify=False)
        config = ClientConfig(httpx_client=http, streaming=streaming, polling=polling)
        return await create_client(f"{self.relay.url}/a2a/{target}", config)


def message(text, context=None, **fields):
    fields |= {"contextId": context} if context else {}
    return {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [{"text": text}], **fields}


def sdk_request(text, context, **fields):
    said = Message(message_id=uuid.uuid4().hex, role=Role.ROLE_USER, parts=[Part(text=text)])
    said.MergeFrom(Message(context_id=context, **fields))
    return SendMessageRequest(message=said, configuration=SendMessageConfiguration())


def failure(reply):
    """An error's code and failure class."""
    return reply["error"]["code"], reply["error"].get("data", {}).get("o2r.relay.failure_class")
