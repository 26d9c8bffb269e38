"""Gates the SDK's built-in tools that run here, and names those that run at the provider.

A call is given a gated copy, so the agent's own tools stay as they were.

Refusing a computer action fails the run, since the API can't tell the model. Editing a hosted MCP
call refuses it, and tells the model what was wanted.
"""

from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from dataclasses import asdict, replace
from inspect import isawaitable
from typing import Any

from agents import (
    Agent,
    AgentBase,
    ApplyPatchOperation,
    ApplyPatchTool,
    CodeInterpreterTool,
    CustomTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    LocalShellTool,
    ShellTool,
    WebSearchTool,
)
from agents.run_internal.tool_actions import (
    ApplyPatchAction,
    ComputerAction,
    CustomToolAction,
    LocalShellAction,
    ShellAction,
)

from pilothouse.adapters.openai_agents.arguments import fields
from pilothouse.adapters.openai_agents.runs import current_relay, is_held
from pilothouse.adapters.seams import intercept
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import ToolRejected
from pilothouse.runtime.gate import current_gate

_HOSTED = (WebSearchTool, FileSearchTool, CodeInterpreterTool, ImageGenerationTool)
#: Where each of the SDK's actions finds its tool.
_TOOL_FIELDS: dict[type, str] = {
    ApplyPatchAction: "apply_patch_tool",
    CustomToolAction: "custom_tool",
    LocalShellAction: "local_shell_tool",
    ShellAction: "shell_tool",
}


def hosted(agent: Agent[Any], *, asking: bool) -> list[str]:
    """The tools that the provider runs without waiting for us."""
    names = []
    for tool in agent.tools:
        if isinstance(tool, _HOSTED) or (isinstance(tool, ShellTool) and tool.executor is None):
            names.append(tool.name)
        elif isinstance(tool, HostedMCPTool):
            config: Mapping[str, Any] = tool.tool_config
            always = config.get("require_approval", "always") == "always"
            if not (always and (asking or tool.on_approval_request)):
                allowed = config.get("allowed_tools") or ()
                listed = allowed.get("tool_names", ()) if isinstance(allowed, dict) else allowed
                names += [tool.name, *listed]
    return names


async def _settled(value: Any) -> Any:
    return await value if isawaitable(value) else value


async def _gated(
    name: str, call_id: str, arguments: Mapping[str, Any], work: Callable[[dict[str, Any]], Any]
) -> Any:
    held = is_held(call_id)
    try:
        async with current_gate().tool_call(
            name, arguments, call_id=call_id, approval=held
        ) as call:
            call.record(result := await _settled(work(call.arguments)))
            return result
    except ToolRejected as error:
        raise ToolRejected(refusal(error)) from None  # the SDK gives the model its message


def _shell(tool: ShellTool, execute: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    def executor(request: Any) -> Awaitable[Any]:
        data = request.data

        def work(arguments: dict[str, Any]) -> Any:
            if isinstance(arguments["commands"], str):  # as a person may well type an edit
                arguments["commands"] = [arguments["commands"]]
            action = replace(data.action, **arguments)
            return execute(replace(request, data=replace(data, action=action)))

        return _gated(tool.name, data.call_id, asdict(data.action), work)

    return executor


def _local_shell(tool: LocalShellTool) -> Callable[..., Awaitable[Any]]:
    async def executor(request: Any) -> Any:
        data = request.data

        def work(arguments: dict[str, Any]) -> Any:
            action = data.action.model_validate(arguments)
            return tool.executor(replace(request, data=data.model_copy(update={"action": action})))

        try:
            return await _gated(tool.name, data.call_id, data.action.model_dump(), work)
        except ToolRejected as error:
            return str(error)

    return executor


def _custom(tool: CustomTool) -> Callable[..., Awaitable[Any]]:
    def on_invoke_tool(context: Any, input: str) -> Awaitable[Any]:
        def work(arguments: dict[str, Any]) -> Any:
            context.tool_arguments = arguments["input"]
            return tool.on_invoke_tool(context, arguments["input"])

        return _gated(tool.name, context.tool_call_id, {"input": input}, work)

    return on_invoke_tool


class _Editor:
    def __init__(self, tool: ApplyPatchTool) -> None:
        self._tool = tool

    def _apply(self, operation: ApplyPatchOperation) -> Awaitable[Any]:
        def work(arguments: dict[str, Any]) -> Any:
            edited = replace(operation, **arguments)
            return getattr(self._tool.editor, edited.type)(edited)

        shown = {name: getattr(operation, name) for name in ("type", "path", "diff", "move_to")}
        return _gated(self._tool.name, operation.call_id or "", shown, work)

    create_file = update_file = delete_file = _apply


def _mcp_approval(tool: HostedMCPTool) -> Callable[..., Awaitable[Any]]:
    """The provider makes the call, so its span shows only the decision."""

    async def on_approval_request(request: Any) -> Any:
        data, decide = request.data, tool.on_approval_request
        answer = await _settled(decide(request)) if decide else {"approve": True}
        if not answer["approve"]:
            return answer
        given = fields(data.arguments)
        try:
            async with current_gate().tool_call(
                data.name, given, call_id=data.id, approval=decide is None
            ) as call:
                if call.arguments != given:
                    raise ToolRejected(
                        f"{data.name} was not run: a person wants it called with "
                        f"{call.info.input} instead."
                    )
                call.record(f"Left to the server {data.server_label}.")
        except ToolRejected as error:
            return {"approve": False, "reason": str(error)}
        return answer

    return on_approval_request


def _holding(needs_approval: Any) -> Callable[..., Awaitable[bool]]:
    async def hold_at_gate(context: object, action: object, call_id: str) -> bool:
        if needs_approval is True or await _settled(needs_approval(context, action, call_id)):
            current_relay().held.add(call_id)
        return False

    return hold_at_gate


def _changed(original: Any, **changes: Any) -> Any:
    changed = copy(original)
    vars(changed).update(changes)
    return changed


def _gated_copy(tool: Any) -> Any:
    changes: dict[str, Any]
    match tool:
        case ShellTool():
            changes = {"executor": tool.executor and _shell(tool, tool.executor)}
        case LocalShellTool():
            changes = {"executor": _local_shell(tool)}
        case CustomTool():
            changes = {"on_invoke_tool": _custom(tool)}
        case _:
            changes = {"editor": _Editor(tool)}
    relay = current_relay(None)
    if relay and relay.asks and getattr(tool, "needs_approval", False) and not tool.on_approval:
        changes["needs_approval"] = _holding(tool.needs_approval)
    return _changed(tool, **changes)


def _execute(original: Callable[..., Any], cls: type, *, call: Any, **how: Any) -> Any:
    field = _TOOL_FIELDS[cls]
    return original(cls, call=_changed(call, **{field: _gated_copy(getattr(call, field))}), **how)


async def _tools_of(original: Callable[..., Any], agent: Agent[Any], context: object) -> list[Any]:
    relay = current_relay(None)
    return [
        _changed(tool, on_approval_request=_mcp_approval(tool))
        if isinstance(tool, HostedMCPTool) and relay and (relay.asks or tool.on_approval_request)
        else tool
        for tool in await original(agent, context)
    ]


async def _operate(original: Callable[..., Any], cls: type, computer: object, call: Any) -> Any:
    """The API has no way to tell a model that it was refused, so a refusal fails the run."""
    given = call.model_dump(include={"action", "actions"}, exclude_none=True)
    async with current_gate().tool_call(
        "computer_use_preview", given, call_id=call.call_id
    ) as held:
        if held.arguments != given:
            call = call.model_validate(call.model_dump() | held.arguments)
        screenshot = await original(cls, computer, call)
        held.record(f"data:image/png;base64,{screenshot}" if screenshot else "")
        return screenshot


def install() -> None:
    intercept(AgentBase, "get_all_tools", _tools_of)
    intercept(ComputerAction, "_execute_action_and_capture", _operate, stray=_operate)
    for action in _TOOL_FIELDS:
        intercept(action, "execute", _execute, stray=_execute)
