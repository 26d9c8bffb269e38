"""Sends each call of a LangChain tool through the gate."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools.base import FILTERED_ARGS, get_all_basemodel_annotations
from langchain_core.utils.pydantic import get_fields

from pilothouse.adapters.arguments import Arguments, Fields, SchemaArguments
from pilothouse.adapters.langchain.endings import end
from pilothouse.adapters.langchain.memory import memory_of
from pilothouse.adapters.seams import intercept, rely_on
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import ToolRejected
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.gated import declared

ToolInput = str | dict[str, Any]

_injected: WeakKeyDictionary[type, set[str]] = WeakKeyDictionary()


class _Parsed(dict[str, Any]):
    """A tool's input, with what it was parsed to before the gate."""

    keywords: Fields


def install() -> None:
    rely_on(BaseTool, "_filter_injected_args", "_injected_args_keys")
    intercept(BaseTool, "run", _run, stray=_run)
    intercept(BaseTool, "arun", _arun, stray=_arun)
    intercept(BaseTool, "_to_args_and_kwargs", _parse_once, stray=_parse_once)


def _parse_once(
    original: Callable[..., Any], tool: BaseTool, tool_input: ToolInput, tool_call_id: str | None
) -> Any:
    if isinstance(tool_input, _Parsed):
        return (), tool_input.keywords.copy()
    return original(tool, tool_input, tool_call_id)


def aliases_of(tool: BaseTool) -> dict[str, str]:
    schema = tool.args_schema
    fields = get_fields(schema) if isinstance(schema, type) else {}
    aliases: dict[str, Any] = {}
    for name, field in fields.items():
        alias = getattr(field, "validation_alias", None) or field.alias or name
        aliases[name] = getattr(alias, "choices", [alias])[0]
    return aliases


def _shown(tool: BaseTool, input: dict[str, Any]) -> dict[str, Any]:
    """What the framework injects, such as the graph's state, is not shown and can't be edited."""
    schema = tool.args_schema
    if not isinstance(schema, type):
        return tool._filter_injected_args(input)
    if (hidden := _injected.get(schema)) is None:  # reading a schema is slower than all the gate
        fields = dict.fromkeys(get_all_basemodel_annotations(schema))
        hidden = _injected[schema] = fields.keys() - tool._filter_injected_args(fields).keys()
        hidden.update(FILTERED_ARGS)
    own = tool._injected_args_keys
    return {name: input[name] for name in input if name not in hidden and name not in own}


def _parse(
    tool: BaseTool, input: Fields, call_id: str | None, hidden: Fields, given: Fields
) -> Fields:
    """Gives the fields that are shown, and puts the others in `hidden`."""
    _, keywords = BaseTool._to_args_and_kwargs(tool, input | given, call_id)
    shown = _shown(tool, keywords)
    if len(shown) < len(keywords):
        hidden.update({name: keywords[name] for name in keywords if name not in shown})
    return shown


def as_it_would_get(tool: BaseTool, given: Fields) -> Fields:
    """A model's arguments for a call that is yet to be made, converted and with their defaults."""
    schema: Any = tool.tool_call_schema
    if isinstance(schema, dict):
        return SchemaArguments(given, schema).shown
    return Arguments(given, lambda fields: dict(schema(**fields))).shown


class _Use:
    def __init__(self, tool: BaseTool, input: ToolInput, call_id: str | None) -> None:
        self._tool, self._input, self._id = tool, input, call_id
        gate = current_gate()
        self._asker = memory_of(gate).asker(gate, tool.name, call_id)
        #: What the framework added to the input, once that has been parsed.
        self._hidden: Fields = {}
        if not isinstance(input, dict):
            self._arguments = Arguments({"input": input}, dict)
        elif isinstance(tool.args_schema, dict):
            self._arguments = SchemaArguments(_shown(tool, input), tool.args_schema)
        else:
            parse = partial(_parse, tool, input, call_id, self._hidden)
            self._arguments = Arguments(_shown(tool, input), parse)
        shown = self._arguments.shown
        function = vars(tool).get("func") or vars(tool).get("coroutine")
        try:
            options = declared(function, tool.name, self._arguments.values or shown)
        except ToolRejected:  # its rule raises again inside the tool, and that refuses the call
            options = {}
        gate = self._asker or gate
        self.call = gate.tool_call(tool.name, shown, call_id=call_id or "", **options)

    @property
    def input(self) -> Any:
        """With a person's edits, once the call has started."""
        arguments = self._arguments
        if self.call.info.approved:
            arguments.edit(self.call.arguments, aliases_of(self._tool))
        if not isinstance(self._input, dict):
            return arguments.given["input"]
        if isinstance(arguments, SchemaArguments):
            return self._input | arguments.sent
        if arguments.values is None:
            return self._input
        parsed = _Parsed(self._input | arguments.given)
        parsed.keywords = arguments.values | self._hidden
        return parsed

    def returned(self, result: object) -> object:
        if isinstance(result, ToolMessage):
            self.call.record(result.content)
            self.call.end(result.text if result.status == "error" else None)
        else:
            self.call.record(result)
            self.call.end()
        return result

    def raised(self, error: BaseException) -> object:
        """A refusal is the answer for a model. Code that chose to call the tool gets the error."""
        end(self.call, error)
        if not (isinstance(error, ToolRejected) and (self._id or self._asker)):
            raise error
        if not self._id:
            return refusal(error)
        name = self._tool.name
        return ToolMessage(refusal(error), name=name, tool_call_id=self._id, status="error")


def _run(
    original: Callable[..., Any],
    tool: BaseTool,
    /,
    tool_input: ToolInput,
    *args: Any,
    **options: Any,
) -> Any:
    use = _Use(tool, tool_input, options.get("tool_call_id"))
    try:
        with use.call.start_sync().inside.installed():
            return use.returned(original(tool, use.input, *args, **options))
    except BaseException as error:
        return use.raised(error)


async def _arun(
    original: Callable[..., Any],
    tool: BaseTool,
    /,
    tool_input: ToolInput,
    *args: Any,
    **options: Any,
) -> Any:
    use = _Use(tool, tool_input, options.get("tool_call_id"))
    try:
        with (await use.call.start()).inside.installed():
            return use.returned(await original(tool, use.input, *args, **options))
    except BaseException as error:
        return use.raised(error)
