"""The relay's calls to its peers, only ever at their registered addresses."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from functools import cached_property
from urllib.parse import unquote, urlsplit

from pilothouse.adapters.a2a.transport import Answer, Remote, Transport, request, result_of
from pilothouse.model.a2a import (
    A2AError,
    Code,
    Failure,
    Json,
    Verb,
    as_object,
    as_objects,
    endpoints,
)
from pilothouse.relay.peers import Peer

_PAGE, _MAX_PAGES = 100, 100


class Line:
    def __init__(self) -> None:
        #: By a peer's digest, where that is not its address itself.
        self._endpoints: dict[str, str] = {}

    @cached_property
    def _transport(self) -> Transport:
        return Transport()

    async def close(self) -> None:
        if "_transport" in vars(self):
            await self._transport.close()

    async def card(self, peer: Peer) -> Json:
        return await self._transport.card(_remote(peer, peer.url), {})

    async def call(
        self, peer: Peer, body: bytes, headers: Mapping[str, str]
    ) -> AsyncGenerator[Answer]:
        """If nothing is at the peer's address, its card may name a path below that."""
        url = self._endpoints.get(peer.digest, peer.url)
        for last_try in (False, True):
            try:
                async with aclosing(self._transport.call(_remote(peer, url), body, headers)) as got:
                    async for answer in got:
                        yield answer
                return
            except A2AError as error:
                if last_try or error.failure is not Failure.NOT_FOUND:
                    raise
                if (found := await self._endpoint(peer)) == url:
                    raise
                url = self._endpoints[peer.digest] = found

    async def every_task(self, peer: Peer, filters: Json, headers: Mapping[str, str]) -> list[Json]:
        """All the pages of its ListTasks."""
        tasks: list[Json] = []
        params = filters | {"pageSize": _PAGE, "pageToken": ""}
        for _ in range(_MAX_PAGES):
            body, own = request(Verb.LIST, params, legacy=False)
            async with aclosing(self.call(peer, body, {**headers, **own})) as answers:
                page = as_object(result_of(await anext(answers)))
            tasks += as_objects(page.get("tasks"))
            if not (token := page.get("nextPageToken")):
                return tasks
            params["pageToken"] = token
        limit = f"{_PAGE * _MAX_PAGES:,}"
        raise A2AError(Code.PARAMS, f"{peer.id} has over {limit} such tasks. Give a contextId.")

    async def _endpoint(self, peer: Peer) -> str:
        with suppress(A2AError, ValueError):
            above = urlsplit(peer.url)
            for url in endpoints(await self.card(peer)).values():
                path = urlsplit(url).path
                if path.startswith(f"{above.path.rstrip('/')}/") and ".." not in unquote(path):
                    return above._replace(path=path).geturl()
        return peer.url


def _remote(peer: Peer, url: str) -> Remote:
    return Remote(peer.id, url, peer.timeout)
