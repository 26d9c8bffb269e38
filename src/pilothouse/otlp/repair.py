"""Saves a message whose only fault is text that is not UTF-8, such as half an emoji."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message


def repaired(kind: type[Message], data: bytes) -> bytes:
    """`data` with each bad byte of text replaced. Raises `DecodeError` for any other fault."""
    message = _lenient(kind.DESCRIPTOR).FromString(data)
    stack = [(message, kind.DESCRIPTOR)]
    while stack:
        part, strict = stack.pop()
        for field, value in part.ListFields():
            original = strict.fields_by_number[field.number]
            if original.message_type:
                items = [value] if isinstance(value, Message) else value
                stack += [(item, original.message_type) for item in items]
            elif original.type == FieldDescriptor.TYPE_STRING and isinstance(value, bytes):
                setattr(part, field.name, value.decode(errors="replace").encode())
    return message.SerializeToString()


@cache
def _lenient(descriptor: Descriptor) -> type[Message]:
    """The same message with bytes wherever it has a string."""
    pool = descriptor_pool.DescriptorPool()

    def add(file: Any) -> None:
        for dependency in file.dependencies:
            add(dependency)
        copy = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        messages = list(copy.message_type)
        for message in messages:
            messages += message.nested_type
            for field in message.field:
                if field.type == field.TYPE_STRING:
                    field.type = field.TYPE_BYTES
        pool.AddSerializedFile(copy.SerializeToString())

    add(descriptor.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.full_name))
