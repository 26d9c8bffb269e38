"""Finds the agent that MODULE:OBJECT names."""

import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import cast

from pilothouse.adapters.detect import FRAMEWORKS
from pilothouse.api import wrap
from pilothouse.model.errors import MissingExtra, PilothouseError, UsageError, describe
from pilothouse.model.text import suggestion
from pilothouse.runtime.planning.planners import PassthroughPlanner
from pilothouse.runtime.policy import Policy
from pilothouse.runtime.runner import Runner

#: The extra that installs each package.
_EXTRAS = {framework.package: framework.extra for framework in FRAMEWORKS}
_EXTRAS |= dict.fromkeys(("langchain", "langchain_core"), "langgraph")


def load(target: str) -> Runner:
    """MODULE is a module that the current folder can import, or a file. Raises `UsageError`."""
    where, _, name = target.strip().rpartition(":")
    if not where or not name:
        raise UsageError(f"{target!r} names no agent. Give MODULE:OBJECT, such as team:agent.")
    folder = Path.cwd()
    if where.endswith(".py"):
        folder, where = Path(where).absolute().parent, Path(where).stem
    sys.path.insert(0, str(folder))
    try:
        module = import_module(where)
    except (Exception, SystemExit) as error:
        problem = f"Can't import {target!r}: {describe(error)}"
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing in _EXTRAS and missing != where.partition(".")[0]:
            problem += f". {MissingExtra('That', _EXTRAS[missing])}"
        raise UsageError(problem) from error
    try:
        found = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise UsageError(f"{where} has no {name!r}.{suggestion(name, dir(module))}") from None
    # What `wrap` gives for an ADK tree passes for a runner without being one.
    if isinstance(getattr(found, "policy", None), Policy):
        return cast(Runner, found)
    try:
        return wrap(found, planner=PassthroughPlanner())
    except (TypeError, PilothouseError) as error:
        raise UsageError(f"{target!r} is not an agent. {error}") from error
