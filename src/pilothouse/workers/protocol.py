"""What a worker and the server say to each other. It is all data: neither sends code."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter

from pilothouse.model.errors import StopCause, UsageError
from pilothouse.model.plan import Plan
from pilothouse.model.session import Turn
from pilothouse.model.spans import SpanRecord
from pilothouse.model.usage import Resource
from pilothouse.runtime.owner import Call, Result

#: Below what the socket takes, so that a larger one fails its task and not the connection.
MAX_MESSAGE_BYTES = 60 * 2**20
MAX_SLOTS = 1000

Name = Annotated[str, Field(min_length=1, max_length=200)]


class Message(BaseModel):
    model_config = ConfigDict(
        ser_json_bytes="hex", val_json_bytes="hex", ser_json_inf_nan="constants"
    )

    def encode(self) -> bytes:
        data = self.model_dump_json().encode()
        if len(data) > MAX_MESSAGE_BYTES:
            raise UsageError(f"{len(data):,} bytes can't pass to or from a worker. 60 MiB can.")
        return data


# From a worker


class Offer(Message):
    """The first message of a connection."""

    type: Literal["offer"] = "offer"
    name: Name
    groups: list[Name] = Field(default=[], max_length=100)
    #: How many tasks it takes at once.
    slots: int = Field(default=1, ge=1, le=MAX_SLOTS)
    #: Its machine and process, for people.
    place: str = Field(default="", max_length=300)
    framework: str = Field(default="", max_length=100)
    self_directed: bool = False
    unsupported: dict[str, str] = {}
    #: The budget that the agent was wrapped with.
    limits: dict[Resource, Annotated[float, Field(ge=0)]] = {}


class About(Message):
    #: An `Assignment.id`. Each attempt at a task has its own, which is how a stale one is known.
    assignment: str


def _with_hex_ids(call: Call) -> Call:
    """With any others, the run could neither record the call nor end it."""
    for span_id in (call.id, call.parent_id):
        bytes.fromhex(span_id)
    return call


class Request(About):
    """A method of `Owner` that gives something back. It gets one `Reply`."""

    type: Literal["request"] = "request"
    number: int
    method: Literal["admit", "guidance", "ask", "report"]
    call: Annotated[Call, AfterValidator(_with_hex_ids)]


class Withdraw(About):
    """Whoever made a request no longer waits for it."""

    type: Literal["withdraw"] = "withdraw"
    number: int
    call_id: str


class Settle(About):
    type: Literal["settle"] = "settle"
    call_id: str
    result: Result


class Record(About):
    type: Literal["record"] = "record"
    span: SpanRecord


class Done(About):
    """The last word on an assignment, however it ended. Its slot is free again."""

    type: Literal["done"] = "done"
    text: str = ""
    error: str = ""
    waiting_for: str = ""
    transcript: str = ""


# To a worker


class Assignment(Message):
    type: Literal["assignment"] = "assignment"
    id: str
    session_id: str
    run_id: str
    trace_id: bytes
    input: str
    labels: dict[str, str]
    budget: dict[str, float]
    #: The tasks that it depends on, and last the task to do.
    plan: Plan
    #: The outputs of the former, by task id.
    inputs: dict[str, str]
    history: list[Turn]
    transcript: str
    #: The span that the server has opened around the work.
    invocation: Call


class Reply(About):
    type: Literal["reply"] = "reply"
    number: int
    value: Any = None
    #: What the method raised, if it did. `value` is then its message.
    raised: Literal["rejected", "no_answer"] | StopCause | None = None


class Stop(About):
    type: Literal["stop"] = "stop"
    reason: str


FromWorker = Offer | Request | Withdraw | Settle | Record | Done
ToWorker = Assignment | Reply | Stop

_tagged = Field(discriminator="type")
#: Both raise `ValidationError`.
read_from_worker = TypeAdapter[FromWorker](Annotated[FromWorker, _tagged]).validate_json
read_from_server = TypeAdapter[ToWorker](Annotated[ToWorker, _tagged]).validate_json
