"""A2A peers for tests, in a thread: the official SDK's server, and one that misbehaves.

The SDK agent does what its message says: `ask`, `fail`, `reply`, or `wait`, which sends one chunk
and goes on once `release` names its context. Anything else it echoes.
"""

import asyncio
import socket
import threading
from contextlib import suppress

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

from tests.support.waiting import until


class Obedient(AgentExecutor):
    def __init__(self):
        #: The context id, text and headers of each message, and the contexts of cancels.
        self.heard, self.cancelled, self.release = [], [], set()

    def texts(self, context_id):
        return [text for context, text, _ in self.heard if context == context_id]

    def headers(self, context_id):
        return next(headers for context, _, headers in self.heard if context == context_id)

    async def execute(self, context, queue):
        text = context.get_user_input()
        self.heard.append((context.context_id, text, context.call_context.state["headers"]))
        if text == "reply":
            await queue.enqueue_event(new_text_message("no task", context_id=context.context_id))
            return
        if not context.current_task:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        await task.start_work()
        if text == "ask":
            await task.requires_input(task.new_agent_message([new_text_part("Which colour?")]))
            return
        if text == "fail":
            await task.failed(task.new_agent_message([new_text_part("Out of paint.")]))
            return
        await task.add_artifact([new_text_part("echo: ")], "out")
        while text == "wait" and context.context_id not in self.release:
            await asyncio.sleep(0.01)
        await task.add_artifact([new_text_part(text)], "out", append=True, last_chunk=True)
        await task.complete()

    async def cancel(self, context, queue):
        self.cancelled.append(context.context_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


def sdk_routes(agent, url, version, *, streaming=True, rpc="/"):
    interface = AgentInterface(url=url + rpc, protocol_binding="JSONRPC", protocol_version=version)
    card = AgentCard(
        name="Painter",
        description="Does as it is told.",
        version="1",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(streaming=streaming, extended_agent_card=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="echo", name="Echo", description="Echoes.", tags=["test"])],
    )
    handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card, extended_agent_card=card)
    calls = create_jsonrpc_routes(handler, rpc, enable_v0_3_compat=version != "1.0")
    return [*create_agent_card_routes(card), *calls]


async def misbehave(request):
    async def events(*chunks, stay=False):
        for chunk in chunks:
            yield chunk
        if stay:
            await asyncio.Event().wait()

    working = b'data: {"jsonrpc":"2.0","id":1,"result":{"task":{"id":"%s","status":{}}}}\n\n'
    match request.path_params["how"]:
        case "html":
            return Response("<h1>Hello</h1>", media_type="text/html")
        case "empty":
            return Response('{"jsonrpc": "2.0", "id": 1}', media_type="application/json")
        case "stubborn":
            return Response(working[6:] % b"stubborn", media_type="application/json")
        case "deaf":  # Like a2a-sdk 0.3, it leaves a cancelled task's stream open.
            if b"CancelTask" in await request.body():
                cancelled = {"id": "deaf", "status": {"state": "TASK_STATE_CANCELED"}}
                return JSONResponse({"jsonrpc": "2.0", "id": 1, "result": cancelled})
            chunks = events(working % b"deaf", stay=True)
        case "crash":
            return Response("Internal Server Error", 500)
        case "redirect":
            return RedirectResponse("/1.0/")
        case "slow":
            await request.body()
            await request.receive()  # until the caller hangs up
            return Response()
        case "cut":
            chunks = events(working % b"cut", b'data: {"jsonrpc"')
        case "noise":
            chunks = events(working % b"noise", b"data: <<<\n\n")
    return StreamingResponse(chunks, media_type="text/event-stream")


class Peers:
    """At `url`: /1.0/ and /0.3/, each also with -poll for no streaming, /nested and /bad/HOW."""

    def __enter__(self):
        listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.bind(("127.0.0.1", 0))
        self.url, self.agent = f"http://127.0.0.1:{listener.getsockname()[1]}", Obedient()
        routes = [Route("/bad/{how}", misbehave, methods=["POST"])]
        for name in ("1.0", "0.3", "1.0-poll", "0.3-poll", "nested"):
            version, rpc = ("1.0", "/rpc") if name == "nested" else (name[:3], "/")
            url, streaming = f"{self.url}/{name}", "poll" not in name
            own = sdk_routes(self.agent, url, version, streaming=streaming, rpc=rpc)
            routes.append(Mount(f"/{name}", routes=own))
        app = Starlette(routes=routes)
        app.router.redirect_slashes = False
        config = uvicorn.Config(app, log_config=None, loop="asyncio", timeout_graceful_shutdown=0.1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._run, args=(listener,), daemon=True)
        self._thread.start()
        until(lambda: self._server.started)
        return self

    def __exit__(self, *error):
        self._server.should_exit = True
        self._thread.join(10)

    def _run(self, listener):
        with listener, suppress(asyncio.CancelledError):
            self._server.run([listener])
