"""Registering the relay's peers. Every route here needs the admin's rights."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from starlette.requests import HTTPConnection

from pilothouse.adapters.a2a.transport import checked_url
from pilothouse.relay.asgi import bearer
from pilothouse.relay.peers import TOKEN_PREFIX, Peer, checked_name, digest_of, new_token
from pilothouse.relay.relay import Relay
from pilothouse.server.routes.parameters import Limit, Offset
from pilothouse.views.shape import Page, Shape, page_of


def relay_of(connection: HTTPConnection) -> Relay:
    relay: Relay = connection.app.state.services.relay
    return relay


async def current_relay(connection: HTTPConnection) -> Relay:
    await (relay := relay_of(connection)).catch_up()
    return relay


async def _not_a_peer(connection: HTTPConnection) -> None:
    if bearer(connection.headers).startswith(TOKEN_PREFIX):
        raise HTTPException(403, "A peer's token only sends messages. This needs the admin.")


router = APIRouter(tags=["Relay"], dependencies=[Depends(_not_a_peer)])
Relayed = Annotated[Relay, Depends(current_relay)]
Name = Annotated[str, AfterValidator(checked_name)]


class PeerRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    id: Name
    url: str | None = Field(None, max_length=2000, description="None for a peer that only sends.")
    role: Name = Field(description="In a star, an orchestrator is at one end of every exchange.")
    specialization: str = Field("", max_length=100)
    timeout: float = Field(
        300, gt=0, le=86_400, description="Seconds for a reply, or between a stream's events."
    )


class PeerView(Shape):
    id: str
    url: str | None
    role: str
    specialization: str
    timeout: float


class NewPeer(PeerView):
    #: Shown this once.
    token: str


@router.post("/api/v1/peers")
async def register_peer(relay: Relayed, body: PeerRequest) -> NewPeer:
    """A taken id is a 409."""
    url, token = checked_url(body.url) if body.url else "", new_token()
    role = body.role.lower()
    peer = Peer(body.id, url, role, body.specialization, body.timeout, digest_of(token))
    await relay.register(peer)
    return NewPeer(**_view(peer).model_dump(), token=token)


@router.get("/api/v1/peers")
async def list_peers(relay: Relayed, limit: Limit = 200, cursor: Offset = 0) -> Page[PeerView]:
    return page_of([_view(peer) for peer in sorted(relay.peers)], limit, cursor)


@router.delete("/api/v1/peers/{peer_id:id}", status_code=204)
async def remove_peer(relay: Relayed, peer_id: str) -> None:
    await relay.remove(relay.peers.get(peer_id))


def _view(peer: Peer) -> PeerView:
    return PeerView.model_validate(peer._asdict() | {"url": peer.url or None})
