"""A sender's request, read so that the peer can't take it to mean anything else."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pilothouse.model.a2a import LEGACY_NAMES, A2AError, Code, Json, Verb, as_object
from pilothouse.model.text import clean, shorten

MAX_ID = 500
_VERBS = {verb.value: verb for verb in Verb} | {name: verb for verb, name in LEGACY_NAMES.items()}
_SNAKE = re.compile(r"_([a-z])")
_NO_PUSH = "Push notifications would go around the relay. Stream, subscribe or poll instead."


@dataclass(slots=True)
class Call:
    id: Any
    method: str
    params: Json
    #: None if the relay does not carry the method.
    verb: Verb | None = None
    #: Of its body, in bytes.
    size: int = 0
    #: Empty unless it sends one.
    message: Json = field(default_factory=dict)
    context_id: str = ""
    #: The task that it acts on, and any others that it names.
    task_id: str = ""
    references: list[str] = field(default_factory=list)

    @property
    def legacy(self) -> bool:
        return "/" in self.method

    @property
    def streams(self) -> bool:
        return self.verb in (Verb.STREAM, Verb.SUBSCRIBE)

    def check(self) -> None:
        """Raise unless the relay can carry it."""
        settings = as_object(self.params.get("configuration"))
        if "pushnotification" in self.method.lower() or any(
            value and "push" in name.lower() for name, value in settings.items()
        ):
            raise A2AError(Code.NO_PUSH, _NO_PUSH)
        if self.verb is None:
            raise A2AError(Code.METHOD, f"A2A has no method {self.method!r}.")
        if self.verb in (Verb.SEND, Verb.STREAM):
            if not self.message:
                raise A2AError(Code.PARAMS, f"{self.method} needs params.message.")
        elif self.verb not in (Verb.LIST, Verb.CARD) and not self.task_id:
            raise A2AError(Code.PARAMS, f"{self.method} needs params.id.")

    def encoded(self) -> bytes:
        """Written afresh, so that a repeated key or a second spelling never reaches the peer."""
        body = {"jsonrpc": "2.0", "id": self.id, "method": self.method, "params": self.params}
        return json.dumps(body).encode()


def envelope(body: bytes) -> Call:
    """Raises `A2AError` unless it is one JSON-RPC request."""
    try:
        request = _DECODER.decode(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise A2AError(Code.PARSE, f"The body is not JSON: {error}.") from None
    method, params = as_object(request).get("method"), as_object(request).get("params") or {}
    if not isinstance(method, str) or not isinstance(params, dict):
        raise A2AError(Code.REQUEST, "Send one JSON-RPC request, with a method and named params.")
    method = shorten(clean(method), 100)
    return Call(request.get("id"), method, _camel(params), _VERBS.get(method), len(body))


def read_ids(call: Call) -> None:
    """Fill in the ids that it names. Raises `A2AError` for one that is no short string."""
    if call.verb in (Verb.SEND, Verb.STREAM):
        message = call.params["message"] = _camel(as_object(call.params.get("message")))
        references = message.get("referenceTaskIds") or []
        if not isinstance(references, list):
            raise A2AError(Code.PARAMS, "referenceTaskIds must be a list.")
        call.message, call.references = message, [_id(each) for each in references]
        call.context_id, call.task_id = _id(message.get("contextId")), _id(message.get("taskId"))
    else:
        call.context_id, call.task_id = (
            _id(call.params.get("contextId")),
            _id(call.params.get("id")),
        )
        if other := _id(call.params.get("taskId")):
            call.references = [other]


def _camel(fields: Json) -> Json:
    """Peers also read `task_id` as `taskId`."""
    if "_" not in "".join(fields):
        return fields
    return {_SNAKE.sub(lambda after: after[1].upper(), name): v for name, v in fields.items()}


def _id(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str) and len(value) <= MAX_ID and clean(value) == value:
        return value
    raise A2AError(Code.PARAMS, f"An id must be a string of at most {MAX_ID} characters.")


def _finite(text: str) -> float:
    if abs(number := float(text)) < float("inf"):
        return number
    raise ValueError(f"{text[:20]} is not a finite number")


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
