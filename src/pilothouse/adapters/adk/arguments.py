"""An ADK tool's arguments, converted before the gate rather than after it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import NoneType
from typing import Annotated, Any, TypeAliasType, Union, get_args, get_origin

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool

from pilothouse.adapters.arguments import KINDS, Arguments, Fields, SchemaArguments, scalar_as
from pilothouse.adapters.seams import rely_on


def check_seams() -> None:
    """Without one of these, arguments would pass for invalid, and be shown unconverted."""
    tool = FunctionTool(check_seams)
    rely_on(tool, "_spec", "_ignore_params", "_preprocess_args_with_validation")
    rely_on(tool._spec, "has_signature", "signature", "get_best_effort_type_hints")


def arguments_of(tool: BaseTool, given: Fields) -> Arguments:
    plain = type(tool).run_async is FunctionTool.run_async
    if plain and isinstance(tool, FunctionTool) and tool._spec.has_signature:
        return Arguments(given, partial(_parse, tool))
    return SchemaArguments(given, _schema(tool))


def to_run_with(arguments: Arguments) -> Fields:
    if isinstance(arguments, SchemaArguments):
        return arguments.sent
    return arguments.given if arguments.values is None else arguments.values


def _parse(tool: FunctionTool, given: Fields) -> Fields:
    """ADK leaves a "false" as it is, which a rule would not take for true but the tool would."""
    hints, values, exact = tool._spec.get_best_effort_type_hints(), {}, True
    for name, parameter in tool._spec.signature.parameters.items():
        if name in tool._ignore_params:
            continue
        if name in given:
            exact = exact and (hint := hints.get(name)) is type(given[name]) and hint in KINDS
            values[name] = given[name] if exact else scalar_as(given[name], _kinds(hints.get(name)))
        elif parameter.default is not parameter.empty:
            values[name], exact = parameter.default, False
        else:
            exact = False
    if exact:  # each is just the scalar that its parameter takes
        return values
    converted, problems = tool._preprocess_args_with_validation(values)
    if problems:
        raise ValueError(" ".join(problems))
    return converted


def _kinds(hint: Any) -> list[str]:
    """The JSON types that an annotation allows, or none if it is not made of scalars."""
    members = _members(hint, {})
    kinds = [KINDS.get(member, "") for member in members if member not in (None, NoneType)]
    return kinds if all(kinds) else []


def _members(hint: Any, bound: Mapping[object, list[Any]]) -> Iterator[Any]:
    """The choices in an annotation. `bound` has those of a generic alias's type parameters."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        yield from _members(arguments[0], bound)
    elif origin is Union:
        for argument in arguments:
            yield from _members(argument, bound)
    elif isinstance(origin, TypeAliasType):
        given = (list(_members(argument, bound)) for argument in arguments)
        parameters = zip(origin.__type_params__, given, strict=False)
        yield from _members(origin.__value__, dict(parameters))
    else:
        yield from bound.get(origin, [origin])


def _schema(tool: BaseTool) -> dict[str, Any]:
    with suppress(Exception):  # a tool that is only called from code need not have one
        declared: Any = tool._get_declaration()
        schema = declared.parameters_json_schema
        return dict(
            schema
            or declared.parameters.json_schema.model_dump(
                mode="json", by_alias=True, exclude_none=True
            )
        )
    return {}
