"""Chooses the adapter for an agent by its shape, importing only the framework that it is from."""

from importlib import import_module

from pilothouse.adapters.callable import CallableAdapter
from pilothouse.runtime.protocols import AgentAdapter

#: The package that an agent's class, or one of its bases, is from, and the module of ours whose
#: `adapt(agent)` gives an adapter for it, or None.
FRAMEWORKS: dict[str, str] = {}


def adapter_for(agent: object) -> AgentAdapter:
    if isinstance(agent, AgentAdapter) and not isinstance(agent, type):
        return agent
    origins = [f"{cls.__module__}." for cls in type(agent).__mro__]
    for package, module in FRAMEWORKS.items():
        if any(origin.startswith(f"{package}.") for origin in origins):
            adapter: AgentAdapter | None = import_module(module).adapt(agent)
            if adapter:
                return adapter
    if callable(agent) and not isinstance(agent, type):
        return CallableAdapter(agent)
    raise TypeError(
        f"Can't wrap {agent!r}. Pass a function of (prompt) or (task, session, tools), an agent "
        "of a supported framework, or an AgentAdapter."
    )
