from pilothouse.model.v1 import events_pb2 as _events_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AgentFrame(_message.Message):
    __slots__ = ("hello", "batch", "presence", "receipt", "work")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    PRESENCE_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    batch: Batch
    presence: Presence
    receipt: Receipt
    work: bytes
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., batch: _Optional[_Union[Batch, _Mapping]] = ..., presence: _Optional[_Union[Presence, _Mapping]] = ..., receipt: _Optional[_Union[Receipt, _Mapping]] = ..., work: _Optional[bytes] = ...) -> None: ...

class ServerFrame(_message.Message):
    __slots__ = ("ack", "control", "work")
    ACK_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    ack: Ack
    control: Control
    work: bytes
    def __init__(self, ack: _Optional[_Union[Ack, _Mapping]] = ..., control: _Optional[_Union[Control, _Mapping]] = ..., work: _Optional[bytes] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("client_id", "name", "framework")
    CLIENT_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    client_id: str
    name: str
    framework: str
    def __init__(self, client_id: _Optional[str] = ..., name: _Optional[str] = ..., framework: _Optional[str] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("id", "spans", "events")
    ID_FIELD_NUMBER: _ClassVar[int]
    SPANS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    id: int
    spans: bytes
    events: _containers.RepeatedCompositeFieldContainer[_events_pb2.Event]
    def __init__(self, id: _Optional[int] = ..., spans: _Optional[bytes] = ..., events: _Optional[_Iterable[_Union[_events_pb2.Event, _Mapping]]] = ...) -> None: ...

class Presence(_message.Message):
    __slots__ = ("run_ids", "trace_ids", "dropped")
    class DroppedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    RUN_IDS_FIELD_NUMBER: _ClassVar[int]
    TRACE_IDS_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    run_ids: _containers.RepeatedScalarFieldContainer[str]
    trace_ids: _containers.RepeatedScalarFieldContainer[bytes]
    dropped: _containers.ScalarMap[str, int]
    def __init__(self, run_ids: _Optional[_Iterable[str]] = ..., trace_ids: _Optional[_Iterable[bytes]] = ..., dropped: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("control_id", "run_id", "state", "detail")
    CONTROL_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    control_id: str
    run_id: str
    state: str
    detail: str
    def __init__(self, control_id: _Optional[str] = ..., run_id: _Optional[str] = ..., state: _Optional[str] = ..., detail: _Optional[str] = ...) -> None: ...

class Ack(_message.Message):
    __slots__ = ("batch_id", "retry_after", "rejected")
    BATCH_ID_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    batch_id: int
    retry_after: float
    rejected: str
    def __init__(self, batch_id: _Optional[int] = ..., retry_after: _Optional[float] = ..., rejected: _Optional[str] = ...) -> None: ...

class Control(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: bytes
    def __init__(self, message: _Optional[bytes] = ...) -> None: ...
