"""The HTTP client, against replies written byte by byte."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from pilothouse.adapters.a2a.transport import Remote, Transport
from pilothouse.model.a2a import A2AError

BODY = b'{"jsonrpc": "2.0", "id": 1, "result": "%d"}'
SIZED = b"HTTP/1.1 200 OK\r\nContent-Length: 42\r\n\r\n" + BODY
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2a\r\n" + BODY + b"\r\n0\r\n"


@asynccontextmanager
async def agent(reply, *, hang_up=False, piece=2**20, path="/"):
    """Gives a function that calls it, and its connections, each as the requests that it carried."""
    connections = []

    async def serve(reader, writer):
        connections.append(heard := [])
        try:
            while True:
                heard.append(await reader.readuntil(b"{}"))
                whole = reply.replace(b"%d", b"%d" % sum(map(len, connections)))
                for start in range(0, len(whole), piece):
                    writer.write(whole[start : start + piece])
                    await asyncio.sleep(0)
                if hang_up:
                    break
        except asyncio.IncompleteReadError, OSError:
            pass
        finally:
            writer.close()

    async def call():
        async with aclosing(transport.call(remote, b"{}", {})) as answers:
            return [answer.body["result"] async for answer in answers]

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        port, transport = server.sockets[0].getsockname()[1], Transport()
        remote = Remote("a", f"http://127.0.0.1:{port}{path}", 30)
        try:
            yield call, connections
        finally:
            await transport.close()


@pytest.mark.parametrize("piece", [1, 2**20])
@pytest.mark.parametrize(
    ("reply", "hang_up"),
    [
        (SIZED, False),
        (CHUNKED + b"\r\n", False),
        (CHUNKED + b"Content-Type: text/event-stream\r\n\r\n", False),
        (b"HTTP/1.1 103 Early Hints\r\nContent-Type: text/event-stream\r\n\r\n" + SIZED, False),
        (b"HTTP/1.0 200 OK\r\n\r\n" + BODY, True),
        (SIZED.replace(b"OK", b"OK\r\nConnection: close"), True),
    ],
)
async def test_every_framing_gives_the_reply(reply, hang_up, piece):
    async with agent(reply, hang_up=hang_up, piece=piece) as (call, _):
        assert [await call(), await call()] == [["1"], ["2"]]


async def test_an_extra_response_never_answers_the_next_call():
    async with agent(SIZED + SIZED) as (call, connections):
        assert [await call(), await call()] == [["1"], ["2"]]
        assert len(connections) == 2


async def test_a_reply_larger_than_the_buffer_arrives_whole():
    body = b'{"result": "%s"}' % (b"x" * 3_000_000)
    head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body)
    async with agent(head + body) as (call, _):
        assert await call() == await call() == ["x" * 3_000_000]


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (b"", "peer_disconnect"),
        (SIZED[:-5], "peer_disconnect"),
        (CHUNKED[:-3], "peer_disconnect"),
        (b"SSH-2.0-OpenSSH\r\n", "peer_bad_reply"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 500_000, "peer_bad_reply"),
    ],
    ids=lambda value: str(value[:20]),
)
async def test_a_broken_reply_is_typed_and_the_call_not_repeated(reply, failure):
    async with agent(reply, hang_up=True) as (call, connections):
        with pytest.raises(A2AError) as raised:
            await call()
        assert (raised.value.failure, sum(map(len, connections))) == (failure, 1)


async def test_a_path_from_a_card_stays_a_path():
    async with agent(SIZED, path="/é HTTP/1.1%2F") as (call, connections):
        await call()
        assert connections[0][0].startswith(b"POST /%C3%A9%20HTTP/1.1%2F HTTP/1.1\r\nhost: 127.")
