"""The little of A2A 1.0 that the team uses: `SendMessage`, answered by a finished task."""

from typing import Any, NamedTuple
from uuid import uuid4

Json = dict[str, Any]

TOPOLOGY_VIOLATION = -32010


class Note(NamedTuple):
    """What one peer tells another: a text part for people, and a data part for programs."""

    kind: str
    human: str
    data: Json

    def parts(self) -> list[Json]:
        return [{"text": self.human}, {"data": {"kind": self.kind, **self.data}}]

    @classmethod
    def of(cls, parts: list[Json]) -> Note:
        data = dict(parts[1]["data"])
        return cls(data.pop("kind"), parts[0]["text"], data)


class Undelivered(Exception):
    """A JSON-RPC error, from the relay or through it."""

    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.code: int = error["code"]
        self.failure_class: str = error.get("data", {}).get("o2r.relay.failure_class", "unknown")


def headers(token: str) -> dict[str, str]:
    return {
        "Authorization": f"Bearer {token}",
        "A2A-Version": "1.0",
        "Content-Type": "application/json",
    }


def request(note: Note, context_id: str) -> Json:
    message = {"messageId": uuid4().hex, "contextId": context_id, "role": "ROLE_USER"}
    params = {"message": message | {"parts": note.parts()}}
    return {"jsonrpc": "2.0", "id": uuid4().hex, "method": "SendMessage", "params": params}


def task(note: Note, context_id: str) -> Json:
    """A note whose kind ends in `.failed` fails the task."""
    status: Json = {"state": "TASK_STATE_COMPLETED"}
    if note.kind.endswith(".failed"):
        why = {"messageId": uuid4().hex, "role": "ROLE_AGENT", "parts": [{"text": note.human}]}
        status = {"state": "TASK_STATE_FAILED", "message": why}
    artifacts = [{"artifactId": "answer", "parts": note.parts()}]
    return {"id": uuid4().hex, "contextId": context_id, "status": status, "artifacts": artifacts}


def answer(response: Json) -> Note:
    """Raises `Undelivered`."""
    if "error" in response:
        raise Undelivered(response["error"])
    return Note.of(response["result"]["task"]["artifacts"][0]["parts"])
