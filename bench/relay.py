"""What the relay costs, beside calling the same peer directly: `python -m bench.relay`.

The peer does no work, so that all that is measured is the relay's. Mounted, its CPU time includes
storing, indexing and checking the spans; alone, it includes exporting them.
"""

import argparse
import asyncio
import json
import statistics
import sys
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from typing import Any

import aiohttp

from bench import processes
from bench.report import figure, p95

STREAMS, SENDERS, SESSIONS = 200, 32, 50
_numbers = count()

Call = Callable[[], Awaitable[float]]


async def peer(scope: dict[str, Any], receive: Any, send: Any) -> None:
    """An ASGI app: an A2A agent that echoes, streams once a second, and takes OTLP."""
    body, more = b"", True
    while more:
        body += (message := await receive()).get("body", b"")
        more = message.get("more_body", False)
    call = json.loads(body) if scope["path"] == "/rpc" else {"id": 0, "params": {"message": {}}}
    said, streams = call["params"]["message"], call.get("method") == "SendStreamingMessage"
    task = {
        "id": f"t{next(_numbers)}",
        "contextId": said.get("contextId"),
        "status": {"state": "TASK_STATE_WORKING" if streams else "TASK_STATE_COMPLETED"},
        "artifacts": [{"artifactId": "a", "parts": said.get("parts")}],
    }
    reply = json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": {"task": task}}).encode()
    kind = b"text/event-stream" if streams else b"application/json"
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind)]})
    if not streams:
        return await send({"type": "http.response.body", "body": reply if said else b""})
    left, event = asyncio.ensure_future(receive()), b"data: %s\n\n" % reply
    while not left.done():
        await send({"type": "http.response.body", "body": event, "more_body": True})
        await asyncio.wait([left], timeout=1)
    return None


def request(method: str, size: int) -> bytes:
    number = next(_numbers)
    message = {
        "messageId": f"m{number}",
        "contextId": f"session-{number % SESSIONS}",
        "role": "ROLE_USER",
        "parts": [{"text": (f"Summarise report {number} for the board. " * (size // 30))[:size]}],
    }
    call = {"jsonrpc": "2.0", "id": number, "method": method, "params": {"message": message}}
    return json.dumps(call).encode()


def caller(http: aiohttp.ClientSession, url: str, size: int = 300) -> Call:
    async def call() -> float:
        body, began = request("SendMessage", size), time.perf_counter()
        async with http.post(url, data=body) as response:
            reply = await response.read()
        if b"TASK_STATE_COMPLETED" not in reply:
            raise RuntimeError(f"{url} answered {reply[:200]!r}")
        return (time.perf_counter() - began) * 1000

    return call


async def added(direct: Call, relayed: Call, calls: int) -> tuple[float, float]:
    """Milliseconds at the median and the 95th percentile, from calls that take turns."""
    pairs = [(await direct(), await relayed()) for _ in range(calls)]
    ours, theirs = [pair[1] for pair in pairs], [pair[0] for pair in pairs]
    return statistics.median(ours) - statistics.median(theirs), p95(ours) - p95(theirs)


async def rate(call: Call, calls: int) -> float:
    async def sender() -> None:
        for _ in range(calls // SENDERS):
            await call()

    began = time.perf_counter()
    await asyncio.gather(*(sender() for _ in range(SENDERS)))
    return calls / (time.perf_counter() - began)


@asynccontextmanager
async def open_streams(http: aiohttp.ClientSession, url: str) -> AsyncGenerator[None]:
    async with AsyncExitStack() as stack:
        for _ in range(STREAMS):
            post = http.post(url, data=request("SendStreamingMessage", 300))
            if b"WORKING" not in await (await stack.enter_async_context(post)).content.readline():
                raise RuntimeError("A stream did not open.")
        yield


async def measure(form: str, relay: processes.Running, peer_url: str, calls: int) -> None:
    relay.json("/api/v1/peers", {"id": "worker", "role": "worker", "url": peer_url})
    token = relay.json("/api/v1/peers", {"id": "boss", "role": "orchestrator"})["token"]
    url, headers = f"http://{relay.addr}/a2a/worker", {"Authorization": f"Bearer {token}"}
    unlimited = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=headers, connector=unlimited) as http:
        direct, relayed = caller(http, peer_url), caller(http, url)
        await added(direct, relayed, 50)
        median, slow = await added(direct, relayed, calls // 8)
        figure(f"{form}: added to a call, median", median, "ms", at_most=2)
        figure(f"{form}: added to a call, p95", slow, "ms")

        figure(f"{form}: direct, for comparison", await rate(direct, calls), "calls/s")
        before = relay.settle()
        figure(f"{form}: relayed", await rate(relayed, calls), "calls/s", at_least=1000)
        cpu = relay.settle() - before
        figure(f"{form}: relayed, per second of its CPU", calls / cpu, "calls/s", at_least=1000)

        async with open_streams(http, url):
            median, _ = await added(direct, relayed, calls // 8)
        figure(f"{form}: added beside {STREAMS} open streams, median", median, "ms", at_most=2)
        median, _ = await added(caller(http, peer_url, 10**6), caller(http, url, 10**6), 20)
        figure(f"{form}: added to a call of 1 MB each way, median", median, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    calls = SENDERS * (100 if parser.parse_args().quick else 600)
    serve = [
        sys.executable,
        "-m",
        "uvicorn",
        "bench.relay:peer",
        "--app-dir",
        str(Path(__file__).parents[1]),
    ]
    with processes.started([*serve, "--lifespan=off", "--no-access-log"], "/", {}) as agent:
        url = f"http://{agent.addr}"
        with processes.pilothouse() as mounted:
            asyncio.run(measure("mounted", mounted, f"{url}/rpc", calls))
        command, env = (
            [sys.executable, "-m", "pilothouse", "relay"],
            {"OTEL_EXPORTER_OTLP_ENDPOINT": url},
        )
        with processes.started(command, "/readyz", env) as alone:
            asyncio.run(measure("alone", alone, f"{url}/rpc", calls))


if __name__ == "__main__":
    main()
