"""A function tool's arguments, parsed by the SDK before the gate rather than after it."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import BoundArguments, Signature, getclosurevars
from typing import Any
from weakref import WeakKeyDictionary

from agents import FunctionTool
from agents._function_tool_arguments import PreparedFunctionArguments
from agents.tool_context import ToolContext

from pilothouse.adapters.arguments import Arguments, Fields, SchemaArguments


def fields(arguments: str) -> Fields:
    """Arguments that are not a JSON object are shown as they came. The tool will object to them."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(arguments or "{}"), dict):
            return parsed
    return {"input": arguments}


class _Function:
    """What `function_tool` made of a function. The SDK keeps it only in a closure."""

    def __init__(self, kept: dict[str, Any]) -> None:
        self.prepare: Callable[[str, str], PreparedFunctionArguments] = kept["_prepare_arguments"]
        schema = kept["schema"]
        parameters = [*schema.signature.parameters.values()][schema.takes_context :]
        self.signature = Signature(parameters)
        #: The parameters' names, if the SDK passes each of them by position.
        self.positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        if len(self.positional) < len(parameters):
            self.positional = []
        self.aliases = {
            name: field.validation_alias
            for name, field in schema.params_pydantic_model.model_fields.items()
            if isinstance(field.validation_alias, str)
        }

    def gathered(self, args: list[Any], kwargs: Fields) -> Fields:
        if self.positional and not kwargs:
            return dict(zip(self.positional, args, strict=True))
        return dict(self.signature.bind(*args, **kwargs).arguments)

    def spread(self, values: Fields) -> tuple[list[Any], Fields]:
        if self.positional == [*values]:
            return [*values.values()], {}
        bound = BoundArguments(self.signature, values)
        return list(bound.args), bound.kwargs


_functions: WeakKeyDictionary[object, _Function] = WeakKeyDictionary()


def _function_of(tool: FunctionTool) -> _Function | None:
    invoke: Any = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    if not hasattr(invoke, "__agents_prepare_arguments__"):
        return None
    if (function := _functions.get(invoke)) is None:
        function = _functions[invoke] = _Function(dict(getclosurevars(invoke).nonlocals))
    return function


def _written(text: str, read: Fields, given: Fields) -> str:
    return text if given is read else json.dumps(given)


def _parse(function: _Function, name: str, text: str, read: Fields, given: Fields) -> Fields:
    prepared = function.prepare(_written(text, read, given), name)
    return function.gathered(prepared.args, prepared.kwargs)


class Use:
    def __init__(self, tool: FunctionTool, text: str) -> None:
        self._text, self._given = text, fields(text)
        self._function = function = _function_of(tool)
        self.arguments = (
            Arguments(self._given, partial(_parse, function, tool.name, text, self._given))
            if function
            else SchemaArguments(self._given, tool.params_json_schema)
        )

    def hand_over(self, approved: Fields, context: ToolContext[Any]) -> str:
        """Have the SDK run the tool with just what the gate let through. Gives that as JSON."""
        arguments, function = self.arguments, self._function
        arguments.edit(approved, function.aliases if function else None)
        given = arguments.given
        if isinstance(arguments, SchemaArguments) and repr(arguments.sent) != repr(given):
            given = arguments.sent
        if (text := _written(self._text, self._given, given)) != self._text:
            context.tool_arguments, context._function_tool_arguments = text, None
        if function and arguments.values is not None:
            context._function_tool_arguments = PreparedFunctionArguments(
                function.prepare, text, *function.spread(arguments.values)
            )
        return text
