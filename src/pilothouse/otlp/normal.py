"""A span's content in one form, whichever framework recorded it."""

from dataclasses import dataclass, field
from typing import Any, Literal

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(slots=True)
class Text:
    text: str
    type: Literal["text"] = "text"


@dataclass(slots=True)
class Reasoning:
    text: str
    type: Literal["reasoning"] = "reasoning"


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Any
    type: Literal["tool_call"] = "tool_call"


@dataclass(slots=True)
class ToolResult:
    id: str
    name: str
    result: Any
    type: Literal["tool_result"] = "tool_result"


@dataclass(slots=True)
class Image:
    #: A `data:` URI, or the address that the sender gave, which is not to be fetched.
    url: str
    type: Literal["image"] = "image"


@dataclass(slots=True)
class Data:
    """A part of no other kind, such as audio or a file, as it came."""

    value: Any
    type: Literal["data"] = "data"


Part = Text | Reasoning | ToolCall | ToolResult | Image | Data


@dataclass(slots=True)
class Message:
    role: Role
    parts: list[Part]


@dataclass(slots=True)
class Failure:
    type: str
    message: str
    stacktrace: str


@dataclass(slots=True)
class Content:
    """What went in and what came out: as messages where they are words, else as JSON values.

    Whatever was not captured is empty or None.
    """

    input: list[Message] = field(default_factory=list)
    output: list[Message] = field(default_factory=list)
    #: A tool's, or those of any other span whose input or output is not a conversation.
    arguments: Any = None
    result: Any = None
    tool_call_id: str = ""
    finish_reason: str = ""
    #: The steers and nudges that a model call was given.
    guidance: list[str] = field(default_factory=list)
    error: Failure | None = None
