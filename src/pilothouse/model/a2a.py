"""The words of A2A's JSON-RPC binding, in protocols 1.0 and 0.3."""

from enum import StrEnum
from typing import Any

from pilothouse.model.errors import PilothouseError
from pilothouse.model.text import clean, to_json

type Json = dict[str, Any]

#: The relay's spans in a sender's lane: an exchange that it took on, and one that it refused.
FORWARD_SPAN, REJECT_SPAN = "a2a.relay.forward", "a2a.relay.reject"
FAILURE_CLASS = "o2r.relay.failure_class"


class Verb(StrEnum):
    """A method, by its name in 1.0."""

    SEND = "SendMessage"
    STREAM = "SendStreamingMessage"
    GET = "GetTask"
    LIST = "ListTasks"
    SUBSCRIBE = "SubscribeToTask"
    CANCEL = "CancelTask"
    CARD = "GetExtendedAgentCard"


LEGACY_NAMES = {
    Verb.SEND: "message/send",
    Verb.STREAM: "message/stream",
    Verb.GET: "tasks/get",
    Verb.SUBSCRIBE: "tasks/resubscribe",
    Verb.CANCEL: "tasks/cancel",
    Verb.CARD: "agent/getAuthenticatedExtendedCard",
}
#: States are spelled as in 0.3.
FAILED_STATES = ("failed", "rejected")
FINAL_STATES = ("completed", "canceled", *FAILED_STATES)
ASKING_STATES = ("input-required", "auth-required")


class Failure(StrEnum):
    """Why an exchange failed. The relay's errors give it in `data[FAILURE_CLASS]`."""

    TOPOLOGY = "topology_violation"
    NOT_OWNER = "not_owner"
    NOT_FOUND = "peer_404"
    DISCONNECT = "peer_disconnect"
    TIMEOUT = "timeout"
    BAD_REPLY = "peer_bad_reply"
    PEER_ERROR = "peer_jsonrpc_error"
    HELD = "held_too_long"
    OVERLOADED = "overloaded"


class Code:
    PARSE, REQUEST, METHOD, PARAMS = -32700, -32600, -32601, -32602
    NO_TASK, FINISHED, NO_PUSH = -32001, -32002, -32003
    # The relay's own.
    TOPOLOGY, PEER, TOKEN, WITHHELD = -32010, -32011, -32012, -32013


class A2AError(PilothouseError):
    """An exchange with a remote agent failed. `code` is its JSON-RPC error code."""

    def __init__(self, code: int, message: str, failure: Failure | None = None) -> None:
        super().__init__(message)
        self.code, self.failure = code, failure


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _as_text(value: object) -> str:
    return clean(value) if isinstance(value, str) else ""


def text_of(holder: object) -> str:
    """A message's or artifact's parts: text as it is, data as JSON, and a file by name."""
    fields = as_object(holder)
    parts = as_objects(fields.get("parts"))
    # A streamed artifact has a part for each chunk, and those end anywhere.
    chunks = "artifactId" in fields and all("text" in part for part in parts)
    return ("" if chunks else "\n").join(map(_part_text, parts))


def _part_text(part: Json) -> str:
    if "text" in part:
        return _as_text(part["text"])
    if "data" in part:
        return to_json(part["data"])
    file = as_object(part.get("file")) or part
    names = (_as_text(file.get(key)) for key in ("filename", "name", "url", "uri"))
    return f"[file: {' '.join(filter(None, names)) or 'unnamed'}]"


class Progress:
    """What a peer's results have said of one task. It keeps about `limit` characters of output."""

    def __init__(self, limit: float = float("inf")) -> None:
        self.task_id = self.context_id = self.state = ""
        #: The words that came with the latest state, or the reply if there is no task.
        self.said = ""
        self.updates = 0
        self._artifacts: dict[str, list[str]] = {}
        self._limit, self._kept = limit, 0

    @property
    def output(self) -> str:
        return "\n\n".join("".join(chunks) for chunks in self._artifacts.values()) or self.said

    @property
    def size(self) -> int:
        return self._kept + len(self.said)

    def take(self, result: object) -> None:
        """Fold in a task, a message, or an update of a task's status or of an artifact."""
        self.updates += 1
        item = as_object(result)
        for wrapper in ("task", "statusUpdate", "artifactUpdate", "message"):
            if isinstance(item.get(wrapper), dict):
                item = item[wrapper]
                break
        self.task_id = self.task_id or _as_text(item.get("taskId", item.get("id")))
        self.context_id = self.context_id or _as_text(item.get("contextId"))
        if "parts" in item:
            self.said, self.state = text_of(item), self.state or "completed"
        if status := as_object(item.get("status")):
            state = _as_text(status.get("state")).removeprefix("TASK_STATE_")
            self.state = state.lower().replace("_", "-")[:40]
            self.said = text_of(status.get("message"))
        if artifacts := as_objects(item.get("artifacts")):
            self._artifacts, self._kept = {}, 0
        for artifact in artifacts:
            self._keep(artifact, append=False)
        if "artifact" in item:
            self._keep(as_object(item["artifact"]), append=item.get("append") is True)

    def _keep(self, artifact: Json, *, append: bool) -> None:
        if self._kept < self._limit:
            name = _as_text(artifact.get("artifactId")) or str(len(self._artifacts))
            if not append or name not in self._artifacts:
                self._artifacts[name] = []
            self._artifacts[name].append(text := text_of(artifact))
            self._kept += len(text) + 1


def endpoints(card: Json) -> dict[str, str]:
    """An agent card's JSON-RPC addresses by protocol version, newest first."""
    found = {
        _as_text(each.get("protocolVersion")) or "1.0": _as_text(each.get("url"))
        for each in reversed(as_objects(card.get("supportedInterfaces")))
        if each.get("protocolBinding") == "JSONRPC"
    }
    main = {"url": card.get("url"), "transport": card.get("preferredTransport", "JSONRPC")}
    for each in (main, *as_objects(card.get("additionalInterfaces"))):
        if not found and each.get("transport") == "JSONRPC" and _as_text(each.get("url")):
            found[_as_text(card.get("protocolVersion")) or "0.3"] = each["url"]
    return dict(sorted(found.items(), reverse=True))
