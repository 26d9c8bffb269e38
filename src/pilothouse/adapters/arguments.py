"""A tool's arguments as the tool will get them, which is how rules and people must see them.

Otherwise a model could avoid an approval by writing "true" for true, or by leaving out a default.

An edit is validated as the model's arguments are. Where a tool has only a JSON Schema, as in MCP,
just its top-level fields are converted and filled.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import orjson
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from pilothouse.model.errors import ToolRejected, describe

type Fields = dict[str, Any]

KINDS = {bool: "boolean", int: "integer", float: "number", str: "string"}
_READERS: dict[str, Callable[[Any], Any]] = {
    "integer": TypeAdapter(int).validate_python,
    "number": TypeAdapter(float).validate_python,
    "boolean": TypeAdapter(bool).validate_python,
    "array": orjson.loads,
    "object": orjson.loads,
}


class Arguments:
    """`parse` is the framework's own validation. It runs once, and the tool gets its result."""

    def __init__(self, given: Fields, parse: Callable[[Fields], Fields]) -> None:
        self.given, self._parse = given, parse
        #: None if they are not valid. They are then shown as they came, and the tool objects.
        self.values: Fields | None = None
        self.shown = given
        try:
            values = parse(given)
            self.values, self.shown = values, as_json(values, given)
        except Exception:
            return

    def edit(self, approved: Fields, aliases: Mapping[str, str] | None = None) -> Fields:
        """Take in the fields that a person changed, and give them. The rest stay as they were."""
        edits = {name: value for name, value in approved.items() if value is not self.shown[name]}
        if not edits:
            return edits
        try:
            self.given = self.given | {(aliases or {}).get(k, k): v for k, v in edits.items()}
            parsed = self._parse(self.given)
            changed = {name: parsed[name] for name in edits} if self.values else parsed
        except Exception as error:
            problem = f"The call was not run: a person's edit is not valid. {describe(error)}"
            raise ToolRejected(problem) from error
        for name, value in as_json(changed, edits).items():
            if self.values and value == self.shown[name] != edits[name]:
                raise ToolRejected(f"The call was not run: the tool ignores the edit of {name!r}.")
        self.values = (self.values or {}) | changed
        return edits


class SchemaArguments(Arguments):
    """For a tool, such as an MCP server's, of which only a JSON Schema is known."""

    def __init__(self, given: Fields, schema: Mapping[str, Any]) -> None:
        super().__init__(given, lambda fields: defaults(schema) | coerced(schema, fields))

    @property
    def sent(self) -> Fields:
        """Defaults are left for the tool to fill, since not all are values that it would take."""
        values = self.values or self.given
        return {name: values[name] for name in self.given}


def as_json(values: Fields, given: Fields) -> Fields:
    return {
        name: value if type(value) in KINDS else _plain(value, given.get(name))
        for name, value in values.items()
    }


def _plain(value: object, given: object) -> Any:
    if isinstance(value, Iterator):  # to show it would use it up
        return given
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")


def defaults(schema: Mapping[str, Any]) -> Fields:
    fields = (schema.get("properties") or {}).items()
    return {k: one["default"] for k, one in fields if isinstance(one, dict) and "default" in one}


def coerced(schema: Mapping[str, Any], given: Fields) -> Fields:
    """Each field as the type that the schema gives it, as a lenient server would read it."""
    fields = schema.get("properties") or {}
    return {name: _as_declared(value, fields.get(name), schema) for name, value in given.items()}


def _as_declared(value: object, field: object, schema: Mapping[str, Any]) -> object:
    if not isinstance(field, dict) or field.get("type", "") == KINDS.get(type(value)):
        return value
    kinds = list(_kinds(field, schema, ()))
    return scalar_as(value, kinds) if all(kinds) else value


def _kinds(field: object, schema: Mapping[str, Any], followed: tuple[str, ...]) -> Iterator[str]:
    """The JSON types that a field allows, and "" for a choice that names none."""
    match field:
        case {"anyOf": [_, *_] as choices}:
            for choice in choices:
                yield from _kinds(choice, schema, followed)
        case {"type": str(kind)}:
            yield kind
        case {"type": list(kinds)}:
            yield from kinds
        case {"$ref": str(path)} if path.startswith("#/") and path not in followed:
            target: object = schema
            for key in path.split("/")[1:]:
                target = target.get(key) if isinstance(target, Mapping) else None
            yield from _kinds(target, schema, (*followed, path))
        case _:
            yield ""


def scalar_as(value: object, kinds: list[str]) -> object:
    """A scalar of none of these JSON types, as the first of them that it can be read as."""
    own = KINDS.get(type(value))
    if own is None or own in kinds or (own == "integer" and "number" in kinds):
        return value
    for kind in filter(_READERS.__contains__, kinds):
        with suppress(ValueError):
            return _READERS[kind](value)
    return value
