"""Chooses the adapter for an agent by its shape, importing only the framework that it is from."""

import inspect
import logging
import re
import sys
from annotationlib import Format
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import FunctionType, ModuleType
from typing import NamedTuple

from pilothouse.adapters.callable import CallableAdapter
from pilothouse.adapters.imports import ImportWatcher
from pilothouse.adapters.seams import lacks_part_of, unsupported
from pilothouse.model.errors import MissingExtra, UsageError
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.outside import OUTSIDE
from pilothouse.runtime.protocols import AgentAdapter
lazy from pilothouse.adapters.a2a import RemoteAgent

logger = logging.getLogger("pilothouse")


class Framework(NamedTuple):
    #: The package that an agent's class, or one of its bases, is from.
    package: str
    #: The module of ours whose `adapt(agent)` gives an adapter for it, or None.
    module: str
    extra: str


_CLAUDE = Framework("claude_agent_sdk", "pilothouse.adapters.claude", "claude")
FRAMEWORKS = (
    Framework("google.adk", "pilothouse.adapters.adk", "adk"),
    Framework("langgraph", "pilothouse.adapters.langgraph", "langgraph"),
    Framework("agents", "pilothouse.adapters.openai_agents", "openai-agents"),
    Framework("pydantic_ai", "pilothouse.adapters.pydantic_ai", "pydantic-ai"),
    _CLAUDE,
)
#: A module that shows a framework to be in use, and the module of ours that can `install()` in it.
_SEAMS = {
    "google.adk.runners": "pilothouse.adapters.adk",
    "langchain_core": "pilothouse.adapters.langchain",
    "langgraph.pregel": "pilothouse.adapters.langgraph",
    "agents.run_config": "pilothouse.adapters.openai_agents",
    "pydantic_ai.agent": "pilothouse.adapters.pydantic_ai",
}
_gated: set[str] = set()


def install_loaded() -> None:
    """Gate each framework that has been imported, or ever is: any agent may call into any."""
    _watcher.start()
    for marker in (_SEAMS.keys() & sys.modules.keys()) - _gated:
        if _watcher.will_call_later(marker):
            continue  # it is half made, and to wait for another thread's locks could deadlock
        try:
            import_module(_SEAMS[marker]).install()
        except (ImportError, AttributeError, RuntimeError, UsageError) as error:
            # It is tried again, since another thread may only have been halfway through it.
            _note_ungated(marker, _why_ungated(marker, error))
        else:
            _gated.add(marker)
            OUTSIDE.ungated.pop(marker, None)


def _why_ungated(marker: str, error: Exception) -> UsageError:
    if _watcher.busy_elsewhere(marker):
        return UsageError(
            "Several threads were importing parts of it at once. Import it before they start, "
            "without `lazy`."
        )
    return error if isinstance(error, UsageError) else unsupported(error)


def _note_ungated(marker: str, error: UsageError) -> None:
    problem = f"Calls made through {marker.partition('.')[0]} will not be watched. {error}"
    if marker not in OUTSIDE.ungated:
        logger.warning(problem)
    OUTSIDE.ungated[marker] = problem
    for run in getattr(current_gate().owner, "runs", ()):
        run.check_gated()


_watcher = ImportWatcher(
    [*_SEAMS, *_SEAMS.values(), *(framework.package for framework in FRAMEWORKS)], install_loaded
)


def adapter_for(agent: object) -> AgentAdapter:
    install_loaded()
    if isinstance(agent, AgentAdapter) and not isinstance(agent, type):
        return agent
    if isinstance(agent, str) and "://" in agent:
        return RemoteAgent(agent)
    for framework in _frameworks_of(agent):
        try:
            module = import_module(framework.module)
        except (ImportError, AttributeError) as error:
            if lacks_part_of(framework.package, error):
                raise unsupported(error.__cause__ or error) from error
            raise MissingExtra(f"An agent from {framework.package}", framework.extra) from error
        adapter: AgentAdapter | None = module.adapt(agent)
        if adapter:
            return adapter
    if callable(agent) and not isinstance(agent, type):
        try:
            return CallableAdapter(agent)
        except UsageError as error:
            if _CLAUDE.package not in sys.modules:
                raise
            hint = "If it makes a Claude client, wrap ClaudeAgentSDKAdapter(factory)."
            raise UsageError(f"{error} {hint}") from None
    raise TypeError(
        f"Can't wrap {agent!r}. Pass a function of (prompt) or (task, session, tools), an agent "
        "of a supported framework, an A2A agent's URL, or an AgentAdapter."
    )


def _frameworks_of(agent: object) -> Iterator[Framework]:
    if _makes_claude_client(agent):
        yield _CLAUDE
    origins = [f"{cls.__module__}." for cls in type(agent).__mro__]
    for framework in FRAMEWORKS:
        if any(origin.startswith(f"{framework.package}.") for origin in origins):
            yield framework


def _makes_claude_client(agent: object) -> bool:
    """A client's class, or a function of no arguments that names one. Nothing is called."""
    maker = agent.func if isinstance(agent, partial) else agent
    if isinstance(maker, type):
        return _is_claude_client(maker)
    if not callable(agent) or not inspect.isroutine(maker) or not hasattr(maker, "__code__"):
        return False
    signature = inspect.signature(agent, annotation_format=Format.STRING)
    function = inspect.unwrap(maker)
    code = function.__code__
    if any(parameter.default is parameter.empty for parameter in signature.parameters.values()):
        return False
    named = f"{signature.return_annotation} {code.co_names} {code.co_freevars}"
    if "ClaudeSDKClient" in named:
        return True
    values = _values_of(re.findall(r"\w+", named), function)
    return not inspect.iscoroutinefunction(function) and any(map(_is_claude_client, values))


def _is_claude_client(value: object) -> bool:
    classes = value.__mro__ if issubclass(type(value), type) else ()  # type: ignore[attr-defined]
    return any(cls.__name__ == "ClaudeSDKClient" for cls in classes)


def _values_of(names: list[str], function: FunctionType) -> list[object]:
    """What the names may stand for: in its closure, its module, or a module that it names."""
    values = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            values.append(cell.cell_contents)
    modules = [value for value in values if type(value) is ModuleType]
    return values + [vars(module).get(name) for module in modules for name in names]
